package tritfmt

import (
	"runtime"
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

// An input is one vector in the form that the kernel multiplies.
type input struct {
	x      []int8 // from its first chunk on
	step   int    // bytes from one chunk to the next
	chunks int
}

// span returns n chunks from the given one on.
func (in input) span(chunk, n int) input { return input{in.x[chunk*in.step:], in.step, n} }

// A batch is scratch for inputs, dealt into passes. The vectors of a pass are
// multiplied together, so their chunks alternate:
//
//	pass 0: a0 b0 c0  a1 b1 c1  a2 b2 c2    pass 1: d0 e0  d1 e1  d2 e2
type batch struct {
	passes     evenParts // of the vectors
	chunks     int       // in each vector
	chunkBytes int
	x, buffer  []int8
}

// lay makes room for vectors in passes of at most the given size.
func (b *batch) lay(vectors, perPass, chunks, chunkBytes int) {
	b.passes, b.chunks, b.chunkBytes = partsOfAtMost(vectors, perPass), chunks, chunkBytes
	b.x = growAligned(&b.buffer, vectors*b.vectorBytes())
}

func (b *batch) vectorBytes() int { return b.chunks * b.chunkBytes }

// A pass is a run of a batch's vectors. Its input is that of the first.
type pass struct {
	input
	first, vectors int
}

func (b *batch) pass(i int) pass {
	first, n := b.passes.part(i)
	return pass{input{b.x[first*b.vectorBytes():][:n*b.vectorBytes()], n * b.chunkBytes, b.chunks}, first, n}
}

// vector returns the input of the pass's vector v, counted from 0.
func (p pass) vector(v int) input { return input{p.x[v*p.step/p.vectors:], p.step, p.chunks} }

// growAligned returns n elements of *buffer that start a cache line, and grows it if need be.
func growAligned(buffer *[]int8, n int) []int8 {
	*buffer = slices.Grow((*buffer)[:0], n+cacheLine)
	return alignLine((*buffer)[:n+cacheLine], n)
}

// bandRows is the fewest rows in one task of a batch: whole tiles, and whole cache lines of y.
const bandRows = 32

// bandResults is how many results a band of a small batch may have. With fewer
// vectors it takes more rows, to repay the cost of a task.
const bandResults = 8 * bandRows

// A banding cuts a matrix's rows into bands. The last also takes the rows that are left over.
type banding struct {
	rows    int
	usable  int // the rows that the batch's routine can take
	perBand int
}

// band deals out the rows that can be read in place, in whole multiples of unit.
func (k *kernel) band(m *Matrix, unit, vectors int) banding {
	if k.id == cpu.Generic {
		return banding{m.rows, m.rows, bandRows}
	}
	return banding{m.rows, k.inPlaceRows(m) / unit * unit, max(1, bandResults/bandRows/vectors) * bandRows}
}

func (b banding) bands() int { return max(1, ceilDiv(b.usable, b.perBand)) }

// band returns the rows of band i, and the first of the rows that it takes with one
// vector at a time: those from there to the end.
func (b banding) band(i int) (first, count, leftover int) {
	first = i * b.perBand
	if count, leftover = min(b.perBand, b.usable-first), b.rows; first+count == b.usable {
		leftover = b.usable
	}
	return first, count, leftover
}

// touchBand reads a byte from each page that a band of rows will prefetch. The
// processor then translates those addresses together, and not one after another.
func touchBand(data []byte, stride, first, count int) {
	const page = 4096
	var sum byte
	for i := min(len(data), (first+count+passAheadRows)*stride) - 1; i >= (first+passAheadRows)*stride; i -= page {
		sum += data[i]
	}
	runtime.KeepAlive(sum)
}

// passAheadRows is how far ahead a pass prefetches.
const passAheadRows = 8

// passInputBytes is the most input for one assembly call. It stays in the
// first-level cache while the rows of a band go by.
const passInputBytes = 24 << 10

// spans cuts a pass's chunks into runs for one call each.
func (p pass) spans() evenParts { return partsOfAtMost(p.chunks, passInputBytes/p.step) }

// A taskList numbers the tasks of several products in a row. It holds the end of each product's run.
type taskList []int

func (t taskList) total() int {
	if len(t) == 0 {
		return 0
	}
	return t[len(t)-1]
}

func (t *taskList) add(tasks int) { *t = append(*t, t.total()+tasks) }

// find returns a task's product, and its index among that product's tasks.
func (t taskList) find(task int) (product, index int) {
	for index = task; task >= t[product]; product++ {
		index = task - t[product]
	}
	return product, index
}
