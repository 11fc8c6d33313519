package main

// The routines of internal/runtime/screen, which estimates a head's logits from a few bits of each weight.
//
// The coarse plane has a five-bit code for each weight, and is read for every row. It is cut
// into panels of 16 rows, one in each 32-bit lane of a cache line, so that nothing is ever
// summed across lanes. A group is 32 columns of a panel, in five lines:
//
//	bit      7 6 5 4 3 2 1 0
//	line 0   f f f a a a a a     a to h are eight steps of four columns each,
//	line 1   f f h b b b b b     one for each byte of a row's lane
//	line 2   g g g c c c c c
//	line 3   g g h d d d d d
//	line 4   h h h e e e e e
//
// A group is decoded once. Each query then multiplies every step with its own four
// int8s, takes off what codes at the middle would give, and adds the rest to its 16
// estimates, times the row's scale for the group and its own. The rows' scales have four
// bits. Those of a lap, eight groups, share a line that comes before them.
//
// A fine plane has one bit for each weight, and is read for a few chosen rows. Bit f of
// byte j of a row's line is column 64*f + j of that line's 512, so a query needs no reordering.

import (
	"fmt"
	"slices"
	"strings"
)

const (
	coarseSteps = 8 // in a group
	coarseLines = 5 // in a group
	lapGroups   = 8
	scaleBits   = 4

	// A query's share of a group is its int8s, their sum times the middle code, and what 1 is worth.
	queryMiddleAt   = 4 * coarseSteps
	queryWorthAt    = queryMiddleAt + 4
	queryGroupBytes = queryWorthAt + 4

	// coarseAheadBytes is how far ahead the coarse plane is requested. On Zen 5, 4 KiB costs a seventh of the speed.
	coarseAheadBytes = 16 << 10

	// fineRows is how many rows of a fine plane are totalled together.
	fineRows = 4
)

// A piece is some bits of a step's codes: a line's bytes, shifted right and masked.
type piece struct {
	line, shift int
	mask        uint32
}

const scaleMask = 1<<scaleBits - 1

var (
	coarsePieces = [coarseSteps][]piece{
		{{0, 0, 0x1f1f1f1f}},
		{{1, 0, 0x1f1f1f1f}},
		{{2, 0, 0x1f1f1f1f}},
		{{3, 0, 0x1f1f1f1f}},
		{{4, 0, 0x1f1f1f1f}},
		{{0, 5, 0x07070707}, {1, 3, 0x18181818}},
		{{2, 5, 0x07070707}, {3, 3, 0x18181818}},
		{{4, 5, 0x07070707}, {1, 2, 0x08080808}, {3, 1, 0x10101010}},
	}
	coarseMasks = []uint32{0x1f1f1f1f, 0x07070707, 0x18181818, 0x08080808, 0x10101010, scaleMask}
)

func screenConstants([]kernel) string {
	var b strings.Builder
	fmt.Fprintf(&b, "const (\npanelRows = %d\nlineBytes = %d\nquadBytes = %d\n", floatLanes, cacheLine, quadBytes)
	fmt.Fprintf(&b, "groupCols = %d\ngroupLines = %d\nlapGroups = %d\n", 4*coarseSteps, coarseLines, lapGroups)
	fmt.Fprintf(&b, "scaleBits = %d\nfineRows = %d\n)\n\n", scaleBits, fineRows)
	fmt.Fprintf(&b, "var coarseMasks = %#v\n", coarseMasks)
	return b.String()
}

func screenRoutines() []routine {
	peelSig := signature{"codes []int8, rest []float32, factor float32, middle float32", "float32"}
	return []routine{{
		name: "addPanel",
		doc: "adds a panel's products with each query to a line of sums. The queries are xApart\n" +
			"bytes apart. All laps but the first have lapGroups groups. masks is coarseMasks.",
		sig:       signature{params: "sums []float32, panel []byte, firstLap int, laps int, x []byte, xApart int, queries int, masks []uint32"},
		perKernel: true,
		asStruct:  true,
		body:      addPanel,
	}, {
		name: "dotFine",
		doc: "multiplies x with rows of that many lines of bits, fineRows at a time for count turns.\n" +
			"Each slot holds where a row starts, in quads, and then its product. The row of the\n" +
			"slot that is ahead bytes on is prefetched.",
		sig:  signature{params: "slots []int32, count int, ahead int, bits []byte, lines int, x []int8"},
		body: dotFine,
	}, {
		name: "peel",
		doc: "sets each code to the integer from 0 to 2*middle that is nearest to rest*factor + middle.\n" +
			"It leaves rest*factor - (code - middle) in rest, and returns the sum of the squares of that.",
		sig:  peelSig,
		body: func(m machine, k kernel) { peel(m, k, peelSig) },
	}}
}

