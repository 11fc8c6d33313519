package sample

import (
	"math"

	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// Foresee returns what Choose would give for these logits if it had first chosen the guesses, or -1,
// and leaves the Sampler as it is. It overwrites the logits, which may be a rough copy of the real ones.
//
// The margin is about how far each logit would have to move, at random, to change the choice.
func (s *Sampler) Foresee(logits []float32, guesses []int) (id int, margin float64) {
	for _, guess := range guesses {
		s.adjuster.count(guess, 1)
	}
	id = s.pick(logits, len(guesses))
	for _, guess := range guesses {
		s.adjuster.count(guess, -1)
	}
	switch {
	case id < 0:
		return id, 0
	case s.settings.greedy():
		best := logits[id]
		logits[id] = float32(math.Inf(-1))
		return id, float64(best-vec.Max(s.kernel, logits)) / math.Sqrt2
	}
	sorted := s.settings.hasTopK(len(logits)) || s.settings.hasTopP()
	return id, s.drawMargin(s.random(len(guesses)), sorted) * s.settings.Temperature
}

// Depth returns how far into the candidates a coming choice will reach, from 0 up to 1. The next is 0 ahead.
// With top-k or top-p the likeliest come first, so a deep choice is the harder to foresee.
func (s *Sampler) Depth(ahead int) float64 {
	if s.settings.greedy() {
		return 0
	}
	return s.random(ahead)
}

// drawMargin is the margin of a draw from the candidates, in logits over the temperature. The draw changes
// if either end of the drawn candidate moves past the random number, or, if they are sorted, if it changes places with a neighbour.
func (s *Sampler) drawMargin(share float64, sorted bool) float64 {
	candidates := s.candidates
	place := draw(candidates, share)
	if place < 0 {
		return 0
	}
	margin := math.Inf(1)
	for _, end := range [2]int{place, place + 1} {
		if end == 0 || end == len(candidates) {
			continue
		}
		margin = min(margin, endMargin(candidates[:end], candidates[end:], share))
		if sorted {
			gap := math.Log(float64(candidates[end-1].weight / candidates[end].weight))
			margin = min(margin, gap/math.Sqrt2)
		}
	}
	return margin
}

// endMargin returns the distance of a share from the point between two runs of candidates,
// over the standard deviation of that point when every log of a weight has one of 1.
func endMargin(before, after []candidate, share float64) float64 {
	total := totalWeight(before) + totalWeight(after)
	point := totalWeight(before) / total
	deviation := math.Hypot((1-point)*rootSumSquares(before), point*rootSumSquares(after)) / total
	return math.Abs(share-point) / deviation
}

func rootSumSquares(candidates []candidate) float64 {
	var squares float64
	for _, c := range candidates {
		squares += float64(c.weight) * float64(c.weight)
	}
	return math.Sqrt(squares)
}
