package model

import (
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// A matrix is activations: a row of floats for each token.
type matrix struct {
	data       []float32
	rows, cols int
}

func (m matrix) row(i int) []float32 { return m.data[i*m.cols:][:m.cols] }

// keep moves the rows of the given tokens to the top, and returns them. The others are lost.
func (m matrix) keep(tokens []token) matrix {
	for i, t := range tokens {
		if t.row != i {
			copy(m.row(i), m.row(t.row))
		}
	}
	return matrix{m.data[:len(tokens)*m.cols], len(tokens), m.cols}
}

// A buffer is scratch for one matrix at a time. It grows to the largest so far.
type buffer []float32

// matrix returns a matrix in the buffer, whose values mean nothing yet.
func (b *buffer) matrix(rows, cols int) matrix {
	*b = resize(*b, rows*cols)
	return matrix{*b, rows, cols}
}

func (b *buffer) like(x matrix) matrix { return b.matrix(x.rows, x.cols) }

// resize returns n elements, in the memory of s if they fit.
func resize[S ~[]E, E any](s S, n int) S { return slices.Grow(s[:0], n)[:n] }

// A norm divides by the root mean square and multiplies by a gain. Without a gain, there is no norm.
// A gain that is shorter than a row serves each head in turn.
type norm struct {
	gain []float32
	eps  float32
}

// apply sets dst to the norm of x and returns it, or returns x if there is no norm. dst may be x.
func (n norm) apply(w *workers, dst, x matrix) matrix {
	if n.gain == nil {
		return x
	}
	parallel(w, x.rows, normStep{n, dst, x})
	return dst
}

type normStep struct {
	norm
	dst, x matrix
}

func (s normStep) run(w worker, row int) {
	dst, x := s.dst.row(row), s.x.row(row)
	size := len(s.gain)
	for at := 0; at < len(x); at += size {
		vec.RMSNorm(w.kernel, dst[at:][:size], x[at:], s.gain, s.eps)
	}
}

// add adds factor times x to m.
func (m matrix) add(w *workers, x matrix, factor float32) {
	parallel(w, m.rows, addStep{m, x, factor})
}

type addStep struct {
	dst, x matrix
	factor float32
}

func (s addStep) run(w worker, row int) {
	vec.Blend(w.kernel, s.dst.row(row), s.x.row(row), 1, s.factor)
}

// scale multiplies m by a factor.
func (m matrix) scale(w *workers, factor float32) {
	if factor != 1 {
		parallel(w, m.rows, scaleStep{m, factor})
	}
}

type scaleStep struct {
	x      matrix
	factor float32
}

func (s scaleStep) run(w worker, row int) {
	vec.Scale(w.kernel, s.x.row(row), s.x.row(row), s.factor)
}

// A gating is one of vec's gates, which combine two rows into the first.
type gating func(k cpu.Kernel, dst, other []float32)

func (g gating) apply(w *workers, dst, other matrix) {
	parallel(w, dst.rows, gatingStep{g, dst, other})
}

type gatingStep struct {
	gate       gating
	dst, other matrix
}

func (s gatingStep) run(w worker, row int) {
	s.gate(w.kernel, s.dst.row(row), s.other.row(row))
}