// A panelReader holds the registers of addPanel. A line takes one or more registers, its parts.
type panelReader struct {
	m machine
	k kernel

	panel, x, masks      gpr
	query, sums, queries gpr // of the loop over the queries

	lapScales []vreg // for each part, those of the groups still to come
	codes     []vreg // for each step
	scale     vreg
	sum, temp vreg
	partial   []vreg // with dot32, further sums that shorten the wait for each product; without, an int16 sum
	widen     func(dst, src vreg)
	heldMasks map[uint32]vreg // as many as there are registers for
}

func addPanel(m machine, k kernel) {
	r := newPanelReader(m, k)
	laps := arg(m, "laps")
	groups := arg(m, "firstLap")
	m.loop(laps, func() {
		for part, scales := range r.lapScales {
			m.load(scales, r.panel.at(part*k.width))
		}
		r.pass(1)
		m.loop(groups, func() {
			for part := range r.lapScales {
				r.decode(part)
				r.addToQueries(part)
			}
			r.pass(coarseLines)
			m.addImm(r.x, queryGroupBytes)
		})
		m.set(groups, lapGroups)
	})
}

func newPanelReader(m machine, k kernel) *panelReader {
	r := &panelReader{
		m:         m,
		k:         k,
		panel:     arg(m, "panel"),
		x:         arg(m, "x"),
		masks:     arg(m, "masks"),
		query:     m.newGPR(),
		sums:      m.newGPR(),
		queries:   m.newGPR(),
		lapScales: newVecs(m, cacheLine/k.width),
		codes:     newVecs(m, coarseSteps),
		scale:     m.newVec(),
		sum:       m.newVec(),
		temp:      m.newVec(),
		heldMasks: map[uint32]vreg{},
	}
	if k.dot32 {
		r.partial = newVecs(m, 1)
	} else {
		r.partial = newVecs(m, k.orderedRegs)
		r.widen = m.pairSummer()
	}
	for _, mask := range coarseMasks[:min(len(coarseMasks), m.spareVecs())] {
		r.heldMasks[mask] = constant(m, mask)
	}
	return r
}

// pass moves on by some lines, and requests as many further on.
func (r *panelReader) pass(lines int) {
	for line := range lines {
		r.m.prefetchCold(r.panel.at(coarseAheadBytes + line*cacheLine))
	}
	r.m.addImm(r.panel, lines*cacheLine)
}

// mask returns a register that is filled with the bits. It may be sum.
func (r *panelReader) mask(bits uint32) vreg {
	if held, ok := r.heldMasks[bits]; ok {
		return held
	}
	r.m.fillFrom(r.sum, r.masks.at(4*slices.Index(coarseMasks, bits)))
	return r.sum
}

// decode sets codes and scale for one part of the group.
func (r *panelReader) decode(part int) {
	m := r.m
	isolate := func(dst vreg, p piece) {
		m.load(dst, r.panel.at(p.line*cacheLine+part*r.k.width))
		if p.shift > 0 {
			m.shift(right8, dst, dst, p.shift)
		}
		m.op(and, dst, dst, r.mask(p.mask))
	}
	for step, pieces := range coarsePieces {
		isolate(r.codes[step], pieces[0])
		for _, p := range pieces[1:] {
			isolate(r.temp, p)
			m.op(add8, r.codes[step], r.codes[step], r.temp)
		}
	}
	m.op(and, r.scale, r.lapScales[part], r.mask(scaleMask))
	m.intToFloat(r.scale, r.scale)
	m.shift(rightSigned32, r.lapScales[part], r.lapScales[part], scaleBits)
}

