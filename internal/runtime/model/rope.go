package model

import (
	"math"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// Variant returns what a sequence that starts with a prompt of that length must be
// opened with. Some kinds of RoPE rotate every key of a long prompt by other angles than
// those of a short one, as transformers does, and such sequences cannot share pages.
func (m *Model) Variant(promptTokens int) int { return m.Rope.Reach(promptTokens) }

// A rope works out the angles of the rotary position embedding.
type rope struct {
	*arch.Rope

	// The frequencies that were last worked out, since they seldom change.
	reach       int
	frequencies []float32

	cos, sin buffer
}

// angles have a row for each token, and a column for each pair of a head's elements.
// Pair j is elements j and j + cols.
type angles struct{ cos, sin matrix }

// angles returns the tokens' angles, which are valid until the next call.
func (r *rope) angles(w *workers, tokens []token) angles {
	pairs := r.Dims / 2
	a := angles{r.cos.matrix(len(tokens), pairs), r.sin.matrix(len(tokens), pairs)}
	for row, t := range tokens {
		reach := max(t.sequence.Variant(), r.Reach(t.position+1))
		if r.frequencies == nil || reach != r.reach {
			r.reach = reach
			r.frequencies = resize(r.frequencies, pairs)
			r.Frequencies(r.frequencies, reach)
		}
		vec.Scale(w.kernel, a.cos.row(row), r.frequencies, float32(t.position))
	}
	parallel(w, len(tokens), sincosStep{a, float32(r.Magnitude)})
	return a
}

// A sincosStep finds radians in cos, and leaves their cosines and sines, times a magnitude.
type sincosStep struct {
	angles
	magnitude float32
}

func (s sincosStep) run(_ worker, row int) {
	sines, cosines := s.sin.row(row), s.cos.row(row)
	for j, radians := range cosines {
		sin, cos := sincos(radians)
		sines[j] = sin * s.magnitude
		cosines[j] = cos * s.magnitude
	}
}

// rotate rotates the pairs of each head of the queries and the keys.
func (a angles) rotate(w *workers, queries, keys matrix, headDim int) {
	parallel(w, queries.rows, rotateStep{a, queries, keys, headDim})
}

type rotateStep struct {
	angles
	queries, keys matrix
	headDim       int
}

func (s rotateStep) run(w worker, row int) {
	pairs := s.cos.cols
	for _, heads := range [...][]float32{s.queries.row(row), s.keys.row(row)} {
		for at := 0; at < len(heads); at += s.headDim {
			head := heads[at:]
			vec.Rotate(w.kernel, head[:pairs], head[pairs:], s.cos.row(row), s.sin.row(row))
		}
	}
}

// sincos sums the Taylor series without fused operations.
// The last bit of math.Sincos differs between architectures.
func sincos(angle float32) (sin, cos float32) {
	x := float64(angle)
	x -= float64(math.Round(x/(2*math.Pi)) * (2 * math.Pi))
	square := float64(x * x)
	s, c := 1.0, 1.0
	for n := 24.0; n > 0; n -= 2 {
		s = 1 - float64(s*(square/(n*(n+1))))
		c = 1 - float64(c*(square/(n*(n-1))))
	}
	return float32(s * x), float32(c)
}
