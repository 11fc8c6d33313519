package main

// The routines of internal/kernel/fnv, whose comment has the method.
//
// A block is hashSegments segments of hashSteps bytes, and each byte lane of a register
// follows one segment. So everything here works on sheets, which are [step][segment].

import "fmt"

const (
	hashSegments = 128
	hashSteps    = 64
	hashLimbs    = 4
	sheetBytes   = hashSegments * hashSteps

	// The three sheets lie one after another.
	lowSheet, highSheet, carrySheet = 0, sheetBytes, 2 * sheetBytes
)

func fnvConstants([]kernel) string {
	return fmt.Sprintf("const (\nsegments = %d\nsteps = %d\nlimbs = %d\n)\n", hashSegments, hashSteps, hashLimbs)
}

func fnvRoutines() []routine {
	try := signature{params: "ends []byte, starts []byte, sheets []byte, tables []byte, wanted []byte"}
	settle := signature{params: "starts []byte, sheets []byte, tables []byte"}
	return []routine{{
		name: "splitNibbles",
		doc:  "transposes a block into the low and the high sheet.",
		sig:  signature{params: "sheets []byte, block []byte"},
		body: splitNibbles,
	}, {
		name: "tryLow",
		doc:  "takes each segment's low nibble from its start to its end, and prefetches an eighth of a block.",
		sig:  try,
		body: func(m machine, k kernel) { tryNibble(m, k, lowSheet) },
	}, {
		name: "tryHigh",
		doc:  "is tryLow for the high nibble, once the low one is settled.",
		sig:  try,
		body: func(m machine, k kernel) { tryNibble(m, k, highSheet) },
	}, {
		name: "settleLow",
		doc:  "replaces the low sheet with what each XOR adds to that nibble, and fills in the carries.",
		sig:  settle,
		body: func(m machine, k kernel) { settleNibble(m, k, lowSheet) },
	}, {
		name: "settleHigh",
		doc:  "replaces the high sheet with what each XOR adds to that nibble.",
		sig:  settle,
		body: func(m machine, k kernel) { settleNibble(m, k, highSheet) },
	}, {
		name: "weighSheets",
		doc: "multiplies what each XOR adds with powers, which is [step][limb][segment mod 8]. sums is\n" +
			"[segment/8 mod 2][limb][segment/16][4], where the last four are still to be added.",
		sig:  signature{params: "sums []int32, sheets []byte, powers []int16"},
		body: weighSheets,
	}}
}

// splitNibbles transposes squares of 16x16 bytes, one in each quad. A round of zips rotates
// a byte's 8-bit index by one place, so it takes four. After the first, the
// square is two halves that never meet, and one waits in the sheet to spare registers.
func splitNibbles(m machine, k kernel) {
	const half = quadBytes / 2
	sheet, block, columns, squares := arg(m, "sheets"), arg(m, "block"), m.newGPR(), m.newGPR()
	mask, temp := byteConstant(m, 0x0f), m.newVec()
	finish := func(rows []vreg, firstStep int) {
		for range 3 {
			var zipped []vreg
			for i := range half / 2 {
				low, high := m.newVec(), rows[i]
				m.op(zipLow8, low, rows[i], rows[i+half/2])
				m.op(zipHigh8, high, rows[i], rows[i+half/2])
				m.release(rows[i+half/2])
				zipped = append(zipped, low, high)
			}
			rows = zipped
		}
		for i, v := range rows {
			at := (firstStep + i) * hashSegments
			m.shift(right8, temp, v, 4)
			m.op(and, v, v, mask)
			m.op(and, temp, temp, mask)
			m.store(sheet.at(lowSheet+at), v)
			m.store(sheet.at(highSheet+at), temp)
		}
		m.release(rows...)
	}
	m.set(columns, hashSegments/k.width)
	m.loop(columns, func() {
		m.set(squares, hashSteps/quadBytes)
		m.loop(squares, func() {
			rows, other := newVecs(m, half), m.newVec()
			for i, v := range rows {
				bytewise(m).loadQuads(v, block.at(i*hashSteps), quadBytes*hashSteps)
				bytewise(m).loadQuads(other, block.at((half+i)*hashSteps), quadBytes*hashSteps)
				m.op(zipHigh8, temp, v, other)
				m.op(zipLow8, v, v, other)
				m.store(sheet.at((half+i)*hashSegments), temp)
			}
			m.release(other)
			finish(rows, 0)
			rows = newVecs(m, half)
			for i, v := range rows {
				m.load(v, sheet.at((half+i)*hashSegments))
			}
			finish(rows, half)
			m.addImm(block, quadBytes)
			m.addImm(sheet, quadBytes*hashSegments)
		})
		m.addImm(block, (k.width-1)*hashSteps)
		m.addImm(sheet, k.width-sheetBytes)
	})
}

