package sample

import (
	"math"
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// A Softmax turns logits into probabilities. The zero value is ready, and reuses its memory.
type Softmax struct {
	logits, weights []float32
	peak, total     float64
}

// Set takes a copy of the logits.
func (s *Softmax) Set(k cpu.Kernel, logits []float32) {
	s.logits, s.weights = append(s.logits[:0], logits...), append(s.weights[:0], logits...)
	peak := vec.Max(k, logits)
	s.peak, s.total = float64(peak), 0
	for part := range slices.Chunk(s.weights, 1024) { // a longer sum in float32 would lose the light tokens
		s.total += float64(vec.ExpSum(k, part, peak))
	}
}

// Log returns the natural logarithm of a token's probability.
func (s *Softmax) Log(id int) float64 { return float64(s.logits[id]) - s.peak - math.Log(s.total) }

// Likeliest returns the n likeliest tokens in order, the lower id first on a tie.
func (s *Softmax) Likeliest(n int) []int {
	top := make([]int, 0, n+1)
	for id, logit := range s.logits {
		at := len(top)
		for at > 0 && s.logits[top[at-1]] < logit {
			at--
		}
		if at < n {
			top = slices.Insert(top, at, id)
			top = top[:min(n, len(top))]
		}
	}
	return top
}

// Divergence returns the Kullback-Leibler divergence of other from s, in nats: the mean, under s, of the log of their ratio.
func (s *Softmax) Divergence(other *Softmax) float64 {
	var gap float64
	for id, weight := range s.weights {
		gap += float64(weight) * (float64(s.logits[id]) - s.peak - (float64(other.logits[id]) - other.peak))
	}
	return max(0, gap/s.total+math.Log(other.total/s.total))
}
