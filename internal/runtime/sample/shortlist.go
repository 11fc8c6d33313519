package sample

import (
	"cmp"
	"math"
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// A candidate is a token that may be drawn. The likeliest has a weight of 1.
type candidate struct {
	id     int
	weight float32
}

// zeroWeight is what a logit of -Inf becomes.
var zeroWeight = vec.Exp(-math.MaxFloat32)

// shortlist sets s.candidates to the tokens that top-k, top-p and min-p leave, sorting as few as it can.
// They are heaviest first with top-k or top-p, and otherwise in the order of their ids. It overwrites the logits.
func (s *Sampler) shortlist(logits []float32, maxLogit float32) {
	var total float64
	if s.settings.hasTopK(len(logits)) {
		s.listTopK(logits, maxLogit)
		total = totalWeight(s.candidates)
	} else {
		total = s.listAll(logits, maxLogit)
	}
	s.candidates = s.settings.applyTopP(s.candidates, total)
	s.candidates = slices.DeleteFunc(s.candidates, func(c candidate) bool { return float64(c.weight) < s.settings.MinP })
}

// weigh replaces each logit with its weight at the temperature, and returns their total.
func (s *Sampler) weigh(logits []float32, maxLogit float32) float32 {
	coldness := float32(1 / s.settings.Temperature)
	vec.Scale(s.kernel, logits, logits, coldness)
	return vec.ExpSum(s.kernel, logits, maxLogit*coldness)
}

// listAll lists every token that top-p could keep, and returns the total weight of all.
func (s *Sampler) listAll(logits []float32, maxLogit float32) float64 {
	total := s.weigh(logits, maxLogit)
	weights := logits

	// Tokens this light add up to less than top-p leaves out.
	leftOut := float32(1 - cmp.Or(s.settings.TopP, 1))
	floor := max(zeroWeight, leftOut*total/float32(2*len(weights)))

	s.candidates = s.candidates[:0]
	for id, weight := range weights {
		if weight > floor {
			s.candidates = append(s.candidates, candidate{id, weight})
		}
	}
	return float64(total)
}

// listTopK lists the k heaviest tokens in order. Whenever it has twice that many, it drops the lighter half.
func (s *Sampler) listTopK(logits []float32, maxLogit float32) {
	k := s.settings.TopK
	weights, ids := s.contenders(logits)
	s.weigh(weights, maxLogit)

	kept := s.candidates[:0]
	floor := zeroWeight
	for place, weight := range weights {
		if weight > floor {
			id := place
			if ids != nil {
				id = ids[place]
			}
			kept = append(kept, candidate{id, weight})
		}
		if len(kept) == 2*k {
			sortHeaviestFirst(kept)
			kept = kept[:k]
			floor = kept[k-1].weight
		}
	}
	sortHeaviestFirst(kept)
	s.candidates = kept[:min(len(kept), k)]
}

// contenders moves the logits that could be among the top k to the front, and returns them with their ids.
// The k-th largest of the blocks' maxes is no larger than the k-th largest logit, so most blocks need one look.
// With too few blocks for that to help, it returns all the logits and no ids.
func (s *Sampler) contenders(logits []float32) (front []float32, ids []int) {
	const block = 256
	k := s.settings.TopK
	if len(logits)/(2*block) < k {
		return logits, nil
	}
	s.blockMaxes = s.blockMaxes[:0]
	for part := range slices.Chunk(logits, block) {
		s.blockMaxes = append(s.blockMaxes, vec.Max(s.kernel, part))
	}
	s.sortedMaxes = append(s.sortedMaxes[:0], s.blockMaxes...)
	slices.Sort(s.sortedMaxes)
	largest := float64(s.sortedMaxes[len(s.sortedMaxes)-1])
	kth := float64(s.sortedMaxes[len(s.sortedMaxes)-k])
	slack := s.settings.slack(math.Abs(kth) + math.Abs(largest))
	floor := float32(max(kth-slack, -math.MaxFloat32))

	ids = s.contenderIDs[:0]
	for i, blockMax := range s.blockMaxes {
		if blockMax < floor {
			continue
		}
		end := min((i+1)*block, len(logits))
		for id := i * block; id < end; id++ {
			if logits[id] >= floor {
				logits[len(ids)] = logits[id]
				ids = append(ids, id)
			}
		}
	}
	s.contenderIDs = ids
	return logits[:len(ids)], ids
}

func (s Settings) hasTopK(vocab int) bool { return s.TopK > 0 && s.TopK < vocab }

func (s Settings) hasTopP() bool { return s.TopP > 0 && s.TopP < 1 }

// applyTopP keeps the fewest candidates that have top-p's share of a total weight.
func (s Settings) applyTopP(candidates []candidate, total float64) []candidate {
	if !s.hasTopP() {
		return candidates
	}
	sortHeaviestFirst(candidates)
	left := float64(s.TopP * total) // the conversion forbids a fused subtraction
	for i, c := range candidates {
		left -= float64(c.weight)
		if left <= 0 {
			return candidates[:i+1]
		}
	}
	return candidates
}

// sortHeaviestFirst puts the lower id first on a tie.
func sortHeaviestFirst(candidates []candidate) {
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(a.id, b.id))
	})
}

func totalWeight(candidates []candidate) float64 {
	var total float64
	for _, c := range candidates {
		total += float64(c.weight)
	}
	return total
}
