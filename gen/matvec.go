package main

// Exact products of a ternary matrix with one vector.
// decode.go has the method.

import (
	"fmt"
	"slices"
)

const (
	// streams is how many rows are read side by side. They come from distant parts
	// of the matrix, because one core draws more from memory that way.
	streams = 4

	// prefetchBytes is how far ahead each stream is requested. On Zen 5, half or
	// twice as much costs a tenth of the speed from memory.
	prefetchBytes = 2048

	cacheLine = 64
)

// streamsInStep is how many streams are decoded together.
func (i isa) streamsInStep() int {
	if i.inOrder {
		return streams
	}
	return 1
}

func matVecRoutines() []routine {
	return []routine{{
		name: "dotRows",
		doc: "multiplies the first chunks of rows with those of x, which are xStep bytes\n" +
			"apart. For each r below rows and each stream s, it takes the row at byte\n" +
			"r*stride + s*wApart of w, and adds its product to the element at byte 4*r + s*yApart of y.",
		sig:       signature{params: "y []int32, yApart int, w []byte, wApart int, stride int, rows int, x []int8, xStep int, chunks int"},
		perKernel: true,
		asStruct:  true,
		body:      dotRows,
	}}
}

func matVecConstants([]kernel) string {
	return fmt.Sprintf("const streams = %d // rows that dotRows reads side by side\n", streams)
}

// widenerOf returns the way to turn the kernel's sums into int32, which with dot32 they already are.
func widenerOf(m machine, k kernel) func(dst, src vreg) {
	if k.dot32 {
		return func(_, _ vreg) {}
	}
	return m.pairSummer()
}

// addTotals adds the total of each of up to four int32 sums to memory. place gives
// the address for each in turn.
func addTotals(m machine, sums []vreg, place func(i int) mem) {
	temps := newVecs(m, 5-len(sums)) // one to work in, and junk to make up the four
	m.sum4([4]vreg(slices.Concat(sums, temps)), temps[len(temps)-1])
	for i := range sums {
		m.addLaneTo(place(i), sums[0], i)
	}
	m.release(temps...)
}

// prefetchedChunks returns the address of each stream's chunk, and requests a later one.
func prefetchedChunks(m machine, k kernel, pointers []gpr) []mem {
	for _, p := range pointers {
		k.prefetchChunk(func(line int) { m.prefetchCold(p.at(prefetchBytes + line)) })
	}
	return chunksAt(pointers, 0)
}

func dotRows(m machine, k kernel) {
	y, w, rows := arg(m, "y"), arg(m, "w"), arg(m, "rows")
	x, chunks, step := m.newGPR(), m.newGPR(), m.newGPR()
	pointers := newGPRs(m, streams) // into w along a row, then into y
	d, widen := newDecoder(m, k.isa, k.fields), widenerOf(m, k)

	// With dot32, a row has a sum for each place. Without, it has one, into which
	// each chunk's int16 sums are widened.
	sums := newGrid(m, streams, 1)
	for s := range sums {
		if k.dot32 {
			sums[s] = append(sums[s], newVecs(m, len(d.places)-1)...)
		}
	}
	addChunk := func(sums [][]vreg, packed packedCodes, input func(_, step int) source) {
		if k.dot32 {
			d.eachTerm(packed, 1, input, func(t term) { m.dot32(sums[t.row][t.place], t.codes, t.x) })
			return
		}
		narrow := d.narrowSums(packed, 1, input)
		for _, sum := range narrow {
			widen(sum, sum)
		}
		totals := slices.Concat(sums...)
		opEach(m, add32, totals, totals, narrow)
		m.release(narrow...)
	}

	m.loop(rows, func() {
		m.loadArg(step, "wApart")
		spread(m, pointers, w, step)
		m.loadArg(x, "x")
		zeroAll(m, sums...)
		repeatArg(m, chunks, "chunks", func() {
			// With the registers that AVX-512 has to spare, the streams share loads of x.
			const working = 4
			together, held := k.streamsInStep(), []vreg{}
			for s := 0; k.width == 64 && s < stepsPerChunk && m.spareVecs() > working; s++ {
				held = append(held, m.newVec())
				m.load(held[s], x.at(s*k.width))
			}
			input := func(_, step int) source {
				if step < len(held) {
					return held[step]
				}
				return x.at(step * k.width)
			}
			d.eachSplit(streams/together, func(run int) []mem {
				return prefetchedChunks(m, k, pointers[run*together:][:together])
			}, func(run int, packed packedCodes) { addChunk(sums[run*together:][:together], packed, input) })
			m.release(held...)
			advance(m, k.chunkBytes(), pointers...)
			m.addFromArg(x, "xStep")
		})

		m.comment("Total the four rows and add them to y.")
		var totals []vreg
		for _, row := range sums {
			d.addPlaces(rightSigned32, add32, row)
			totals = append(totals, row[0])
		}
		m.loadArg(step, "yApart")
		spread(m, pointers, y, step)
		addTotals(m, totals, func(s int) mem { return pointers[s].at(0) })
		m.addImm(y, 4)
		m.addFromArg(w, "stride")
	})
}
