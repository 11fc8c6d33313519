package main

// The product of a ternary matrix with many vectors, through tables. It is for
// processors that have no dot-product instruction.
//
// Four trits can take only 81 values. For four columns, a table holds all 81
// signed sums of their activations. An entry is one register of int16, with a lane
// for each vector. Looking up a row's four trits and adding the entry then does
// four multiply-adds in every lane with one instruction, where multiplying takes
// two instructions for two.
//
// The eight tables of a block of 32 columns fit the first-level cache, and many
// rows share the cost of building them:
//
//	indexRows        beats -> for each block and row, the offsets of 8 entries
//	transposeInputs  vectors -> for each column, a register of int16
//	buildTables      a block's 32 columns -> its tables
//	addEntries       adds each row's 8 entries to its narrow sums, of int16
//	flushEntries     the same, and then moves the narrow sums to the wide ones, of int32
//	storeSums        the wide sums of each row -> the rows of each vector
//
// With scale groups, scaleEntries takes the place of addEntries and flushEntries,
// and each of a row's float lanes is a set of wide sums.
//
// Lane 2i of a narrow sum belongs to vector i, and the odd lanes to the second half
// of the vectors. Widening the even lanes and then the odd ones restores the order.

import (
	"fmt"
	"math/bits"
)

const (
	blockCols      = 32
	tableCols      = 4
	tableEntries   = 81
	tablesPerBlock = blockCols / tableCols

	// tableRows is how many rows each routine takes at a time: a cache line of offsets.
	tableRows       = 4
	rowOffsetsBytes = 2 * tablesPerBlock
)

func (i isa) tableVectors() int { return i.width / 2 }

func tableRoutines() []routine {
	routines := []routine{{
		name: "indexRows",
		doc: "writes the table offsets for tableRows*fours rows that are stride bytes apart.\n" +
			"Those of each block begin blockBytes after the last one's.",
		sig:  signature{params: "offsets []int8, blockBytes int, w []byte, stride int, fours int, beats int, constants []byte"},
		body: indexRows,
	}, {
		name: "transposeInputs",
		doc:  "writes a register of int16 for each of 16*sixteens columns of a table's\nvectors, which are xStride bytes apart.",
		sig:  signature{params: "columns []int8, x []int8, xStride int, sixteens int"},
		body: transposeInputs,
	}, {
		name: "buildTables",
		doc:  "writes the tables for one block of columns.",
		sig:  signature{params: "tables []int8, columns []int8"},
		body: buildTables,
	}, {
		name: "addEntries",
		doc:  "adds to the narrow sums of tableRows*fours rows the entries at their offsets.",
		sig:  signature{params: "narrow []int8, tables []int8, offsets []int8, fours int"},
		body: addEntries,
	}, {
		name: "flushEntries",
		doc:  "is addEntries, but adds the results to the wide sums and clears the narrow ones.",
		sig:  signature{params: "narrow []int8, tables []int8, offsets []int8, fours int, wide []int32"},
		body: flushEntries,
	}, {
		name: "scaleEntries",
		doc: "is addEntries with scale groups. It multiplies the sum of each row's entries\n" +
			"by the row's and the vectors' scales, and sets wide sums of float32 in dst to that\n" +
			"term if addends is 0, to term + dst if it is 1, and to term + src + dst if it is 2.",
		sig:      signature{params: "dst []int32, src []int32, addends int, tables []int8, offsets []int8, fours int, weightScales []float32, inputScales []float32"},
		asStruct: true,
		body:     scaleEntries,
	}, {
		name: "addSums",
		doc:  "adds the wide float32 sums of tableRows*fours rows in src to those in dst.",
		sig:  signature{params: "dst []int32, src []int32, fours int"},
		body: addSums,
	}, {
		name:  "storeSums",
		doc:   "copies the first four wide sums of tableRows*fours rows to four vectors'\nresults, yStride bytes apart.",
		sig:   signature{params: "y []int32, yStride int, wide []int32, fours int"},
		width: 16,
		body:  storeSums,
	}}
	for i := range routines {
		routines[i].copyFor = func(k kernel) string {
			if k.tileRegs > 0 {
				return ""
			}
			return k.id
		}
	}
	return routines
}

func tableConstants([]kernel) string {
	return fmt.Sprintf(`const (
		tableEntries = %d
		tablesPerBlock = %d
		tableRows = %d // rows to one step of the table routines
	)`, tableEntries, tablesPerBlock, tableRows)
}

