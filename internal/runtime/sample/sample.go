// Package sample chooses a token from logits, the same one on every CPU.
package sample

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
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
	const screenedLogits = 1e4 // none is larger
	return s.TopK, float32(s.slack(screenedLogits)), s.penalises()
}

// slack is several times the distance at which rounding can give two logits of up to
// that magnitude the same weight. The lower id then wins, even if its logit is smaller.
func (s Settings) slack(magnitude float64) float64 { return 1e-6*magnitude + 1e-4*s.Temperature }

// A Sampler makes the choices for one sequence.
type Sampler struct {
	Settings
	kernel     cpu.Kernel
	rng        *rand.Rand
	occurred   map[int]struct{}
	candidates []candidate

	// Scratch for contenders.
	peaks, ranked []float32
	ids           []int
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
	coldness, limited := float32(1/s.Temperature), s.TopK > 0 && s.TopK < len(logits)
	if s.ids = s.ids[:0]; limited {
		logits = s.contenders(logits)
	}
	weights := logits
	vec.Scale(s.kernel, weights, logits, coldness)
	s.shortlist(weights, vec.ExpSum(s.kernel, weights, peak*coldness), limited)

	left := s.rng.Float64() * totalWeight(s.candidates)
	for _, c := range s.candidates {
		if left -= float64(c.weight); left < 0 {
			return s.idAt(int(c.id))
		}
	}
	return likeliest // rounding left a sliver
}

// contenders moves the logits that could be among the top k to the front, in order, and returns them.
// The k-th largest of the blocks' peaks is no larger than the k-th largest logit, so most blocks need one look.
func (s *Sampler) contenders(logits []float32) []float32 {
	const block = 256
	if len(logits)/(2*block) < s.TopK {
		return logits
	}
	s.peaks = s.peaks[:0]
	for part := range slices.Chunk(logits, block) {
		s.peaks = append(s.peaks, vec.Max(s.kernel, part))
	}
	s.ranked = append(s.ranked[:0], s.peaks...)
	slices.Sort(s.ranked)
	kth, peak := float64(s.ranked[len(s.ranked)-s.TopK]), float64(s.ranked[len(s.ranked)-1])
	floor := float32(max(kth-s.slack(math.Abs(kth)+math.Abs(peak)), -math.MaxFloat32))
	for i, peak := range s.peaks {
		for id := i * block; peak >= floor && id < min(len(logits), (i+1)*block); id++ {
			if logits[id] >= floor {
				logits[len(s.ids)], s.ids = logits[id], append(s.ids, id)
			}
		}
	}
	return logits[:len(s.ids)]
}

// idAt returns the token whose logit has a place among the contenders.
func (s *Sampler) idAt(place int) int {
	if len(s.ids) == 0 {
		return place
	}
	return s.ids[place]
}

// shortlist applies top-k, top-p and min-p, sorting as few of the weights as it can. The largest weight is 1.
func (s *Sampler) shortlist(weights []float32, total float32, limited bool) {
	floor := vec.Exp(-math.MaxFloat32) // what -Inf becomes
	topP := cmp.Or(s.TopP, 1)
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
