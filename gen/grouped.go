package main

// Products with scale groups. internal/kernel/ternary/grouped_generic.go defines their bits.
//
// Each 32-bit lane of P covers one block of 32 columns, so a chunk's steps leave
// each block's exact sum in a lane of its own. That is converted, multiplied by the
// block's two scales, and added to one of the row's 16 float lanes, which wait in
// memory. With Q quads to a register, quad q holds the blocks of beats q and q+Q:
//
//	NEON      0 1 2 3
//	AVX2      0 1 4 5 | 2 3 6 7
//	AVX-512   0 1 8 9 | 2 3 10 11 | 4 5 12 13 | 6 7 14 15
//
// A prepared chunk of x is ten registers: the eight steps, minus each block's sum,
// and each block's scale. The weights' scales are read where they are stored. A
// guide, which all rows share, has an entry for each chunk:
//
//	pattern   a register that picks each block's scale from a window, widened to float32
//	uint32    the window's offset in the row's scales
//	uint32    the offset of the chunk's register in the float lanes

import "slices"

const (
	lanesBytes = 4 * floatLanes // the size of a set of float lanes

	scalesAhead = 512 // how many bytes ahead the weights' scales are requested
)

func (i isa) inputSumsAt() int     { return stepsPerChunk * i.width }
func (i isa) inputScalesAt() int   { return (stepsPerChunk + 1) * i.width }
func (i isa) preparedBytes() int   { return (stepsPerChunk + 2) * i.width }
func (i isa) guideEntryBytes() int { return 2 * i.width }

// groupedVectors is the most vectors in a pass with scale groups.
func (k kernel) groupedVectors() int {
	if !k.dot32 {
		return 8 / k.orderedRegs
	}
	return 8
}

func groupedRoutines() []routine {
	const shared = "w []byte, stride int, rows int, scales []byte, scalesStride int, guide []int8, x []int8, chunks int, " +
		"lanes []int8, lanesStep int, begin int, end int, y []float32, "
	return []routine{{
		name: "prepareChunks",
		doc:  "quantizes and reorders whole chunks of x into dst, dstStep bytes apart.\nIt works in 128 bytes of scratch.",
		sig:  signature{params: "dst []int8, dstStep int, x []float32, chunks int, scratch []int8"},
		body: prepareChunks,
	}, {
		name: "dotGroupedRows",
		doc: "is dotRows with scale groups. It adds the products to each row's float lanes,\n" +
			"which it first clears if begin is not 0, and whose total it stores in y if end is not 0.\n" +
			"The lanes of the streams are adjacent, and move on by lanesStep bytes for the next row.",
		sig:       signature{params: shared + "yApart int, wApart int, scalesApart int, xStep int"},
		perKernel: true,
		asStruct:  true,
		body:      dotGroupedRows,
	}, {
		name: "dotGroupedPass",
		doc: "is dotPass with scale groups. It uses the float lanes as dotGroupedRows does,\n" +
			"and has a set for each of passRows rows and each vector.",
		sig:       signature{params: shared + "yStride int, vectors int, ahead int"},
		perKernel: true,
		asStruct:  true,
		body:      dotGroupedPass,
	}}
}

// foldFour combines the lanes of each of up to four registers with op, and leaves
// the results in the first lanes of v[0]. For blocks in the order above, it always
// joins the upper half of them to the lower.
func foldFour(m machine, k kernel, op binaryOp, v []vreg) {
	temp := m.newVec()
	defer m.release(temp)
	merge := func(first, second binaryOp, a, b vreg) {
		m.op(second, temp, a, b)
		m.op(first, a, a, b)
		m.op(op, a, a, temp)
	}
	var pairs []vreg
	for two := range slices.Chunk(v, 2) {
		merge(zipLow64, zipHigh64, two[0], two[len(two)-1])
		for n := k.width / 2; n >= 16; n /= 2 {
			m.moveDown(temp, two[0], n)
			m.op(op, two[0], two[0], temp)
		}
		pairs = append(pairs, two[0])
	}
	merge(evens32, odds32, pairs[0], pairs[len(pairs)-1])
}

// A groupedDot is what the two routines that multiply have in common. Each takes
// a few rows at a time, and has a set of float lanes for each row and vector.
type groupedDot struct {
	m       machine
	k       kernel
	widen   func(dst, src vreg)
	decoder *decoder

	y, w, scales, lanes gpr // at the first of the rows
	x, guide, count     gpr
	window, chunkLanes  gpr // for the chunk
}

