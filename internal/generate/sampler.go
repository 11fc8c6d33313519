package generate

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tritfmt/tritfmt/internal/cpu"
	"github.com/tritfmt/tritfmt/internal/vec"
)

// Sampling says how to choose a token. The steps apply in the order of the
// fields, as they do in transformers.
type Sampling struct {
	Temperature float64 // 0 takes the likeliest token
	TopK        int     // keep this many of the likeliest; 0 keeps all
	TopP        float64 // keep the fewest that have this share of the probability; 1 keeps all
	Seed        uint64
}

// A sampler allocates nothing per token, and gives the same tokens on every CPU.
type sampler struct {
	Sampling
	rng        *rand.Rand
	weights    []float32
	candidates []candidate
}

type candidate struct {
	id     int32
	weight float32
}

func newSampler(s Sampling, vocab int) *sampler {
	return &sampler{s, rand.New(rand.NewPCG(s.Seed, 0)), make([]float32, vocab), make([]candidate, 0, vocab)}
}

// checkFinite keeps broken weights from passing for a model that talks nonsense.
func checkFinite(logits []float32) error {
	if math.IsNaN(float64(vec.Multiplier(cpu.Best(), logits))) {
		return errors.New("the model's logits are not finite: a weight is NaN or infinite, or a value overflowed")
	}
	return nil
}

func (s *sampler) choose(logits []float32) int {
	k := cpu.Best()
	peak := vec.Max(k, logits)
	if s.Temperature < 1e-6 { // any colder and the weights overflow, to the same effect
		return slices.Index(logits, peak)
	}
	coldness := float32(1 / s.Temperature)
	vec.Scale(k, s.weights, logits, coldness)
	s.shortlist(vec.ExpSum(k, s.weights, peak*coldness))

	left := s.rng.Float64() * totalWeight(s.candidates)
	for _, c := range s.candidates {
		if left -= float64(c.weight); left < 0 {
			return int(c.id)
		}
	}
	return slices.Index(logits, peak) // rounding left a sliver
}

// shortlist applies top-k and top-p, sorting as few of the weights as it can.
func (s *sampler) shortlist(total float32) {
	limited := s.TopK > 0 && s.TopK < len(s.weights)
	var floor float32
	if !limited {
		// Tokens this light add up to less than top-p leaves out.
		floor = float32(1-s.TopP) * total / float32(2*len(s.weights))
	}
	kept := s.candidates[:0]
	for id, weight := range s.weights {
		if weight <= floor {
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
	if s.TopP < 1 {
		left := float64(s.TopP * mass)
		for i, c := range heaviestFirst(kept) {
			if left -= float64(c.weight); left <= 0 {
				kept = kept[:i+1]
				break
			}
		}
	}
	s.candidates = kept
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
