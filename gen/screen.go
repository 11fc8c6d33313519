package main

// The routines of internal/runtime/screen, which estimates a head's logits from codes of a few bits.
//
// A byte of a plane holds 8/bits codes, its fields. For each cache line of a row, a query
// has a line of int8s for each field, and then a line of int16 scales, which are equal
// within each quad. A register of codes is masked out field by field and multiplied with
// those, and the int16 sums are multiplied by the scales as they are widened, which costs nothing.
//
// The rows to read are given as a list, since most planes are wanted for only a few. The
// list is a run of slots of four int32s, where the sums of four rows with one query, of two
// with two, or of one with three or four are left. Before that, the first of each row's int32s
// holds where the row starts, in quads. Rows are read in whole lines, on into the next
// row, whose codes meet zeros.

import (
	"fmt"
	"slices"
)

const slotSums = 4

func screenConstants([]kernel) string {
	return fmt.Sprintf("const (\nlanes = %d\nslotSums = %d\nquadBytes = %d\nlineBytes = %d\n)\n", floatLanes, slotSums, quadBytes, cacheLine)
}

func screenRoutines() []routine {
	const params = "slots []int32, count int, ahead int, codes []byte, lines int, x []int8"
	const doc = "fills in count slots from rows of that many lines of %s codes,\nand prefetches the rows of the slot that is ahead bytes on."
	peelSig := signature{"codes []int8, rest []float32, factor float32, middle float32", "float32"}
	return []routine{{
		name: "dotCodes4",
		doc:  fmt.Sprintf(doc, "4-bit") + " The queries are xApart bytes apart.",
		sig:  signature{params: params + ", xApart int, queries int"},
		body: func(m machine, k kernel) { dotCodes(m, k, 4, slotSums) },
	}, {
		name: "dotCodes2", doc: fmt.Sprintf(doc, "2-bit"), sig: signature{params: params},
		body: func(m machine, k kernel) { dotCodes(m, k, 2, 1) },
	}, {
		name: "dotCodes1", doc: fmt.Sprintf(doc, "1-bit"), sig: signature{params: params},
		body: func(m machine, k kernel) { dotCodes(m, k, 1, 1) },
	}, {
		name: "peel",
		doc: "sets each code to the integer from 0 to 2*middle that is nearest to rest*factor + middle.\n" +
			"It leaves rest*factor - (code - middle) in rest, and returns the sum of the squares of that.",
		sig:  peelSig,
		body: func(m machine, k kernel) { peel(m, k, peelSig) },
	}}
}

func dotCodes(m machine, k kernel, bits, maxQueries int) {
	slots, count, counter := arg(m, "slots"), arg(m, "count"), m.newGPR()
	pointers := newGPRs(m, 2*slotSums+1)
	d := codeDotter{m: m, bits: bits, mask: byteConstant(m, 1<<bits-1), packed: m.newVec(), codes: m.newVec(), temp: m.newVec()}
	sums := newVecs(m, slotSums)

	cases(m, counter, "queries", 1, maxQueries, func(queries int) {
		n := slotSums / queries
		rows, wanted, xs := pointers[:n], pointers[n:2*n], pointers[2*n:][:queries]
		m.loop(count, func() {
			m.loadArg(counter, "codes")
			m.loadArg(xs[0], "ahead")
			m.add(xs[0], slots)
			for r := range rows {
				bytewise(m).loadAddress(rows[r], slots.at(4*r*slotSums/n), counter)
				bytewise(m).loadAddress(wanted[r], xs[0].at(4*r*slotSums/n), counter)
			}
			if m.loadArg(xs[0], "x"); queries > 1 {
				m.loadArg(counter, "xApart")
				spread(m, xs, xs[0], counter)
			}
			zeroAll(m, sums)
			repeatArg(m, counter, "lines", func() {
				for _, w := range wanted {
					m.prefetch(w.at(0))
				}
				for at := 0; at < cacheLine; at += k.width {
					d.add(sums, rows, xs, at)
				}
				advance(m, cacheLine, pointers[:2*n]...)
				advance(m, (8/bits+1)*cacheLine, xs...)
			})
			m.sum4([slotSums]vreg(sums), d.temp)
			m.store4(slots.at(0), sums[0])
			m.addImm(slots, 4*slotSums)
		})
	})
}

// A codeDotter multiplies registers of codes with queries.
type codeDotter struct {
	m                         machine
	bits                      int
	mask, packed, codes, temp vreg
}

// add takes one register, at the given offset in the line, from each row.
func (d codeDotter) add(sums []vreg, rows, xs []gpr, at int) {
	m, fields := d.m, 8/d.bits
	narrow := newVecs(m, len(xs))
	held := slices.Clone(narrow)
	lines := make([][]source, len(xs)) // for each query, those of the fields and then the scales
	for q, x := range xs {
		for i := range fields + 1 {
			from := x.at(i*cacheLine + at)
			if lines[q] = append(lines[q], from); len(rows) > 1 && m.spareVecs() > 0 {
				v := m.newVec()
				m.load(v, from)
				lines[q][i], held = v, append(held, v)
			}
		}
	}
	for r, row := range rows {
		m.load(d.packed, row.at(at))
		for field := range fields {
			if field > 0 {
				m.shift(right8, d.packed, d.packed, d.bits)
			}
			m.op(and, d.codes, d.packed, d.mask)
			for q, sum := range narrow {
				if field == 0 {
					m.dot16(sum, d.codes, lines[q][field])
				} else {
					m.addDot16(sum, d.codes, d.temp, lines[q][field])
				}
			}
		}
		for q, sum := range narrow {
			bytewise(m).addDotWords(sums[r*len(xs)+q], sum, sum, lines[q][fields])
		}
	}
	m.release(held...)
}

func peel(m machine, k kernel, sig signature) {
	const rounder = 1.5 * (1 << 23) // a float32 of this size has no fraction
	factor, middle, toInteger := argVec(m, "factor"), argVec(m, "middle"), floatConstant(m, rounder)
	lowest, highest := constant(m, 0), m.newVec()
	squares, rest, code, temp := newLaneSet(m, k), m.newVec(), m.newVec(), m.newVec()
	m.op(addF32, highest, middle, middle)
	zeroAll(m, squares)
	walk(m, k, sig, func(at []mem, part int) {
		m.op(mulF32, rest, factor, at[1])
		m.op(addF32, code, rest, middle)
		m.op(maxF32, code, code, lowest)
		m.op(minF32, code, code, highest)
		m.op(addF32, code, code, toInteger)
		m.op(subF32, code, code, toInteger)
		m.op(subF32, temp, code, middle)
		m.op(subF32, rest, rest, temp)
		m.store(at[1], rest)
		m.storeRounded(at[0], code, temp)
		addProduct(m, squares[part], temp, rest, rest)
	})
	m.returnLane(squares.fold(m, addF32, temp))
}