// addToQueries adds what decode left to that part of each query's sums.
func (r *panelReader) addToQueries(part int) {
	m := r.m
	m.move(r.query, r.x)
	m.loadArg(r.sums, "sums")
	repeatArg(m, r.queries, "queries", func() {
		if r.k.dot32 {
			r.dotWide()
		} else {
			r.dotNarrow()
		}
		m.intToFloat(r.sum, r.sum)
		m.fillFrom(r.temp, r.query.at(queryMiddleAt))
		m.op(subF32, r.sum, r.sum, r.temp)
		m.fillFrom(r.temp, r.query.at(queryWorthAt))
		m.op(mulF32, r.temp, r.temp, r.scale)
		m.op(mulF32, r.sum, r.sum, r.temp)
		m.op(addF32, r.sum, r.sum, r.sums.at(part*r.k.width))
		m.store(r.sums.at(part*r.k.width), r.sum)
		m.addImm(r.sums, cacheLine)
		m.addFromArg(r.query, "xApart")
	})
}

// dotWide sets sum to the product of the codes with the query's int8s.
func (r *panelReader) dotWide() {
	m := r.m
	sums := append([]vreg{r.sum}, r.partial...)
	zeroAll(m, sums)
	for step, codes := range r.codes {
		m.fillFrom(r.temp, r.query.at(4*step))
		m.dot32(sums[step%len(sums)], codes, r.temp)
	}
	for _, partial := range r.partial {
		m.op(add32, r.sum, r.sum, partial)
	}
}

// dotNarrow is dotWide without dot32.
func (r *panelReader) dotNarrow() {
	const narrowSteps = 4 // each adds at most 2*31*127 to an int16
	m := r.m
	m.zero(r.sum)
	for step, codes := range r.codes {
		m.fillFrom(r.temp, r.query.at(4*step))
		m.orderedDot16(r.partial, step%narrowSteps == 0, codes, r.temp, r.temp)
		if (step+1)%narrowSteps == 0 {
			m.mergeOrdered(r.partial)
			r.widen(r.temp, r.partial[0])
			m.op(add32, r.sum, r.sum, r.temp)
		}
	}
}

// dotFine reads one row after another, which draws more from memory than reading them side by side.
func dotFine(m machine, k kernel) {
	slots := arg(m, "slots")
	count := arg(m, "count")
	bits := arg(m, "bits")
	row, wanted, x, lines := m.newGPR(), m.newGPR(), m.newGPR(), m.newGPR()
	lowBit := byteConstant(m, 1)
	widen := m.pairSummer()
	packed, codes, narrow := m.newVec(), m.newVec(), m.newVec()
	sums := newVecs(m, fineRows)

	addRegister := func(sum vreg, at int) {
		m.load(packed, row.at(at))
		m.op(and, codes, packed, lowBit)
		m.dot16(narrow, codes, x.at(at))
		for bit := 1; bit < 8; bit++ {
			m.shift(right8, codes, packed, bit)
			m.op(and, codes, codes, lowBit)
			m.addDot16(narrow, codes, codes, x.at(bit*cacheLine+at))
		}
		widen(narrow, narrow)
		m.op(add32, sum, sum, narrow)
	}

	m.loop(count, func() {
		for i, sum := range sums {
			m.loadArg(wanted, "ahead")
			m.add(wanted, slots)
			bytewise(m).loadAddress(wanted, wanted.at(4*i), bits)
			bytewise(m).loadAddress(row, slots.at(4*i), bits)
			m.loadArg(x, "x")
			m.zero(sum)
			repeatArg(m, lines, "lines", func() {
				m.prefetchCold(wanted.at(0))
				for at := 0; at < cacheLine; at += k.width {
					addRegister(sum, at)
				}
				advance(m, cacheLine, row, wanted)
				m.addImm(x, 8*cacheLine)
			})
		}
		m.sum4([fineRows]vreg(sums), codes)
		m.store4(slots.at(0), sums[0])
		m.addImm(slots, 4*fineRows)
	})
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
