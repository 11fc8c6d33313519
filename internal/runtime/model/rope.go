package model

import (
	"math"
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// Variant returns what a sequence that starts with a prompt of that length must be
// opened with. Some kinds of RoPE turn every key of a long prompt by other angles than
// those of a short one, as transformers does, and such sequences cannot share pages.
func (m *Model) Variant(promptTokens int) int { return m.Rope.Reach(promptTokens) }

// angles keeps the frequencies that were last worked out, since they seldom change.
type angles struct {
	reach       int
	frequencies []float32
}

// setAngles fills in the cosine and the sine of each pair, for each row.
func (r *Runner) setAngles() {
	rope, known := &r.model.Rope, &r.angles
	for t, row := range r.rows {
		reach := max(row.sequence.Variant(), rope.Reach(row.position+1))
		if known.frequencies == nil || reach != known.reach {
			known.reach, known.frequencies = reach, slices.Grow(known.frequencies[:0], r.cos.cols)[:r.cos.cols]
			rope.Frequencies(known.frequencies, reach)
		}
		vec.Scale(r.kernel, r.cos.row(t), known.frequencies, float32(row.position))
	}
	r.eachRow(operands{factor: float32(rope.Magnitude)}, func(r *Runner, o *operands, t int) {
		sin, cos := r.sin.row(t), r.cos.row(t)
		for j, angle := range cos {
			s, c := sincos(angle)
			sin[j], cos[j] = s*o.factor, c*o.factor
		}
	})
}

// turn applies row t's angles to each head: pair j is elements j and j + Dims/2.
func (r *Runner) turn(heads []float32, t int) {
	for half := r.cos.cols; len(heads) > 0; heads = heads[r.model.HeadDim:] {
		vec.Rotate(r.kernel, heads[:half], heads[half:], r.cos.row(t), r.sin.row(t))
	}
}

// sincos sums the Taylor series without fused operations.
// The last bit of math.Sincos differs between architectures.
func sincos(angle float32) (sin, cos float32) {
	x := float64(angle)
	x -= float64(math.Round(x/(2*math.Pi)) * (2 * math.Pi))
	square, s, c := float64(x*x), 1.0, 1.0
	for n := 24.0; n > 0; n -= 2 {
		s = 1 - float64(s*(square/(n*(n+1))))
		c = 1 - float64(c*(square/(n*(n-1))))
	}
	return float32(s * x), float32(c)
}
