package ternary

import (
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
	runs       []passRun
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

// A passRun is adjacent passes of the same size. A batch has one or two.
type passRun struct {
	x              []int8
	step           int // bytes from one chunk to the next
	passBytes      int
	first, vectors int // of the first pass
	turns          int // the number of passes
}

func (b *batch) findRuns() {
	b.runs = b.runs[:0]
	add := func(firstPass, turns int) {
		p := b.pass(firstPass)
		x := b.x[p.first*b.vectorBytes():][:turns*len(p.X)]
		b.runs = append(b.runs, passRun{x: x, step: p.Step, passBytes: len(p.X), first: p.first, vectors: p.vectors, turns: turns})
	}
	larger := b.passes.Things % b.passes.Parts
	if larger > 0 {
		add(0, larger)
	}
	add(larger, b.passes.Parts-larger)
}

// ofPass returns the part of all that belongs to the pass, given the length of each vector.
func ofPass[T any](all []T, p pass, length int) []T {
	return all[p.first*length : min(len(all), (p.first+p.vectors)*length)]
}
