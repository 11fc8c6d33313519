// Package sample chooses a token from logits, the same one on every CPU.
package sample

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tritfmt/tritfmt/internal/cpu"
	"github.com/tritfmt/tritfmt/internal/vec"
)

// Settings say how to choose. The steps apply in the order of the fields, as they
// do in transformers, and each is off at 0.
type Settings struct {
	RepeatPenalty float64 // divides the positive logit of a token that has occurred, and multiplies a negative one
	Temperature   float64 // 0 takes the likeliest token
	TopK          int     // keep this many of the likeliest
	TopP          float64 // keep the fewest that have this share of the probability
	MinP          float64 // keep those that are at least this likely, next to the likeliest

	Seed uint64
	Skip int // how many of the seed's random numbers to pass over; a choice takes one
}

// greedy is true of any temperature so low that the weights would overflow, to the same effect.
func (s Settings) greedy() bool { return s.Temperature < 1e-6 }

func (s Settings) penalises() bool { return s.RepeatPenalty != 0 && s.RepeatPenalty != 1 }

// Needs says which logits decide a choice: those of the tokens that have occurred if penalised
// is set, and of the others the top largest and any within slack of them. The rest may be -Inf.
// If top is 0, all of them count.
func (s Settings) Needs() (top int, slack float32, penalised bool) {
	if s.greedy() {
		return 1, 0, s.penalises()
	}
	// Rounding can give a smaller logit the same weight, and then its id breaks the tie.
	// This is several times what that can span, for logits under 10,000.
	return s.TopK, float32(1e-2 + 1e-4*s.Temperature), s.penalises()
}

// A Sampler makes the choices for one sequence.
type Sampler struct {
	Settings
	kernel     cpu.Kernel
	rng        *rand.Rand
	occurred   map[int]struct{}
	candidates []candidate
}

type candidate struct {
	id     int32
	weight float32
}

// New returns a Sampler for what follows a prompt.
func New(s Settings, k cpu.Kernel, prompt []int) *Sampler {
	sampler := &Sampler{Settings: s, kernel: k, rng: rand.New(rand.NewPCG(s.Seed, 0))}
	for range s.Skip {
		sampler.rng.Float64()
	}
	if s.penalises() {
		sampler.occurred = map[int]struct{}{}
		for _, id := range prompt {
			sampler.occurred[id] = struct{}{}
		}
	}
	return sampler
}

// Choose returns the next token, or -1 if every logit is -Inf. It overwrites the logits.
func (s *Sampler) Choose(logits []float32) int {
	for id := range s.occurred {
		logits[id] = penalise(logits[id], float32(s.RepeatPenalty))
	}
	peak := vec.Max(s.kernel, logits)
	id := slices.Index(logits, peak)
	if id >= 0 && !s.greedy() {
		id = s.draw(logits, peak, id)
	}
	if s.occurred != nil && id >= 0 {
		s.occurred[id] = struct{}{}
	}
	return id
}

func penalise(logit, penalty float32) float32 {
	switch {
	case math.IsInf(float64(logit), -1):
		return logit
	case logit < 0:
		return max(logit*penalty, -math.MaxFloat32)
	}
	return min(logit/penalty, math.MaxFloat32)
}

func (s *Sampler) draw(logits []float32, peak float32, likeliest int) int {
	coldness, weights := float32(1/s.Temperature), logits
	vec.Scale(s.kernel, weights, logits, coldness)
	s.shortlist(weights, vec.ExpSum(s.kernel, weights, peak*coldness))

	left := s.rng.Float64() * totalWeight(s.candidates)
	for _, c := range s.candidates {
		if left -= float64(c.weight); left < 0 {
			return int(c.id)
		}
	}
	return likeliest // rounding left a sliver
}

// shortlist applies top-k, top-p and min-p, sorting as few of the weights as it can. The largest weight is 1.
func (s *Sampler) shortlist(weights []float32, total float32) {
	floor := vec.Exp(-math.MaxFloat32) // what -Inf becomes
	limited, topP := s.TopK > 0 && s.TopK < len(weights), cmp.Or(s.TopP, 1)
	if !limited {
		// Tokens this light add up to less than top-p leaves out.
		floor = max(floor, float32(1-topP)*total/float32(2*len(weights)))
	}
	kept := s.candidates[:0]
	for id, weight := range weights {
		if !(weight > floor) {
			continue
		}
		if kept = append(kept, candidate{int32(id), weight}); limited && len(kept) == 2*s.TopK {
			kept = heaviestFirst(kept)[:s.TopK]
			floor = kept[s.TopK-1].weight
		}
	}
	mass := float64(total)
	if limited {
		kept = heaviestFirst(kept)[:min(len(kept), s.TopK)]
		mass = totalWeight(kept)
	}
	if topP < 1 {
		left := float64(topP * mass)
		for i, c := range heaviestFirst(kept) {
			if left -= float64(c.weight); left <= 0 {
				kept = kept[:i+1]
				break
			}
		}
	}
	s.candidates = slices.DeleteFunc(kept, func(c candidate) bool { return float64(c.weight) < s.MinP })
}

func heaviestFirst(candidates []candidate) []candidate {
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(a.id, b.id))
	})
	return candidates
}

func totalWeight(candidates []candidate) (total float64) {
	for _, c := range candidates {
		total += float64(c.weight)
	}
	return total
}
