package main

// Float32 products that give the same bits on every CPU.
//
// Two rules make that so. A multiplication is rounded before it is added, never
// fused. And a sum along a row is kept in 16 lanes whatever the register width:
// lane j takes every 16th term from term j on, and at the end the upper half of
// the lanes is added to the lower half until one is left.

const (
	floatLanes = 16
	blockBytes = 4 * floatLanes

	panelCols    = 64
	panelQueries = 4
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

func denseRoutines() []routine {
	dotSig := signature{params: "y []float32, yApart int, w []byte, wApart int, stride int, rows int, x []float32"}
	mixSig := signature{params: "out []float32, outStride int, weights []float32, weightStride int, panel []float32, rows int"}
	return []routine{{
		name: "dotRowsF32",
		doc: "multiplies rows with x, whose length is a multiple of lanes. For each r below rows\n" +
			"and each stream s, the row at byte r*stride + s*wApart of w gives the element at\nbyte 4*r + s*yApart of y.",
		sig:  dotSig,
		body: func(m machine, k kernel) { dotDenseRows(m, k, 4, m.load) },
	}, {
		name: "dotRowsBF16",
		doc:  "is dotRowsF32 for BF16 rows.",
		sig:  dotSig,
		body: func(m machine, k kernel) { dotDenseRows(m, k, 2, m.loadBF16) },
	}, {
		name: "mixPanel",
		doc: "adds weighted sums of a panel's rows to panelQueries rows of out, each with its own\n" +
			"row of weights. The strides are in bytes.",
		sig:  mixSig,
		body: func(m machine, k kernel) { mixPanel(m, k, panelQueries) },
	}, {
		name: "mixPanelSingly",
		doc:  "is mixPanel for one row of out.",
		sig:  mixSig,
		body: func(m machine, k kernel) { mixPanel(m, k, 1) },
	}}
}

func dotDenseRows(m machine, k kernel, elementBytes int, load func(vreg, mem)) {
	y, w, rows := arg(m, "y"), arg(m, "w"), arg(m, "rows")
	x, blocks, step := m.newGPR(), m.newGPR(), m.newGPR()
	pointers := newGPRs(m, streams) // into w along a row, then into y
	var sums [streams][]vreg
	for s := range sums {
		sums[s] = newLaneSet(m, k)
	}
	xs, term := newLaneSet(m, k), m.newVec()

	m.loop(rows, func() {
		m.loadArg(step, "wApart")
		spread(m, pointers, w, step)
		m.loadArg(x, "x")
		zeroAll(m, sums[:]...)
		m.loadLen(blocks, "x")
		m.divide(blocks, floatLanes)
		m.loop(blocks, func() {
			for i, v := range xs {
				m.load(v, x.at(i*k.width))
			}
			for s, row := range pointers {
				m.prefetch(row.at(prefetchBytes))
				for i, sum := range sums[s] {
					load(term, row.at(i*k.width/4*elementBytes))
					m.op(mulF32, term, term, xs[i])
					m.op(addF32, sum, sum, term)
				}
			}
			advance(m, floatLanes*elementBytes, pointers...)
			m.addImm(x, blockBytes)
		})

		m.loadArg(step, "yApart")
		spread(m, pointers, y, step)
		for s, out := range pointers {
			m.storeLane(out.at(0), laneSet(sums[s]).fold(m, addF32, term))
		}
		m.addImm(y, 4)
		m.loadArg(step, "stride")
		m.add(w, step)
	})
}

// mixPanel is both halves of attention: scores are a query's mix of transposed
// keys, and the output is the probabilities' mix of values. Each column is summed
// in row order and none meets another, so the register width cannot show. It takes
// as many columns in a pass as half of the registers can hold sums for.
func mixPanel(m machine, k kernel, queries int) {
	const rowBytes = 4 * panelCols
	const ahead = 64 * rowBytes // the same columns, far enough on to serve every pass
	vecs := min(rowBytes/k.width, k.registers/2/queries)
	passBytes := vecs * k.width

	out, panel, passes := arg(m, "out"), arg(m, "panel"), m.newGPR()
	row, rows, step := m.newGPR(), m.newGPR(), m.newGPR()
	pointers := newGPRs(m, queries) // into out, then the weights, then out again
	sums := make([][]vreg, queries)
	for q := range sums {
		sums[q] = newVecs(m, vecs)
	}
	weights, values, term := newVecs(m, queries), m.newVec(), m.newVec()
	eachSum := func(do func(vreg, mem)) {
		m.loadArg(step, "outStride")
		spread(m, pointers, out, step)
		for q, p := range pointers {
			for i, sum := range sums[q] {
				do(sum, p.at(i*k.width))
			}
		}
	}

	m.set(passes, rowBytes/passBytes)
	m.loop(passes, func() {
		eachSum(m.load)
		m.loadArg(row, "weights")
		m.loadArg(step, "weightStride")
		spread(m, pointers, row, step)
		m.move(row, panel)
		repeatArg(m, rows, "rows", func() {
			for q, p := range pointers {
				m.fillFrom(weights[q], p.at(0))
			}
			for i := range vecs {
				if i*k.width%cacheLine == 0 {
					m.prefetch(row.at(ahead + i*k.width))
				}
				m.load(values, row.at(i*k.width))
				for q := range queries {
					m.op(mulF32, term, weights[q], values)
					m.op(addF32, sums[q][i], sums[q][i], term)
				}
			}
			advance(m, 4, pointers...)
			m.addImm(row, rowBytes)
		})
		eachSum(func(sum vreg, a mem) { m.store(a, sum) })
		advance(m, passBytes, out, panel)
	})
}