func newGroupedDot(m machine, k kernel, fields [4]field) *groupedDot {
	return &groupedDot{
		m: m, k: k, widen: widenerOf(m, k), decoder: newDecoder(m, k.isa, fields),
		y: arg(m, "y"), w: arg(m, "w"), scales: arg(m, "scales"), lanes: arg(m, "lanes"),
		x: m.newGPR(), guide: m.newGPR(), count: m.newGPR(), window: m.newGPR(), chunkLanes: m.newGPR(),
	}
}

func (g *groupedDot) ifArg(name string, body func()) {
	g.m.loadArg(g.count, name)
	g.m.ifElse(g.count, body, func() {})
}

// alongRows clears the given number of sets of lanes if need be, and runs body for
// each chunk. body gets the chunk's pattern, and must move x on.
func (g *groupedDot) alongRows(sets int, body func(pattern source)) {
	m, k := g.m, g.k
	g.ifArg("begin", func() {
		zero := m.newVec()
		defer m.release(zero)
		m.zero(zero)
		for offset := 0; offset < sets*lanesBytes; offset += k.width {
			m.store(g.lanes.at(offset), zero)
		}
	})
	m.loadArg(g.x, "x")
	m.loadArg(g.guide, "guide")
	repeatArg(m, g.count, "chunks", func() {
		m.load32(g.window, g.guide.at(k.width))
		m.add(g.window, g.scales)
		m.load32(g.chunkLanes, g.guide.at(k.width+4))
		m.add(g.chunkLanes, g.lanes)
		var pattern source = g.guide.at(0)
		if k.registers > 16 {
			held := m.newVec()
			defer m.release(held)
			m.copyVec(held, pattern)
			pattern = held
		}
		body(pattern)
		m.addImm(g.guide, k.guideEntryBytes())
	})
}

// blockSums returns the sum of each block in a chunk, for each row and then each vector.
// Without dot32 they are int16 pairs, which still include the sum of x.
func (g *groupedDot) blockSums(packed packedCodes, vectors int) (sums []vreg) {
	m, k, d := g.m, g.k, g.decoder
	input := func(v, step int) source { return g.input(v, step*k.width) }
	if !k.dot32 {
		return d.narrowSums(packed, vectors, input)
	}
	parts := newGrid(m, len(packed[0])*vectors, len(d.places))
	for i, part := range parts {
		m.load(part[0], g.input(i%vectors, k.inputSumsAt()))
		zeroAll(m, part[1:])
	}
	d.eachTerm(packed, vectors, input, func(t term) { m.dot32(parts[t.row*vectors+t.vector][t.place], t.codes, t.x) })
	for _, part := range parts {
		d.addPlaces(rightSigned32, add32, part)
		m.release(part[1:]...)
		sums = append(sums, part[0])
	}
	return sums
}

func (g *groupedDot) input(vector, offset int) mem {
	return g.x.at(vector*g.k.preparedBytes() + offset)
}

// addToLanes scales what blockSums returned, adds it to the sets of lanes from firstSet
// on, and releases it. apart names the distance from one row's scales to the next one's.
func (g *groupedDot) addToLanes(sums []vreg, vectors, firstSet int, pattern source, apart string) {
	m, k := g.m, g.k
	rowScales := newVecs(m, len(sums)/vectors)
	for row, scales := range rowScales {
		if firstSet+row > 0 {
			m.addFromArg(g.window, apart)
		}
		m.prefetch(g.window.at(scalesAhead))
		m.pick(scales, g.window.at(0), pattern)
	}
	temps := newVecs(m, min(len(sums), 4, m.spareVecs()))
	defer m.release(slices.Concat(sums, rowScales, temps)...)

	// Each stage is done for a few sums together, so that none waits for its last result.
	for first := 0; first < len(sums); first += len(temps) {
		some := sums[first:min(len(sums), first+len(temps))]
		var inputSums, inputScales, lanes []mem
		var weightScales []vreg
		for i := first; i < first+len(some); i++ {
			inputSums = append(inputSums, g.input(i%vectors, k.inputSumsAt()))
			inputScales = append(inputScales, g.input(i%vectors, k.inputScalesAt()))
			lanes = append(lanes, g.chunkLanes.at((firstSet+i)*lanesBytes))
			weightScales = append(weightScales, rowScales[i/vectors])
		}
		if !k.dot32 {
			for _, sum := range some {
				g.widen(sum, sum)
			}
			opEach(m, add32, some, some, operands(m, k, inputSums, temps))
		}
		for _, sum := range some {
			m.intToFloat(sum, sum)
		}
		opEach(m, mulF32, temps, weightScales, operands(m, k, inputScales, temps))
		opEach(m, mulF32, some, some, temps)
		opEach(m, addF32, some, some, operands(m, k, lanes, temps))
		for i, sum := range some {
			m.store(lanes[i], sum)
		}
	}
}

