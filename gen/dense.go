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
		[]routine{dotRowsRoutine(f32Element), dotRowsRoutine(bf16Element), dotChosenRoutine(f32Element), dotChosenRoutine(bf16Element)},
		denseTileRoutines(), denseStripRoutines(), mixRoutines(), elementwiseRoutines(), deltaRoutines(), hadamardRoutines())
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

// A rowDotter multiplies one row of each stream with the argument x.
type rowDotter struct {
	m          machine
	width      int
	e          element
	load       func(vreg, mem)
	rows       []gpr
	x, counter gpr
	sums       [][]vreg
	xs, terms  laneSet
}

func newRowDotter(m machine, k kernel, e element) rowDotter {
	return rowDotter{
		m: m, width: k.width, e: e, load: e.loader(m), rows: newGPRs(m, streams), x: m.newGPR(), counter: m.newGPR(),
		sums: newGrid(m, streams, blockBytes/k.width), xs: newLaneSet(m, k), terms: newLaneSet(m, k),
	}
}

// run goes along the rows, and prefetches ahead bytes past the wanted pointers, which go along too.
func (d rowDotter) run(wanted []gpr, ahead int) {
	m, moving := d.m, d.rows
	if !slices.Equal(wanted, d.rows) {
		moving = slices.Concat(d.rows, wanted)
	}
	countBlocks := func() {
		m.loadLen(d.counter, "x")
		m.divide(d.counter, floatLanes)
	}
	m.loadArg(d.x, "x")
	zeroAll(m, d.sums...)
	unrolled(m, d.counter, countBlocks, lineBlocks, func(blocks int) {
		for at := 0; at < blocks*blockBytes; at += blockBytes {
			for i, v := range d.xs {
				m.load(v, d.x.at(at+i*d.width))
			}
			for s := range d.rows {
				if d.e.stored(at)%cacheLine == 0 {
					m.prefetchCold(wanted[s].at(ahead + d.e.stored(at)))
				}
				d.addBlock(s, at)
			}
		}
		advance(m, d.e.stored(blocks*blockBytes), moving...)
		m.addImm(d.x, blocks*blockBytes)
	})
}

// addBlock issues one kind of instruction at a time, which spares an in-order core a stall after each.
func (d rowDotter) addBlock(s, at int) {
	for i, term := range d.terms {
		d.load(term, d.rows[s].at(d.e.stored(at+i*d.width)))
	}
	for i, term := range d.terms {
		d.m.op(mulF32, term, term, d.xs[i])
	}
	for i, term := range d.terms {
		d.m.op(addF32, d.sums[s][i], d.sums[s][i], term)
	}
}

func (d rowDotter) store(dst mem, s int) {
	d.m.storeLane(dst, laneSet(d.sums[s]).fold(d.m, addF32, d.terms[0]))
}

func dotDenseRows(m machine, k kernel, e element) {
	y, w, rows := arg(m, "y"), arg(m, "w"), arg(m, "rows")
	d := newRowDotter(m, k, e)
	m.loop(rows, func() {
		m.loadArg(d.counter, "wApart")
		spread(m, d.rows, w, d.counter)
		d.run(d.rows, prefetchBytes)

		m.loadArg(d.counter, "yApart")
		spread(m, d.rows, y, d.counter)
		for s, out := range d.rows {
			d.store(out.at(0), s)
		}
		m.addImm(y, 4)
		addArg(m, d.counter, "stride", w)
	})
}

func dotChosenRoutine(e element) routine {
	return routine{
		name: "dotChosen" + e.name,
		doc: "sets y[s], for each stream s, to the product of x with the row at byte offsets[s] of w.\n" +
			"It prefetches the rows at as many more offsets.",
		sig: signature{params: "y []float32, w []byte, offsets []int, x []float32"},
		body: func(m machine, k kernel) {
			d, wanted, list := newRowDotter(m, k, e), newGPRs(m, streams), arg(m, "offsets")
			pointers := slices.Concat(d.rows, wanted)
			for i, p := range pointers {
				floats(m).loadOffset(p, list.at(8*i))
			}
			addArg(m, d.counter, "w", pointers...)
			d.run(wanted, 0)
			m.loadArg(list, "y")
			for s := range streams {
				d.store(list.at(4*s), s)
			}
		},
	}
}
