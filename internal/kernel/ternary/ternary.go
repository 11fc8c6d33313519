// Package ternary multiplies ternary matrices with batches of vectors, and applies scale groups.
// The exact product with one vector is in the root package, and builds on the types here.
//
// Each driver cuts a product into calls of the assembly that shares its name:
//
//	reorder.go   activations, in the order in which the kernels decode weights
//	pass.go      a few vectors
//	tile.go      many vectors
//	table.go     many vectors, on kernels without a dot-product instruction
//	grouped.go   scale groups
//
// job.go chooses among them and makes tasks for workers. docs/internals/kernels.md
// defines the words for the pieces of work, and gen explains the methods.
//
// Assembly checks no bounds, so each driver slices its arguments to their exact extent.
package ternary

import (
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/split"
)

// A beat is 64 columns of a row: a word that marks the +1 weights, then one that marks the -1 weights.
const (
	BeatCols    = 64
	BeatBytes   = 16
	ColsPerByte = BeatCols / BeatBytes
)

// SpanCols is the most columns that one assembly call covers. It keeps the
// kernels' sums far from overflow, and a reordered vector small enough for the stack.
const SpanCols = 16384

const maxChunkCols = 512

// RowBytes returns the size of a row.
func RowBytes(cols int) int { return split.CeilDiv(cols, BeatCols) * BeatBytes }

// A Matrix is rows of beats.
type Matrix struct {
	Data       []byte
	Rows, Cols int
}

// Stride returns the bytes from one row to the next.
func (m *Matrix) Stride() int { return RowBytes(m.Cols) }

// A Kernel is one set of generated routines. The generic kernel has no geometry.
type Kernel struct {
	ID cpu.Kernel
	geometry
}

// geometry is the sizes that a kernel's routines were generated for.
type geometry struct {
	width int // bytes in a vector register

	passRows          int // streams that a pass reads together
	allStreamsVectors int // a pass of at most so many vectors reads all streams together
	passVectors       int // the most vectors in a pass
	groupedVectors    int // the same with scale groups

	tileRows           int // rows in a tile; 0 if the kernel uses tables instead
	tileBeats          int // the most beats of each in a tile for exact products
	tileVectors        int // the most vectors that are multiplied with a tile at a time
	groupedTileVectors int // the same with scale groups
	tileBlockBytes     int // the room that one block of all the rows takes
}

// NewKernel returns the kernel, which this CPU must be able to run.
func NewKernel(id cpu.Kernel) Kernel {
	if id == cpu.Generic {
		return Kernel{}
	}
	return Kernel{id, geometryOf(id)}
}

// ChunkBytes returns the size of a chunk, which is what the assembly decodes at a time: two registers of beats.
func (g *geometry) ChunkBytes() int { return 2 * g.width }

// ChunkCols returns the columns in a chunk.
func (g *geometry) ChunkCols() int { return g.ChunkBytes() * ColsPerByte }

// InPlaceRows returns how many of the matrix's rows can be read to the end of
// their last chunk without leaving the matrix.
func (k *Kernel) InPlaceRows(m *Matrix) int {
	stride := m.Stride()
	overrun := split.RoundUp(stride, k.ChunkBytes()) - stride
	return max(0, m.Rows-split.CeilDiv(overrun, stride))
}

// Stripe deals the matrix's rows into streams.
func (k *Kernel) Stripe(m *Matrix, sliceBytes int) split.Striping {
	return split.Stripe(m.Rows, k.InPlaceRows(m), m.Stride(), sliceBytes)
}

// A ChunkCopy has room for the last chunk of a row that cannot be read in place.
type ChunkCopy [maxChunkCols / ColsPerByte]byte

// SplitRow returns those of the first n chunks of w that lie inside it. If that
// is not all of them, it copies what there is of the last.
func (k *Kernel) SplitRow(w []byte, n int, last *ChunkCopy) (inside []byte, copied bool) {
	if len(w) >= n*k.ChunkBytes() {
		return w[:n*k.ChunkBytes()], false
	}
	inside = w[:(n-1)*k.ChunkBytes()]
	copy(last[:], w[len(inside):])
	return inside, true
}
