package tritfmt

import (
	"github.com/tritfmt/tritfmt/internal/cpu"
	"github.com/tritfmt/tritfmt/internal/vec"
)

// Kernels returns the names of the kernels that this CPU can run, best first.
// The last is always "generic"; the others are "avx512vnni", "avx512",
// "avxvnni" and "avx2" on amd64, and "neondot" and "neon" on arm64.
func Kernels() []string {
	var names []string
	for _, k := range cpu.Usable() {
		names = append(names, k.String())
	}
	return names
}

// Quantize rounds activations to int8 as transformers does, and returns the
// scale for which x[i] is about dst[i] * scale. With m = 127 / max(max|x|, 1e-5),
// dst[i] is x[i]*m rounded half to even, and scale is 1/m. dst must be as long as x.
//
// If x holds a NaN or an infinity, every code is 0 and the scale is NaN, so
// whatever is computed from them is NaN too.
func Quantize(dst []int8, x []float32) (scale float32) {
	checkLen("dst", len(dst), len(x))
	return vec.Quantize(cpu.Best(), dst, x)
}

// A kernel drives one set of generated routines; gen/ explains their method.
// The generic kernel has no geometry.
type kernel struct {
	id cpu.Kernel
	geometry
}

type geometry struct {
	groupCols   int // columns to one step of the assembly; x is padded to a multiple
	tileRows    int // rows that the batch path decodes at a time
	tileGroups  int // the most groups of them that fit one tile
	tileVectors int // vectors to one pass over a tile
	minBatch    int // the fewest vectors that repay decoding a tile
}

func newKernel(id cpu.Kernel) kernel {
	if id == cpu.Generic {
		return kernel{}
	}
	return kernel{id, geometryOf(id)}
}

const (
	maxGroupCols = 512
	colsPerByte  = beatCols / beatBytes
)

// reorder writes x to dst in the kernel's order, padded with zeros, and returns its sum.
func (k *kernel) reorder(dst, x []int8) (sum int32) {
	for len(x) >= k.groupCols {
		n := min(len(x), spanCols) / k.groupCols * k.groupCols
		sum += reorderGroups(k.id, dst[:n], x, n/k.groupCols)
		dst, x = dst[n:], x[n:]
	}
	if len(x) > 0 {
		var last [maxGroupCols]int8
		copy(last[:], x)
		sum += reorderGroups(k.id, dst[:k.groupCols], last[:], 1)
	}
	return sum
}

// inPlaceRows returns how many of the matrix's rows can be read to the end of
// their last group without leaving the matrix.
func (k *kernel) inPlaceRows(m *Matrix) int {
	stride := rowBytes(m.cols)
	overrun := roundUp(m.cols, k.groupCols)/colsPerByte - stride
	return max(0, m.rows-ceilDiv(overrun, stride))
}
