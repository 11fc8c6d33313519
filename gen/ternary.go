package main

// The product of a ternary matrix with one vector.
//
// The weights are read as they are stored; only x is reordered. The unit of
// work is a group: two vector registers of beats, so 8 columns for each byte of
// register width.
//
//  1. Zipping the two registers' quadwords gives one of pos words, P, and one of
//     neg words, N.
//  2. A bit of P plus the same bit of ^N is the weight plus one: a code of 0, 1
//     or 2. Taking every other bit leaves room for the sum. The even bits are
//     added; the odd bits are averaged, which adds them and shifts the result
//     down without losing the top carry. Each byte now holds four codes.
//  3. Each code is masked out and multiplied with the activations of its
//     columns, which reorder has put side by side. A code that is left in place is
//     multiplied by a power of four, so it goes to a sum of its own that is
//     shifted back at the end.
//  4. Every code was one too large, so the sum of x is subtracted. Nothing
//     negates an int8, which keeps -128 exact.
//
// No routine has a tail. x is padded with zeros to whole groups, so whatever
// follows a row in memory is multiplied by zero; the caller makes sure that it
// can be read. docs/kernels.md derives the bounds on the sums.

import "slices"

const (
	// streams is how many rows are read side by side. They come from distant parts
	// of the matrix, because one core draws more from memory that way.
	streams = 4

	// prefetchBytes is how far ahead each stream is requested. On Zen 5, half or
	// twice as much costs a tenth of the speed from memory.
	prefetchBytes = 2048

	cacheLine = 64
)

func (i isa) groupBytes() int { return 2 * i.width }
func (i isa) groupCols() int  { return 8 * i.width }

func ternaryRoutines() []routine { return slices.Concat(directRoutines(), batchRoutines()) }

func directRoutines() []routine {
	return []routine{{
		name:  "reorderGroups",
		doc:   "copies whole groups of x to dst in the order that the kernel multiplies\nthem, and returns their sum.",
		sig:   signature{"dst []int8, x []int8, groups int", "int32"},
		width: 16,
		body:  reorderGroups,
	}, {
		name: "dotRows",
		doc: "multiplies the first groups of rows with the reordered x. For each r below\n" +
			"rows and each stream s, it takes the row at byte r*stride + s*wApart of w, and adds\n" +
			"its product less xSum to the element at byte 4*r + s*yApart of y.",
		sig:       signature{params: "y []int32, yApart int, w []byte, wApart int, stride int, rows int, x []int8, groups int, xSum int32"},
		perKernel: true,
		body:      dotRows,
	}}
}

// reorderGroups makes vector k of a group hold the activations that meet bit k of each
// byte of P. With L 128-bit lanes to a register, lane l of P holds beats l and
// l+L, so its sixteen bytes cover 128 activations, eight apiece. Transposing
// that 16x8 block rotates a 7-bit index by four places, and one round of zips
// rotates it by one.
func reorderGroups(m machine, k kernel) {
	const beatCols = 64
	dst, x, groups, lanesLeft := arg(m, "dst"), arg(m, "x"), arg(m, "groups"), m.newGPR()
	lanes := k.width / 16
	sumPairs, ones := m.pairSummer(), byteConstant(m, 1)
	total, pairs, temp := m.newVec(), m.newVec(), m.newVec()
	m.zero(total)

	transpose := func() {
		block := newVecs(m, 8)
		m.zero(pairs)
		for i, v := range block {
			m.load(v, x.at(i/4*lanes*beatCols+i%4*16))
			m.addDot16(pairs, ones, temp, v)
		}
		sumPairs(pairs, pairs)
		m.op(add32, total, total, pairs)
		for range 4 {
			var zipped []vreg
			for i := range 4 {
				low, high := m.newVec(), block[i]
				m.op(zipLow8, low, block[i], block[i+4])
				m.op(zipHigh8, high, block[i], block[i+4])
				m.release(block[i+4])
				zipped = append(zipped, low, high)
			}
			block = zipped
		}
		for bit, v := range block {
			m.store(dst.at(bit*k.width), v)
		}
	}
	m.loop(groups, func() {
		m.set(lanesLeft, lanes)
		m.loop(lanesLeft, func() {
			transpose()
			m.addImm(x, beatCols)
			m.addImm(dst, 16)
		})
		m.addImm(x, k.groupCols()-lanes*beatCols)
		m.addImm(dst, k.groupCols()-lanes*16)
	})
	foldLanes(m, add32, total, temp, 16)
	m.returnLane(total)
}

// foldLanes combines the 32-bit lanes of v into its first: upper half onto lower half, again and again.
func foldLanes(m machine, op binaryOp, v, temp vreg, width int) {
	for n := width / 2; n >= 4; n /= 2 {
		m.moveDown(temp, v, n)
		m.op(op, v, v, temp)
	}
}

// A decoder turns a group of beats into codes: steps 1 to 3, short of multiplying.
type decoder struct {
	m      machine
	width  int
	fields [4]field
	masks  map[byte]vreg
	codes  [2]vreg // of the even bits and of the odd bits
	temps  [2]vreg
}

func newDecoder(m machine, k kernel, fields [4]field) *decoder {
	d := &decoder{m: m, width: k.width, fields: fields, masks: map[byte]vreg{}}
	for _, mask := range []byte{0x55, 0xaa, fields[0].mask, fields[1].mask, fields[2].mask, fields[3].mask} {
		if _, have := d.masks[mask]; !have && mask != 0 {
			d.masks[mask] = byteConstant(m, mask)
		}
	}
	d.codes, d.temps = [2]vreg(newVecs(m, 2)), [2]vreg(newVecs(m, 2))
	return d
}

