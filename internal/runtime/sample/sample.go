// Package sample chooses a token from logits, the same one on every CPU.
package sample

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// Settings say how to choose. The steps apply in the order of the fields, and each is off at its zero value.
type Settings struct {
	Bias             map[int]float64 // is added to those tokens' logits
	RepeatPenalty    float64         // divides the positive logit of a token that has occurred, and multiplies a negative one
	PresencePenalty  float64         // is taken from the logit of a token that has been chosen
	FrequencyPenalty float64         // is taken from it for each time
	Temperature      float64         // 0 takes the likeliest token
	TopK             int             // keep this many of the likeliest
	TopP             float64         // keep the fewest that have this share of the probability
	MinP             float64         // keep those that are at least this likely, next to the likeliest

	Seed uint64
	Skip int // how many of the seed's random numbers to pass over; a choice takes one
}

// greedy is true of any temperature so low that the weights would overflow, to the same effect.
func (s Settings) greedy() bool { return s.Temperature < 1e-6 }

// slack is several times the distance at which rounding can give two logits of up to
// that magnitude the same weight. The lower id then wins, even if its logit is smaller.
func (s Settings) slack(magnitude float64) float64 { return 1e-6*magnitude + 1e-4*s.Temperature }

// A Sampler makes the choices for one sequence.
type Sampler struct {
	settings Settings
	kernel   cpu.Kernel
	adjuster adjuster
	rng      *rand.Rand
	upcoming []float64 // random numbers that have been looked at, but not used

	// Scratch.
	candidates   []candidate
	blockMaxes   []float32
	sortedMaxes  []float32
	contenderIDs []int
	adjustedIDs  []int32
}

// New returns a Sampler for what follows a prompt. The ids in settings.Bias must be within the logits.
func New(settings Settings, k cpu.Kernel, prompt []int) *Sampler {
	s := &Sampler{
		settings: settings,
		kernel:   k,
		adjuster: newAdjuster(settings, prompt),
		rng:      rand.New(rand.NewPCG(settings.Seed, 0)),
	}
	for range settings.Skip {
		s.rng.Float64()
	}
	return s
}

// Needs says which logits decide a choice: those in Always, and of the others
// the Top largest and any within Slack of them. The rest may be -Inf.
type Needs struct {
	Top    int // 0 if every logit counts
	Slack  float32
	Always []int32
}

// Needs returns what the next choice needs, and the choices after it for as long as they are among the guesses.
// Always is valid until the next call.
func (s *Sampler) Needs(guesses []int) Needs {
	needs := Needs{Top: 1}
	if !s.settings.greedy() {
		const screenedLogits = 1e4 // none is larger
		needs.Top = s.settings.TopK
		needs.Slack = float32(s.settings.slack(screenedLogits))
	}
	if needs.Top > 0 {
		s.adjustedIDs = s.adjuster.appendIDs(s.adjustedIDs[:0], guesses)
		needs.Always = s.adjustedIDs
	}
	return needs
}

// Choose returns the next token, or -1 if every logit is -Inf. It overwrites the logits.
func (s *Sampler) Choose(logits []float32) int {
	id := s.Peek(logits)
	if id < 0 {
		return id
	}
	s.adjuster.count(id, 1)
	if !s.settings.greedy() {
		s.upcoming = slices.Delete(s.upcoming, 0, 1)
	}
	return id
}

// Peek returns what Choose would, and leaves the Sampler as it is. It overwrites the logits.
func (s *Sampler) Peek(logits []float32) int { return s.pick(logits, 0) }

// findMax returns the first of the largest logits, or -1 if all are -Inf. It runs on one
// thread while the others wait, so it looks at single logits in one block only.
func (s *Sampler) findMax(logits []float32) (id int, maxLogit float32) {
	const block = 1024
	id, maxLogit = -1, float32(math.Inf(-1))
	for first := 0; first < len(logits); first += block {
		part := logits[first:min(len(logits), first+block)]
		largest := vec.Max(s.kernel, part)
		if largest <= maxLogit {
			continue
		}
		if at := slices.Index(part, largest); at >= 0 {
			id, maxLogit = first+at, largest
		}
	}
	return id, maxLogit
}

// pick chooses with the random number that is a given way ahead of the next.
func (s *Sampler) pick(logits []float32, ahead int) int {
	s.adjuster.apply(logits)
	likeliest, maxLogit := s.findMax(logits)
	if likeliest < 0 || s.settings.greedy() {
		return likeliest
	}
	s.shortlist(logits, maxLogit)
	place := draw(s.candidates, s.random(ahead))
	if place < 0 {
		return likeliest
	}
	return s.candidates[place].id
}

func (s *Sampler) random(ahead int) float64 {
	for len(s.upcoming) <= ahead {
		s.upcoming = append(s.upcoming, s.rng.Float64())
	}
	return s.upcoming[ahead]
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
