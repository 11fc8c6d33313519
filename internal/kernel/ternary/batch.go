package ternary

import (
	"runtime"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/split"
)

// A batch is scratch for inputs, dealt into passes. The vectors of a pass are
// multiplied together, so their chunks alternate:
//
//	pass 0: a0 b0 c0  a1 b1 c1  a2 b2 c2    pass 1: d0 e0  d1 e1  d2 e2
type batch struct {
	passes     split.Even // of the vectors
	chunks     int        // in each vector
	chunkBytes int
	x, buffer  []int8
}

// lay makes room for vectors in passes of at most the given size.
func (b *batch) lay(vectors, perPass, chunks, chunkBytes int) {
	b.passes = split.AtMost(vectors, perPass)
	b.chunks = chunks
	b.chunkBytes = chunkBytes
	b.x = growAligned(&b.buffer, vectors*b.vectorBytes())
}

func (b *batch) vectorBytes() int { return b.chunks * b.chunkBytes }

// A pass is a run of a batch's vectors. Its input is that of the first.
type pass struct {
	Input
	first, vectors int
}

func (b *batch) pass(i int) pass {
	first, n := b.passes.Part(i)
	x := b.x[first*b.vectorBytes():][:n*b.vectorBytes()]
	return pass{Input{x, n * b.chunkBytes, b.chunks}, first, n}
}

// vector returns the input of the pass's vector v, counted from 0.
func (p pass) vector(v int) Input { return Input{p.X[v*p.Step/p.vectors:], p.Step, p.Chunks} }

// ofPass returns the part of all that belongs to the pass, given the length of each vector.
func ofPass[T any](all []T, p pass, length int) []T {
	return all[p.first*length : min(len(all), (p.first+p.vectors)*length)]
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

// A band is adjacent rows that make one task.
type band struct {
	first, count int
	leftover     int // it takes the rows from here to the matrix's end too, one vector at a time
}

// banding deals out the rows that can be read in place, in whole multiples of unit.
func (k *Kernel) banding(m *Matrix, unit, vectors int) banding {
	if k.ID == cpu.Generic {
		return banding{rows: m.Rows, usable: m.Rows, perBand: bandRows}
	}
	return banding{rows: m.Rows, usable: k.InPlaceRows(m) / unit * unit, perBand: max(1, bandResults/bandRows/vectors) * bandRows}
}

func (b banding) bands() int { return max(1, split.CeilDiv(b.usable, b.perBand)) }

func (b banding) band(i int) band {
	first := i * b.perBand
	count := min(b.perBand, b.usable-first)
	if first+count == b.usable {
		return band{first, count, b.usable}
	}
	return band{first, count, b.rows}
}

// touch reads a byte from each page that the band will prefetch. The
// processor then translates those addresses together, and not one after another.
func (b band) touch(data []byte, stride int) {
	const page = 4096
	start := (b.first + passAheadRows) * stride
	end := min(len(data), start+b.count*stride)
	var sum byte
	for i := end - 1; i >= start; i -= page {
		sum += data[i]
	}
	runtime.KeepAlive(sum)
}
