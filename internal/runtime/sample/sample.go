// Package sample chooses a token from logits, the same one on every CPU.
package sample

import (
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
	settings Settings
	kernel   cpu.Kernel
	rng      *rand.Rand
	occurred map[int]struct{} // nil without a penalty

	// Scratch.
	candidates   []candidate
	blockMaxes   []float32
	sortedMaxes  []float32
	contenderIDs []int
}

// New returns a Sampler for what follows a prompt.
func New(settings Settings, k cpu.Kernel, prompt []int) *Sampler {
	s := &Sampler{settings: settings, kernel: k, rng: rand.New(rand.NewPCG(settings.Seed, 0))}
	for range settings.Skip {
		s.rng.Float64()
	}
	if settings.penalises() {
		s.occurred = map[int]struct{}{}
		for _, id := range prompt {
			s.occurred[id] = struct{}{}
		}
	}
	return s
}

// Needs is [Settings.Needs].
func (s *Sampler) Needs() (top int, slack float32, penalised bool) { return s.settings.Needs() }

// Choose returns the next token, or -1 if every logit is -Inf. It overwrites the logits.
func (s *Sampler) Choose(logits []float32) int {
	for id := range s.occurred {
		logits[id] = penalise(logits[id], float32(s.settings.RepeatPenalty))
	}
	maxLogit := vec.Max(s.kernel, logits)
	id := slices.Index(logits, maxLogit)
	if id < 0 {
		return -1
	}
	if !s.settings.greedy() {
		s.shortlist(logits, maxLogit)
		if place := draw(s.candidates, s.rng.Float64()); place >= 0 {
			id = s.candidates[place].id
		}
	}
	if s.occurred != nil {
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

// draw lays the candidates' weights end to end, and returns the place of the one that lies
// a given share of the way along. It returns -1 if rounding has left a sliver at the end.
func draw(candidates []candidate, share float64) int {
	left := share * totalWeight(candidates)
	for place, c := range candidates {
		left -= float64(c.weight)
		if left < 0 {
			return place
		}
	}
	return -1
}
