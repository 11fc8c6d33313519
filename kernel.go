package tritfmt

import (
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// Kernels returns the names of the kernels that this CPU can run, best first.
// The last is always "generic"; the others are "avx512vnni", "avx512",
// "avxvnni" and "avx2" on amd64, and "neoni8mm", "neondot" and "neon" on arm64.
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

// A kernel drives one set of generated routines. docs/kernels.md defines the
// words for their pieces of work, and gen/ explains their methods.
// The generic kernel has no geometry.
type kernel struct {
	id cpu.Kernel
	geometry
}

type geometry struct {
	width int // bytes in a vector register

	passRows       int // rows that a pass takes at a time
	passVectors    int // the most vectors in a pass
	groupedVectors int // the same with scale groups

	tileRows    int // rows in a tile; 0 if the kernel uses tables instead
	tileChunks  int // the most chunks of them that fit one tile
	tileVectors int // vectors that dotTile takes at a time
}

func newKernel(id cpu.Kernel) kernel {
	if id == cpu.Generic {
		return kernel{}
	}
	return kernel{id, geometryOf(id)}
}

const (
	maxChunkCols = 512
	colsPerByte  = beatCols / beatBytes
)

// A chunk is the columns that the assembly decodes at a time: two registers of beats.
func (g *geometry) chunkBytes() int { return 2 * g.width }
func (g *geometry) chunkCols() int  { return g.chunkBytes() * colsPerByte }

// inPlaceRows returns how many of the matrix's rows can be read to the end of
// their last chunk without leaving the matrix.
func (k *kernel) inPlaceRows(m *Matrix) int {
	stride := rowBytes(m.cols)
	overrun := roundUp(stride, k.chunkBytes()) - stride
	return max(0, m.rows-ceilDiv(overrun, stride))
}

// A chunkCopy has room for the last chunk of a row that cannot be read in place.
type chunkCopy [maxChunkCols / colsPerByte]byte

// splitRow returns those of the first n chunks of w that lie inside it. If that
// is not all of them, it copies what there is of the last.
func (k *kernel) splitRow(w []byte, n int, last *chunkCopy) (inside []byte, copied bool) {
	if len(w) >= n*k.chunkBytes() {
		return w[:n*k.chunkBytes()], false
	}
	inside = w[:(n-1)*k.chunkBytes()]
	copy(last[:], w[len(inside):])
	return inside, true
}

// evenParts cuts a number of things into parts whose sizes differ by one at most.
type evenParts struct{ things, parts int }

// partsOfAtMost makes as few parts as it can.
func partsOfAtMost(things, limit int) evenParts { return evenParts{things, ceilDiv(things, limit)} }

func (p evenParts) part(i int) (first, count int) {
	size, larger := p.things/p.parts, p.things%p.parts
	if i < larger {
		return i * (size + 1), size + 1
	}
	return i*size + larger, size
}