// A nibbleChain holds one nibble of the hash for every segment. A step is an XOR
// with the sheet and a multiplication, and the high nibble also takes the low one's carry.
type nibbleChain struct {
	m            machine
	width, sheet int
	tables, row  gpr
	multiply     func(dst, index vreg)
	nibbles      []vreg
}

func newNibbleChain(m machine, k kernel, sheet int) nibbleChain {
	c := nibbleChain{m: m, width: k.width, sheet: sheet, tables: arg(m, "tables"), row: arg(m, "sheets")}
	c.multiply, c.nibbles = bytewise(m).nibbleTable(c.tables.at(0)), newVecs(m, hashSegments/k.width)
	starts := arg(m, "starts")
	for i, v := range c.nibbles {
		m.load(v, starts.at(i*k.width))
	}
	return c
}

// run takes all of the steps, in rounds of the given number. xor is to do the XOR for
// the register v, at the given offset from row, and next is called once in each round.
func (c nibbleChain) run(round int, xor func(v vreg, at int), next func()) {
	m, counter := c.m, c.m.newGPR()
	m.set(counter, hashSteps/round)
	m.loop(counter, func() {
		for step := range round {
			for i, v := range c.nibbles {
				xor(v, step*hashSegments+i*c.width)
			}
			for _, v := range c.nibbles {
				c.multiply(v, v)
			}
			for i, v := range c.nibbles {
				if c.sheet == highSheet {
					m.op(add8, v, v, c.row.at(carrySheet+step*hashSegments+i*c.width))
				}
			}
		}
		next()
		m.addImm(c.row, round*hashSegments)
	})
}

func tryNibble(m machine, k kernel, sheet int) {
	const tries = 8 // one for each bit
	c, wanted, ends := newNibbleChain(m, k, sheet), arg(m, "wanted"), arg(m, "ends")
	c.run(tries*cacheLine/hashSegments,
		func(v vreg, at int) { bytewise(m).xorBytes(v, v, c.row.at(sheet+at)) },
		func() {
			m.prefetch(wanted.at(0))
			m.addImm(wanted, cacheLine)
		})
	for i, v := range c.nibbles {
		m.store(ends.at(i*k.width), v)
	}
}

func settleNibble(m machine, k kernel, sheet int) {
	c := newNibbleChain(m, k, sheet)
	carry := bytewise(m).nibbleTable(c.tables.at(quadBytes))
	mask, before := byteConstant(m, 0x0f), m.newVec()
	c.run(2, func(v vreg, at int) {
		m.op(and, before, v, mask)
		bytewise(m).xorBytes(v, before, c.row.at(sheet+at))
		bytewise(m).subBytes(before, v, before)
		m.store(c.row.at(sheet+at), before)
		if sheet == lowSheet {
			carry(before, v)
			m.store(c.row.at(carrySheet+at), before)
		}
	}, func() {})
}

// weighSheets cannot overflow: a lane takes 2*hashSteps products of at most 255 * 2^15.
func weighSheets(m machine, k kernel) {
	out, row := arg(m, "sums"), arg(m, "sheets")
	powers, columns, counter := m.newGPR(), m.newGPR(), m.newGPR()
	join, sums, added := bytewise(m).nibbleJoiner(), newGrid(m, 2, hashLimbs), [2]vreg(newVecs(m, 2))
	low, high, power, temp := m.newVec(), m.newVec(), m.newVec(), m.newVec()
	m.set(columns, hashSegments/k.width)
	m.loop(columns, func() {
		zeroAll(m, sums...)
		m.loadArg(powers, "powers")
		m.set(counter, hashSteps)
		m.loop(counter, func() {
			m.load(low, row.at(lowSheet))
			m.load(high, row.at(highSheet))
			join(added, low, high)
			for limb := range hashLimbs {
				bytewise(m).fillQuads(power, powers.at(limb*quadBytes))
				for half, v := range added {
					bytewise(m).addDotWords(sums[half][limb], v, temp, power)
				}
			}
			m.addImm(powers, hashLimbs*quadBytes)
			m.addImm(row, hashSegments)
		})
		for half := range sums {
			for limb, sum := range sums[half] {
				m.store(out.at((half*hashLimbs+limb)*hashSegments), sum)
			}
		}
		m.addImm(out, k.width)
		m.addImm(row, k.width-sheetBytes)
	})
}
