package main

// The routines of internal/kernel/sparse: exact products with one vector that read
// only some rows, or some columns, of a ternary matrix. Like the others, they
// multiply with each weight plus one.
//
// Rows are read in place and decoded as decode.go describes, four side by side.
//
// Columns are read from a transposed copy, which holds four two-bit codes in a byte.
// The bytes of two columns are zipped, so that one instruction multiplies both with
// their activations and adds the two products in an int16. Two such pairs are taken at a
// time. The sums end up in an order of their own, which the caller undoes.
//
// Both are given lists of where the rows or columns start, in quads.

import (
	"fmt"
	"slices"
)

const (
	chosenRows    = 4 // that are read side by side
	chosenColumns = 4 // that are read side by side
)

func sparseConstants([]kernel) string {
	return fmt.Sprintf("const (\nrowsAtOnce = %d\ncolumnsAtOnce = %d\nquadBytes = %d\n)\n", chosenRows, chosenColumns, quadBytes)
}

func sparseRoutines() []routine {
	return []routine{{
		name: "dotChosenRows",
		doc: "replaces starts with the products of x with the first chunks of their rows,\n" +
			"rowsAtOnce of them in each turn. It prefetches the row whose start is ahead bytes on.",
		sig:       signature{params: "starts []int32, w []byte, turns int, ahead int, x []int8, chunks int"},
		perKernel: true,
		body:      dotChosenRows,
	}, {
		name: "addChosenColumns",
		doc: "adds to sums that many lines of the columns at starts, columnsAtOnce of them in each turn,\n" +
			"times their activations. Those lie toPairs bytes after the turn's starts, in two int32s that each\n" +
			"hold a pair's twice over. It prefetches the column whose start is ahead bytes on.",
		sig:  signature{params: "sums []int16, codes []byte, starts []int32, turns int, ahead int, toPairs int, lines int"},
		body: addChosenColumns,
	}, {
		name: "addWidened",
		doc:  "adds each register of narrow to two of wide: its even lanes to the first, and its odd ones to the second.",
		sig:  signature{params: "wide []int32, narrow []int16, registers int"},
		body: addWidened,
	}}
}

// aimAt points chosen at the i-th of the starts, and wanted at the one that is further ahead.
func aimAt(m machine, chosen, wanted, base, starts gpr, i int) {
	m.loadArg(wanted, "ahead")
	m.add(wanted, starts)
	bytewise(m).loadAddress(wanted, wanted.at(4*i), base)
	bytewise(m).loadAddress(chosen, starts.at(4*i), base)
}

func dotChosenRows(m machine, k kernel) {
	starts := arg(m, "starts")
	turns := arg(m, "turns")
	x, chunks := m.newGPR(), m.newGPR()
	rows := newGPRs(m, chosenRows)
	wanted := newGPRs(m, chosenRows)
	d := newDecoder(m, k.isa, k.fields)
	widen := widenerOf(m, k)
	input := func(_, step int) source { return x.at(step * k.width) }

	// With dot32, a row has a sum for each place. Without, each chunk's int16 sum is widened into one.
	places := 1
	if k.dot32 {
		places = len(d.places)
	}
	sums := newGrid(m, chosenRows, places)
	addChunks := func(sums [][]vreg, packed packedCodes) {
		if k.dot32 {
			d.eachTerm(packed, 1, input, func(t term) { m.dot32(sums[t.row][t.place], t.codes, t.x) })
			return
		}
		for row, narrow := range d.narrowSums(packed, 1, input) {
			widen(narrow, narrow)
			m.op(add32, sums[row][0], sums[row][0], narrow)
			m.release(narrow)
		}
	}

	m.loop(turns, func() {
		m.loadArg(x, "w")
		for i := range rows {
			aimAt(m, rows[i], wanted[i], x, starts, i)
		}
		m.loadArg(x, "x")
		zeroAll(m, sums...)
		repeatArg(m, chunks, "chunks", func() {
			for first := 0; first < chosenRows; first += k.passRows {
				for _, w := range wanted[first:][:k.passRows] {
					k.prefetchChunk(func(line int) { m.prefetchCold(w.at(line)) })
				}
				addChunks(sums[first:], d.split(chunksAt(rows[first:][:k.passRows], 0)))
			}
			advance(m, k.chunkBytes(), slices.Concat(rows, wanted)...)
			m.addImm(x, k.chunkCols())
		})
		var totals [chosenRows]vreg
		for i, row := range sums {
			d.addPlaces(rightSigned32, add32, row)
			totals[i] = row[0]
		}
		m.sum4(totals, m.newVec())
		m.store4(starts.at(0), totals[0])
		m.addImm(starts, 4*chosenRows)
	})
}