// indexRows gives each quad of a register the same beat of a different row. An
// entry's number has the four codes as digits in base 3, and is the sum of a part that
// depends on a nibble of pos and one that depends on a nibble of neg. constants has
// 16 bytes for each of those, and then the offsets of the tables.
func indexRows(m machine, k kernel) {
	offsets, w, fours, constants := arg(m, "offsets"), arg(m, "w"), arg(m, "fours"), arg(m, "constants")
	out, beats, step, ahead := m.newGPR(), m.newGPR(), m.newGPR(), constants
	pointers := newGPRs(m, tableRows)
	posPart, negPart, tableStarts := m.newVec(), m.newVec(), m.newVec()
	for i, v := range []vreg{posPart, negPart, tableStarts} {
		bytewise(m).fillQuads(v, constants.at(16*i))
	}
	nibble, zero := byteConstant(m, 0x0f), constant(m, 0)
	n := tableRows / k.quads()
	low, high, number := newVecs(m, n), newVecs(m, n), newVecs(m, n)
	each := func(do func(i int)) {
		for i := range n {
			do(i)
		}
	}
	m.loadArg(ahead, "stride")
	for range 3 { // eight rows
		m.add(ahead, ahead)
	}

	m.loop(fours, func() {
		m.loadArg(step, "stride")
		spread(m, pointers, w, step)
		m.move(w, pointers[tableRows-1])
		m.add(w, step)
		m.move(out, offsets)
		m.addImm(offsets, tableRows*rowOffsetsBytes)
		m.loadArg(step, "blockBytes")
		repeatArg(m, beats, "beats", func() {
			for row, p := range pointers {
				floats(m).prefetchSum(p.at(0), ahead)
				m.loadQuad(low[row/k.quads()], p.at(0), row%k.quads())
			}
			advance(m, beatBytes, pointers...)
			each(func(i int) { m.shift(right8, high[i], low[i], 4) })
			each(func(i int) { m.op(and, low[i], low[i], nibble) })
			each(func(i int) { m.op(and, high[i], high[i], nibble) })
			each(func(i int) { m.op(zipLow8, number[i], low[i], high[i]) })
			each(func(i int) { m.op(zipHigh8, high[i], low[i], high[i]) })
			each(func(i int) { m.op(lookUp8, number[i], posPart, number[i]) })
			each(func(i int) { m.op(lookUp8, high[i], negPart, high[i]) })
			each(func(i int) { m.op(add8, number[i], number[i], high[i]) })
			for _, widenBlock := range []binaryOp{zipLow8, zipHigh8} {
				each(func(i int) { m.op(widenBlock, low[i], number[i], zero) })
				each(func(i int) { m.shift(left32, low[i], low[i], bits.TrailingZeros(uint(k.width))) })
				each(func(i int) { m.op(add16, low[i], low[i], tableStarts) })
				each(func(i int) { m.store(out.at(i*k.width), low[i]) })
				m.prefetch(out.at(cacheLine))
				m.add(out, step)
			}
		})
	})
}

func transposeInputs(m machine, k kernel) {
	columns, x, xStride, sixteens, p := arg(m, "columns"), arg(m, "x"), arg(m, "xStride"), arg(m, "sixteens"), m.newGPR()
	half := k.tableVectors() / 2
	m.loop(sixteens, func() {
		block := newVecs(m, 8)
		m.move(p, x)
		for v := range k.tableVectors() {
			lane := 2*(v%half) + v/half
			m.loadQuad(block[lane%8], p.at(0), lane/8)
			m.add(p, xStride)
		}
		block, column := zipRounds(m, block, 3), m.newVec()
		for i, two := range block {
			for j, zip := range []binaryOp{zipLow8, zipHigh8} {
				m.op(zip, column, two, two)
				m.shift(rightSigned16, column, column, 8)
				m.store(columns.at((2*i+j)*k.width), column)
			}
		}
		m.addImm(x, 16)
		m.addImm(columns, 16*k.width)
	})
}

// buildTables holds the nine sums of a table's first two columns, a and b, in
// registers, and adds each of the nine sums of the other two to all of them.
//
//	nine:  -a-b  -b  a-b    -a  0  a    -a+b  b  a+b
func buildTables(m machine, k kernel) {
	tables, columns, left := arg(m, "tables"), arg(m, "columns"), m.newGPR()
	nine, upper, entries := newVecs(m, 9), m.newVec(), newVecs(m, 3)
	zero, column := nine[4], func(i int) mem { return columns.at(i * k.width) }
	m.zero(zero)
	m.set(left, tablesPerBlock)
	m.loop(left, func() {
		for line := 0; line < tableCols*k.width; line += cacheLine {
			m.prefetch(columns.at(blockCols*k.width + line))
		}
		m.op(sub16, nine[1], zero, column(1))
		m.load(nine[7], column(1))
		for middle := 1; middle < 9; middle += 3 {
			m.op(sub16, nine[middle-1], nine[middle], column(0))
			m.op(add16, nine[middle+1], nine[middle], column(0))
		}
		m.op(sub16, upper, zero, column(2))
		m.op(sub16, upper, upper, column(3))
		// The upper digits go back and forth, 0 1 2, 5 4 3, 6 7 8, so that each changes by one column.
		for i, digits := range []int{0, 1, 2, 5, 4, 3, 6, 7, 8} {
			switch {
			case i == 0:
			case i%3 == 0:
				m.op(add16, upper, upper, column(3))
			case i/3 == 1:
				m.op(sub16, upper, upper, column(2))
			default:
				m.op(add16, upper, upper, column(2))
			}
			for first := 0; first < 9; first += len(entries) {
				for j, entry := range entries {
					m.op(add16, entry, upper, nine[first+j])
				}
				for j, entry := range entries {
					m.store(tables.at((9*digits+first+j)*k.width), entry)
				}
			}
		}
		m.addImm(columns, tableCols*k.width)
		m.addImm(tables, tableEntries*k.width)
	})
}

func storeSums(m machine, k kernel) {
	y, yStride, wide, fours := arg(m, "y"), arg(m, "yStride"), arg(m, "wide"), arg(m, "fours")
	outputs, block := newGPRs(m, 4), newVecs(m, 4)
	spread(m, outputs, y, yStride)
	m.loop(fours, func() {
		for row, v := range block {
			m.load(v, wide.at(row*2*k.width))
		}
		transposeQuads(m, block)
		for v, out := range outputs {
			m.store(out.at(0), block[v])
		}
		advance(m, 16, outputs...)
		m.addImm(wide, tableRows*2*k.width)
	})
}