// decode calls use for each bit of the group's bytes with that bit's codes, times
// 1<<scale. use may destroy them.
func (d *decoder) decode(group gpr, use func(bit int, codes vreg, scale int)) {
	m, even, odd, neg, temp := d.m, d.codes[0], d.codes[1], d.temps[0], d.temps[1]
	pos := odd
	m.load(even, group.at(0))
	m.load(temp, group.at(d.width))
	m.op(zipLow64, pos, even, temp)
	m.op(zipHigh64, neg, even, temp)

	m.op(and, even, pos, d.masks[0x55])
	m.op(andNot, temp, neg, d.masks[0x55])
	m.op(and, odd, pos, d.masks[0xaa])
	m.op(andNot, neg, neg, d.masks[0xaa])
	m.op(add8, even, even, temp)
	m.op(average8, odd, odd, neg)

	// Even and odd go in step, which spares an in-order core a stall after each instruction.
	for i, f := range d.fields {
		isolated := d.codes
		if f.shift != 0 {
			m.shift(right8, even, even, f.shift)
			m.shift(right8, odd, odd, f.shift)
		}
		if f.mask != 0 {
			isolated = d.temps
			m.op(and, isolated[0], even, d.masks[f.mask])
			m.op(and, isolated[1], odd, d.masks[f.mask])
		}
		use(2*i, isolated[0], f.scale)
		use(2*i+1, isolated[1], f.scale)
	}
}

// scales lists the scales that the kernel's fields have, 0 first.
func (k kernel) scales() (scales []int) {
	for _, f := range k.fields {
		scales = append(scales, f.scale)
	}
	slices.Sort(scales)
	return slices.Compact(scales)
}

// unscale shifts each of the sums back by its scale and adds them all into the first.
func unscale(m machine, shift shiftOp, add binaryOp, sums []vreg, scales []int) {
	for i := 1; i < len(sums); i++ {
		m.shift(shift, sums[i], sums[i], scales[i])
		m.op(add, sums[0], sums[0], sums[i])
	}
}

// A groupAdder adds the products of one group to a row's int32 sums.
type groupAdder func(sums []vreg, group gpr, x [8]source)

// adder32 keeps one sum per scale for the whole row.
func adder32(m machine, d *decoder, scales []int) groupAdder {
	return func(sums []vreg, group gpr, x [8]source) {
		d.decode(group, func(bit int, codes vreg, scale int) {
			m.dot32(sums[slices.Index(scales, scale)], codes, x[bit])
		})
	}
}

// adder16 keeps an int16 sum per scale for one group only, which cannot overflow,
// and widens them into the row's single sum.
func adder16(m machine, d *decoder, scales []int) groupAdder {
	sumPairs := m.pairSummer()
	narrow := newVecs(m, len(scales))
	return func(sums []vreg, group gpr, x [8]source) {
		started := map[int]bool{}
		d.decode(group, func(bit int, codes vreg, scale int) {
			if sum := narrow[slices.Index(scales, scale)]; started[scale] {
				m.addDot16(sum, codes, codes, x[bit])
			} else {
				m.dot16(sum, codes, x[bit])
			}
			started[scale] = true
		})
		unscale(m, rightSigned16, add16, narrow, scales)
		sumPairs(narrow[0], narrow[0])
		m.op(add32, sums[0], sums[0], narrow[0])
	}
}

func dotRows(m machine, k kernel) {
	y, w, rows := arg(m, "y"), arg(m, "w"), arg(m, "rows")
	x, groups, step := m.newGPR(), m.newGPR(), m.newGPR()
	pointers := newGPRs(m, streams) // into w along a row, then into y

	d, scales := newDecoder(m, k, k.fields), k.scales()
	newAdder, sumsPerRow := adder16, 1
	if k.dot32 {
		newAdder, sumsPerRow = adder32, len(scales)
	}
	addGroup := newAdder(m, d, scales)
	var sums [streams][]vreg
	for s := range sums {
		sums[s] = newVecs(m, sumsPerRow)
	}
	heldX := newVecs(m, min(8, m.spareVecs())) // the rest of x is read again for each stream

	m.loop(rows, func() {
		m.loadArg(step, "wApart")
		spread(m, pointers, w, step)
		m.loadArg(x, "x")
		zeroAll(m, sums[:]...)
		repeatArg(m, groups, "groups", func() {
			var xs [8]source
			for bit := range xs {
				if xs[bit] = x.at(bit * k.width); bit < len(heldX) {
					m.load(heldX[bit], x.at(bit*k.width))
					xs[bit] = heldX[bit]
				}
			}
			for s, group := range pointers {
				m.comment("Stream %d.", s)
				for line := 0; line < k.groupBytes(); line += cacheLine {
					m.prefetch(group.at(prefetchBytes + line))
				}
				addGroup(sums[s], group, xs)
			}
			advance(m, k.groupBytes(), pointers...)
			m.addImm(x, k.groupCols())
		})

		m.comment("Total the four rows and add them to y.")
		var totals [streams]vreg
		for s := range sums {
			unscale(m, rightSigned32, add32, sums[s], scales)
			totals[s] = sums[s][0]
		}
		m.sum4(totals, d.temps[0])
		m.fillFromArg(d.temps[0], "xSum")
		m.op(sub32, totals[0], totals[0], d.temps[0])
		m.loadArg(step, "yApart")
		spread(m, pointers, y, step)
		for s, out := range pointers {
			m.addLaneTo(out.at(0), totals[0], s)
		}
		m.addImm(y, 4)
		m.loadArg(step, "stride")
		m.add(w, step)
	})
}