func addChosenColumns(m machine, k kernel) {
	const codesPerByte, pairCount = 4, chosenColumns / 2
	starts := arg(m, "starts")
	turns := arg(m, "turns")
	sums, lines := m.newGPR(), m.newGPR()
	columns := newGPRs(m, chosenColumns)
	wanted := newGPRs(m, chosenColumns)
	lowCode := byteConstant(m, 3)
	activations := newVecs(m, pairCount)
	loaded := newVecs(m, chosenColumns)
	zipped := newVecs(m, pairCount)
	codes := m.newVec()
	sum := newVecs(m, k.orderedRegs)

	// addZipped adds to a register of sums for each code in a byte.
	addZipped := func(first mem) {
		for field := range codesPerByte {
			for pair, bytes := range zipped {
				if field > 0 {
					m.shift(right8, bytes, bytes, 2)
				}
				m.op(and, codes, bytes, lowCode)
				m.orderedDot16(sum, pair == 0, codes, codes, activations[pair])
			}
			m.mergeOrdered(sum)
			place := first.base.at(first.offset + field*k.width)
			m.op(add16, sum[0], sum[0], place)
			m.store(place, sum[0])
		}
	}

	m.loop(turns, func() {
		// Registers are short, so these two serve for other things until their loop.
		m.loadArg(lines, "codes")
		for i := range columns {
			aimAt(m, columns[i], wanted[i], lines, starts, i)
		}
		m.move(sums, starts)
		m.addFromArg(sums, "toPairs")
		for pair, v := range activations {
			m.fillFrom(v, sums.at(4*pair))
		}
		m.loadArg(sums, "sums")
		repeatArg(m, lines, "lines", func() {
			for _, w := range wanted {
				m.prefetchCold(w.at(0))
			}
			for at := 0; at < cacheLine; at += k.width {
				for i, v := range loaded {
					m.load(v, columns[i].at(at))
				}
				for half, zip := range []binaryOp{zipLow8, zipHigh8} {
					for pair, v := range zipped {
						m.op(zip, v, loaded[2*pair], loaded[2*pair+1])
					}
					addZipped(sums.at(codesPerByte * (2*at + half*k.width)))
				}
			}
			advance(m, cacheLine, columns...)
			advance(m, cacheLine, wanted...)
			m.addImm(sums, 2*codesPerByte*cacheLine)
		})
		m.addImm(starts, 4*chosenColumns)
	})
}

func addWidened(m machine, k kernel) {
	wide := arg(m, "wide")
	narrow := arg(m, "narrow")
	registers := arg(m, "registers")
	widenEven := m.evenWidener()
	even, odd := m.newVec(), m.newVec()
	m.loop(registers, func() {
		m.load(odd, narrow.at(0))
		widenEven(even, odd)
		m.shift(rightSigned32, odd, odd, 16)
		for i, v := range []vreg{even, odd} {
			m.op(add32, v, v, wide.at(i*k.width))
			m.store(wide.at(i*k.width), v)
		}
		m.addImm(narrow, k.width)
		m.addImm(wide, 2*k.width)
	})
}
