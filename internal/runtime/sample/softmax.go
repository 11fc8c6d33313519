package sample

import (
	"math"
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// A Softmax turns logits into probabilities. The zero value is ready, and reuses its memory.
type Softmax struct {
	logits  []float32
	weights []float32 // exp(logit - max)
	max     float64
	total   float64 // of the weights
}

// Set takes a copy of the logits.
func (s *Softmax) Set(k cpu.Kernel, logits []float32) {
	s.logits = append(s.logits[:0], logits...)
	s.weights = append(s.weights[:0], logits...)
	maxLogit := vec.Max(k, logits)
	s.max = float64(maxLogit)
	s.total = 0
	for part := range slices.Chunk(s.weights, 1024) { // a longer sum in float32 would lose the light tokens
		s.total += float64(vec.ExpSum(k, part, maxLogit))
	}
}

// Log returns the natural logarithm of a token's probability.
func (s *Softmax) Log(id int) float64 { return float64(s.logits[id]) - s.max - math.Log(s.total) }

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
		ours := float64(s.logits[id]) - s.max
		theirs := float64(other.logits[id]) - other.max
		gap += float64(weight) * (ours - theirs)
	}
	return max(0, gap/s.total+math.Log(other.total/s.total))
}
