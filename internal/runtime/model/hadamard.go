package model

import (
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// A hadamard is the transform of arch.Rotation, which a matrix was trained to expect of
// its input: flip some signs, then mix each block of columns. Without a block, there is none.
type hadamard struct {
	block int
	signs []float32 // nil if all are +1
}

// apply sets dst to the transform of x, and returns it. dst may be x.
func (h hadamard) apply(w *workers, dst, x matrix) matrix {
	parallel(w, x.rows, hadamardStep{h, dst, x})
	return dst
}

type hadamardStep struct {
	hadamard
	dst, x matrix
}

func (s hadamardStep) run(w worker, row int) { s.transform(w.kernel, s.dst.row(row), s.x.row(row)) }

func (h hadamard) transform(k cpu.Kernel, dst, x []float32) {
	if h.signs == nil {
		copy(dst, x)
	} else {
		vec.Multiply(k, dst, x, h.signs)
	}
	vec.Hadamard(k, dst, h.block)
}

// undo restores a row of embeddings that were stored transformed.
func (h hadamard) undo(k cpu.Kernel, x []float32) {
	if h.block != 0 {
		vec.Hadamard(k, x, h.block)
	}
	if h.signs != nil {
		vec.Multiply(k, x, x, h.signs)
	}
}
