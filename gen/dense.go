package main

// Float32 products that give the same bits on every CPU.
//
// Two rules make that so. A multiplication is rounded before it is added, never
// fused. And a sum along a row is kept in 16 lanes whatever the register width:
// lane j takes every 16th term from term j on, and at the end the upper half of
// the lanes is added to the lower half until one is left.

import "slices"

const (
	floatLanes = 16
	blockBytes = 4 * floatLanes
)

// A laneSet is the registers that hold the 16 lanes.
type laneSet []vreg

func newLaneSet(m machine, k kernel) laneSet { return newVecs(m, blockBytes/k.width) }

// fold combines the lanes into the first lane of the register that it returns.
func (l laneSet) fold(m machine, op binaryOp, temp vreg) vreg {
	for n := len(l) / 2; n >= 1; n /= 2 {
		for i := range n {
			m.op(op, l[i], l[i], l[i+n])
		}
	}
	foldLanes(m, op, l[0], temp, blockBytes/len(l))
	return l[0]
}

func floatRoutines() []routine {
	return slices.Concat(
		[]routine{dotRowsRoutine(f32Element), dotRowsRoutine(bf16Element)},
		denseTileRoutines(), mixRoutines(), elementwiseRoutines(), deltaRoutines(), hadamardRoutines())
}

func dotRowsRoutine(e element) routine {
	return routine{
		name: "dotRows" + e.name,
		doc: "multiplies rows with x, whose length is a multiple of lanes. For each r below rows\n" +
			"and each stream s, the row at byte r*stride + s*wApart of w gives the element at\nbyte 4*r + s*yApart of y.",
		sig:  signature{params: "y []float32, yApart int, w []byte, wApart int, stride int, rows int, x []float32"},
		body: func(m machine, k kernel) { dotDenseRows(m, k, e) },
	}
}

// lineBlocks is how many blocks of BF16 fill a cache line. Loops take that many
// at a time, so that they prefetch each line once.
const lineBlocks = 2

func dotDenseRows(m machine, k kernel, e element) {
	y, w, rows := arg(m, "y"), arg(m, "w"), arg(m, "rows")
	x, counter := m.newGPR(), m.newGPR()
	pointers := newGPRs(m, streams) // into w along a row, then into y
	load := e.loader(m)
	sums, xs, terms := newGrid(m, streams, blockBytes/k.width), newLaneSet(m, k), newLaneSet(m, k)

	countBlocks := func() {
		m.loadLen(counter, "x")
		m.divide(counter, floatLanes)
	}
	addBlock := func(at int) {
		for i, v := range xs {
			m.load(v, x.at(at+i*k.width))
		}
		for s, row := range pointers {
			if e.stored(at)%cacheLine == 0 {
				m.prefetch(row.at(prefetchBytes + e.stored(at)))
			}
			// One kind of instruction at a time spares an in-order core a stall after each.
			for i, term := range terms {
				load(term, row.at(e.stored(at+i*k.width)))
			}
			for i, term := range terms {
				m.op(mulF32, term, term, xs[i])
			}
			for i, term := range terms {
				m.op(addF32, sums[s][i], sums[s][i], term)
			}
		}
	}
	m.loop(rows, func() {
		m.loadArg(counter, "wApart")
		spread(m, pointers, w, counter)
		m.loadArg(x, "x")
		zeroAll(m, sums...)
		unrolled(m, counter, countBlocks, lineBlocks, func(blocks int) {
			for b := range blocks {
				addBlock(b * blockBytes)
			}
			advance(m, e.stored(blocks*blockBytes), pointers...)
			m.addImm(x, blocks*blockBytes)
		})

		m.loadArg(counter, "yApart")
		spread(m, pointers, y, counter)
		for s, out := range pointers {
			m.storeLane(out.at(0), laneSet(sums[s]).fold(m, addF32, terms[0]))
		}
		m.addImm(y, 4)
		addArg(m, counter, "stride", w)
	})
}
