package main

// Both halves of attention: scores are a query's mix of transposed keys, and the
// output is the probabilities' mix of values.
//
// Each column is summed in row order and none meets another, so the register width
// cannot show. A pass takes as many columns as half of the registers can hold sums
// for. The caller hands over a short run of rows at a time, so that every pass but
// the first finds them in the first-level cache; meanwhile all of the passes
// prefetch the next run, at an even pace.

import "slices"

const (
	panelCols    = 64
	panelQueries = 4
	panelRun     = 32 // rows
)

func mixRoutines() []routine {
	mix := func(e element, slice string) routine {
		return routine{
			name: "mixRun" + e.name,
			doc: "adds weighted sums of a panel's rows to as many as panelQueries rows of out,\n" +
				"each with its own row of weights. The strides are in bytes.",
			sig:  signature{params: "out []float32, outStride int, weights []float32, weightStride int, panel " + slice + ", rows int, queries int"},
			body: func(m machine, k kernel) { mixRun(m, k, e) },
		}
	}
	return []routine{mix(f32Element, "[]float32"), mix(halfElement, "[]uint16")}
}

func mixRun(m machine, k kernel, e element) {
	const outBytes, unroll = 4 * panelCols, 4
	rowBytes := e.stored(outBytes)
	out, panel, wanted := arg(m, "out"), arg(m, "panel"), arg(m, "panel")
	passes, row, counter := m.newGPR(), m.newGPR(), m.newGPR()
	allPointers := newGPRs(m, panelQueries) // into out, then the weights, then out again
	load := e.loader(m)
	m.addImm(wanted, panelRun*rowBytes)

	cases(m, counter, "queries", 1, panelQueries, func(queries int) {
		vecs := outBytes / k.width
		for vecs*queries > k.registers/2 {
			vecs /= 2
		}
		passBytes, pointers := vecs*k.width, allPointers[:queries]
		sums, weights, values, terms := newGrid(m, queries, vecs), newVecs(m, queries), m.newVec(), newVecs(m, min(queries, 2))
		eachSum := func(do func(vreg, mem)) {
			m.loadArg(counter, "outStride")
			spread(m, pointers, out, counter)
			for q, p := range pointers {
				for i, sum := range sums[q] {
					do(sum, p.at(i*k.width))
				}
			}
		}
		addRows := func(rows int) {
			for r := range rows {
				for q, p := range pointers {
					m.fillFrom(weights[q], p.at(4*r))
				}
				for i := range vecs {
					if done := e.stored(r*passBytes + i*k.width); done%cacheLine == 0 {
						m.prefetch(wanted.at(done))
					}
					load(values, row.at(r*rowBytes+e.stored(i*k.width)))
					for q := range queries {
						addProduct(m, sums[q][i], terms[q%len(terms)], weights[q], values)
					}
				}
			}
			advance(m, 4*rows, pointers...)
			m.addImm(row, rows*rowBytes)
			m.addImm(wanted, rows*e.stored(passBytes))
		}

		m.set(passes, outBytes/passBytes)
		m.loop(passes, func() {
			eachSum(m.load)
			m.loadArg(row, "weights")
			m.loadArg(counter, "weightStride")
			spread(m, pointers, row, counter)
			m.move(row, panel)
			unrolled(m, counter, func() { m.loadArg(counter, "rows") }, unroll, addRows)
			eachSum(func(sum vreg, at mem) { m.store(at, sum) })
			m.addImm(out, passBytes)
			m.addImm(panel, e.stored(passBytes))
		})
		m.release(slices.Concat(slices.Concat(sums...), weights, terms, []vreg{values})...)
	})
}
