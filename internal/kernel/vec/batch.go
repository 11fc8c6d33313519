package vec

import (
	"slices"
	"unsafe"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

const (
	// BatchRows divides the number of rows that a Batch multiplies. Every kernel's tiles and strips divide it.
	BatchRows = 12

	lineCols  = lineBlocks * lanes // what the assembly takes in one step
	cacheLine = 64
)

// CanBatch says whether a Batch can hold that many vectors of that length.
func CanBatch(k cpu.Kernel, cols, vectors int) bool {
	return k != cpu.Generic && vectors >= 2 && cols > 0 && cols%lineCols == 0
}

// A Batch is a copy of some vectors, in the order in which the assembly reads them.
// A few go through tiles, which read the weights in place, and many through strips, which copy them.
type Batch struct {
	kernel        cpu.Kernel
	shape         shape
	cols, vectors int
	x, memory     []float32
}

// A shape is the sizes that a kernel's tiles and strips were generated for.
type shape struct{ tileRows, tileVectors, stripRows, partLanes int }

// Set copies the vectors of x, which must satisfy CanBatch, reusing the batch's memory.
func (b *Batch) Set(k cpu.Kernel, x []float32, cols int) {
	b.kernel, b.shape, b.cols, b.vectors = k, shapeOf(k), cols, len(x)/cols
	floats := len(x) + cols // enough to complete a pair
	b.memory = slices.Grow(b.memory[:0], floats+lanes)
	b.x = alignBlock(b.memory[:cap(b.memory)])[:floats]
	if b.vectors >= minStripVectors {
		b.setPairs(x)
	} else {
		b.setTeams(x)
	}
}

// DotRows multiplies each vector v with the first rows of w, as the function DotRows does, and
// stores the results from y[v*yStride] on. rows must be a multiple of BatchRows. The rows
// that follow are prefetched, so a caller does best to go through a matrix in order.
func (b *Batch) DotRows(y []float32, yStride int, w []byte, elementBytes, rows int) {
	if rows%BatchRows != 0 {
		panic("vec: a batch takes rows by the dozen")
	}
	y, w = y[:(b.vectors-1)*yStride+rows], w[:rows*b.cols*elementBytes]
	if b.vectors >= minStripVectors {
		b.dotStrips(y, yStride, w, elementBytes, rows)
	} else {
		b.dotTiles(y, yStride, w, elementBytes, rows)
	}
}

// alignBlock skips as many as 15 elements, so that no block of the rest straddles two cache lines.
func alignBlock(x []float32) []float32 {
	return x[-uintptr(unsafe.Pointer(unsafe.SliceData(x)))%cacheLine/4:]
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