// storeTotals folds n sets of lanes from firstSet on, and stores the totals at out
// and at steps of the named argument from there.
func (g *groupedDot) storeTotals(firstSet, n int, out gpr, apart string) {
	m, k := g.m, g.k
	for first := 0; first < n; first += 4 {
		var sets []vreg
		for set := firstSet + first; set < firstSet+min(n, first+4); set++ {
			half := newVecs(m, max(1, lanesBytes/k.width/2))
			for i, v := range half {
				if m.load(v, g.lanes.at(set*lanesBytes+i*k.width)); k.width < lanesBytes {
					m.op(addF32, v, v, g.lanes.at(set*lanesBytes+lanesBytes/2+i*k.width))
				}
			}
			for _, v := range half[1:] { // of which there is at most one
				m.op(addF32, half[0], half[0], v)
				m.release(v)
			}
			sets = append(sets, half[0])
		}
		foldFour(m, k, addF32, sets)
		for i := range sets {
			if first+i > 0 {
				m.addFromArg(out, apart)
			}
			if i > 0 {
				m.moveDown(sets[0], sets[0], 4)
			}
			m.storeLane(out.at(0), sets[0])
		}
		m.release(sets...)
	}
}

func dotGroupedRows(m machine, k kernel) {
	g, rows, row := newGroupedDot(m, k, k.fewPlaces()), arg(m, "rows"), m.newGPR()
	pointers := newGPRs(m, k.streamsInStep())
	m.loop(rows, func() {
		m.move(row, g.w)
		g.alongRows(streams, func(pattern source) {
			// The scaling of each run of streams waits, like its splitting, for other work to overlap.
			var waiting []vreg
			previous, together := row, len(pointers)
			g.decoder.eachSplit(streams/together, func(run int) []mem {
				for i, p := range pointers {
					if p != previous {
						m.move(p, previous)
					}
					if previous = p; run+i > 0 {
						m.addFromArg(p, "wApart")
					}
				}
				return prefetchedChunks(m, k, pointers)
			}, func(run int, packed packedCodes) {
				sums := g.blockSums(packed, 1)
				if run > 0 {
					g.addToLanes(waiting, 1, (run-1)*together, pattern, "scalesApart")
				}
				waiting = sums
			})
			g.addToLanes(waiting, 1, streams-together, pattern, "scalesApart")
			m.addImm(row, k.chunkBytes())
			m.addFromArg(g.x, "xStep")
		})
		g.ifArg("end", func() {
			m.move(row, g.y)
			g.storeTotals(0, streams, row, "yApart")
		})
		m.addImm(g.y, 4)
		m.addFromArg(g.w, "stride")
		m.addFromArg(g.scales, "scalesStride")
		m.addFromArg(g.lanes, "lanesStep")
	})
}

func dotGroupedPass(m machine, k kernel) {
	g, rows := newGroupedDot(m, k, k.shifted()), arg(m, "rows")
	row, other := m.newGPR(), m.newGPR()
	pointers := []gpr{row, other}[:k.passRows]
	m.divide(rows, k.passRows)
	cases(m, row, "vectors", 2, k.groupedVectors(), func(vectors int) {
		m.loop(rows, func() {
			m.move(row, g.w)
			g.alongRows(k.passRows*vectors, func(pattern source) {
				for i := range k.passRows {
					m.loadArg(other, "ahead")
					if i > 0 {
						m.addFromArg(other, "stride")
					}
					k.prefetchChunk(func(line int) { floats(m).prefetchSum(row.at(line), other) })
				}
				if k.passRows > 1 {
					m.move(other, row)
					m.addFromArg(other, "stride")
				}
				sums := g.blockSums(g.decoder.split(chunksAt(pointers, 0)), vectors)
				g.addToLanes(sums, vectors, 0, pattern, "scalesStride")
				m.addImm(row, k.chunkBytes())
				m.addImm(g.x, vectors*k.preparedBytes())
			})
			g.ifArg("end", func() {
				for r := range k.passRows {
					m.move(row, g.y)
					g.storeTotals(r*vectors, vectors, row, "yStride")
					m.addImm(g.y, 4)
				}
			})
			for range k.passRows {
				m.addFromArg(g.w, "stride")
				m.addFromArg(g.scales, "scalesStride")
			}
			m.addFromArg(g.lanes, "lanesStep")
		})
	})
}
