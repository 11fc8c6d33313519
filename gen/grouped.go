package main

// Products with scale groups. internal/kernel/ternary/grouped_generic.go defines their bits.
//
// Each 32-bit lane of P covers one block of 32 columns, so a chunk's steps leave
// each block's exact sum in a lane of its own. That is converted, multiplied by the
// block's two scales, and added to one of the row's 16 float lanes, which wait in
// memory, or on AVX-512 in a register. With Q quads to a register,
// quad q holds the blocks of beats q and q+Q:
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

	// maxSetsInRegisters leaves as many registers for the sums of blocks, and the rest for decoding.
	maxSetsInRegisters = 10

	scalesAhead = 512 // how many bytes ahead the weights' scales are requested
)

func (i isa) inputSumsAt() int     { return stepsPerChunk * i.width }
func (i isa) inputScalesAt() int   { return (stepsPerChunk + 1) * i.width }
func (i isa) preparedBytes() int   { return (stepsPerChunk + 2) * i.width }
func (i isa) guideEntryBytes() int { return 2 * i.width }

// groupedVectors is the most vectors in a pass with scale groups.
func (k kernel) groupedVectors() int {
	switch {
	case k.lanesInRegister():
		return maxSetsInRegisters / k.passRows
	case !k.dot32:
		return 8 / k.orderedRegs
	}
	return 8
}

// lanesInRegister says that one register holds a set of float lanes, which then need not wait in memory.
func (i isa) lanesInRegister() bool { return i.width == lanesBytes }

func groupedRoutines() []routine {
	const shared = "w []byte, scales []byte, guide []int8, x []int8, chunks int, " +
		"lanes []int8, lanesStep int, begin int, end int, y []float32, yApart int, wApart int, scalesApart int, "
	return []routine{{
		name: "prepareChunks",
		doc:  "quantizes and reorders whole chunks of x into dst, dstStep bytes apart.\nIt works in 128 bytes of scratch.",
		sig:  signature{params: "dst []int8, dstStep int, x []float32, chunks int, scratch []int8"},
		body: prepareChunks,
	}, {
		name: "quantizeBlocks",
		doc:  "quantizes 4*fours blocks of x, which keep their order.",
		sig:  signature{params: "codes []int8, scales []float32, x []float32, fours int"},
		body: quantizeBlocks,
	}, {
		name: "dotGroupedRows",
		doc: "is dotRows with scale groups. It adds the products to each row's float lanes,\n" +
			"which it first clears if begin is not 0, and whose total it stores in y if end is not 0.\n" +
			"The lanes of the streams are adjacent, and move on by lanesStep bytes for the next row.",
		sig:       signature{params: shared + "stride int, scalesStride int, rows int, xStep int"},
		perKernel: true,
		asStruct:  true,
		body:      dotGroupedRows,
	}, {
		name: "dotGroupedPass",
		doc: "is dotPass with scale groups. It uses the float lanes as dotGroupedRows does,\n" +
			"and has a set for each of its streams and each vector.",
		sig:       signature{params: shared + "yBack int, wBack int, scalesBack int, visits int, yStride int, vectors int, ahead int"},
		perKernel: true,
		asStruct:  true,
		body:      dotGroupedPass,
	}}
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

	sets []vreg // of float lanes, if they are in registers
	// lent says that those registers also hold a chunk's block sums, and the lanes wait in memory meanwhile.
	lent bool
}

func newGroupedDot(m machine, k kernel, fields [4]field) *groupedDot {
	return &groupedDot{
		m: m, k: k, widen: widenerOf(m, k), decoder: newDecoder(m, k.isa, fields),
		y: arg(m, "y"), w: arg(m, "w"), scales: arg(m, "scales"), lanes: arg(m, "lanes"),
		x: m.newGPR(), guide: m.newGPR(), count: m.newGPR(), window: m.newGPR(), chunkLanes: m.newGPR(),
	}
}

func (g *groupedDot) ifArg(name string, nonZero, zero func()) {
	g.m.loadArg(g.count, name)
	g.m.ifElse(g.count, nonZero, zero)
}

// alongRows runs body for each chunk of some rows, which must move x on. Before that it clears their
// sets of lanes if need be. After it, if the rows have ended, it stores the totals of each row and then each vector.
func (g *groupedDot) alongRows(rows, vectors int, body func()) {
	m, k := g.m, g.k
	sets := rows * vectors
	if k.lanesInRegister() {
		g.lent = sets > maxSetsInRegisters
		g.sets = newVecs(m, sets)
		defer m.release(g.sets...)
	}
	eachSet := func(do func(at mem, set vreg)) {
		for i, set := range g.sets {
			do(g.lanes.at(i*lanesBytes), set)
		}
	}
	g.ifArg("begin", func() { g.clearLanes(sets) }, func() {
		eachSet(func(at mem, set vreg) { m.load(set, at) })
	})
	m.loadArg(g.x, "x")
	m.loadArg(g.guide, "guide")
	repeatArg(m, g.count, "chunks", func() {
		if g.lent {
			eachSet(m.store)
		}
		body()
		m.addImm(g.guide, k.guideEntryBytes())
	})
	g.ifArg("end", func() {
		eachResult(m, g.foldLanes(sets), vectors, g.y, [2]gpr{g.x, g.window}, m.copyWord)
	}, func() { eachSet(m.store) })
	m.addFromArg(g.lanes, "lanesStep")
}

// findChunk looks up the chunk's scales and lanes in the guide.
func (g *groupedDot) findChunk() {
	m, k := g.m, g.k
	m.load32(g.window, g.guide.at(k.width))
	m.add(g.window, g.scales)
	if g.sets == nil {
		m.load32(g.chunkLanes, g.guide.at(k.width+4))
		m.add(g.chunkLanes, g.lanes)
	}
}

func (g *groupedDot) clearLanes(sets int) {
	m := g.m
	if g.sets != nil {
		zeroAll(m, g.sets)
		return
	}
	zero := m.newVec()
	defer m.release(zero)
	m.zero(zero)
	for offset := 0; offset < sets*lanesBytes; offset += g.k.width {
		m.store(g.lanes.at(offset), zero)
	}
}

// foldLanes totals each set of lanes. The totals take the place of the lanes in memory.
func (g *groupedDot) foldLanes(n int) (totals []mem) {
	m, k := g.m, g.k
	if g.sets != nil {
		return foldToMemory(m, k, addF32, g.sets, g.lanes)
	}
	sets := newVecs(m, n)
	defer m.release(sets...)
	for i, set := range sets {
		half := append([]vreg{set}, newVecs(m, lanesBytes/k.width/2-1)...)
		for j, v := range half {
			m.load(v, g.lanes.at(i*lanesBytes+j*k.width))
			m.op(addF32, v, v, g.lanes.at(i*lanesBytes+lanesBytes/2+j*k.width))
		}
		for _, v := range half[1:] { // of which there is at most one
			m.op(addF32, set, set, v)
			m.release(v)
		}
	}
	return foldToMemory(m, k, addF32, sets, g.lanes)
}

// blockSums returns the sum of each block in a chunk, for each row and then each vector.
// Without dot32 they are int16 pairs, which still include the sum of x.
func (g *groupedDot) blockSums(packed packedCodes, vectors int) (sums []vreg) {
	m, k, d := g.m, g.k, g.decoder
	input := func(v, step int) source { return g.input(v, step*k.width) }
	if !k.dot32 {
		return d.narrowSums(packed, vectors, input)
	}
	var parts [][]vreg
	if g.lent {
		parts = slices.Collect(slices.Chunk(g.sets, 1))
	} else {
		parts = newGrid(m, len(packed[0])*vectors, len(d.places))
	}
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
// on, and releases it.
func (g *groupedDot) addToLanes(sums []vreg, vectors, firstSet int) {
	m, k := g.m, g.k
	var pattern source = g.guide.at(0)
	var held []vreg
	if k.registers > 16 {
		held = newVecs(m, 1)
		m.copyVec(held[0], pattern)
		pattern = held[0]
	}
	rowScales := newVecs(m, len(sums)/vectors)
	for row, scales := range rowScales {
		if firstSet+row > 0 {
			m.addFromArg(g.window, "scalesApart")
		}
		m.prefetchCold(g.window.at(scalesAhead))
		m.pick(scales, g.window.at(0), pattern)
	}
	m.release(held...)
	temps := newVecs(m, min(len(sums), 4, m.spareVecs()))
	defer m.release(slices.Concat(rowScales, temps)...)
	if !g.lent {
		defer m.release(sums...)
	}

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
		if g.lent {
			for i, sum := range some {
				m.op(addF32, sum, sum, g.lanes.at((first+i)*lanesBytes))
			}
			continue
		}
		if g.sets != nil {
			sets := g.sets[firstSet+first:][:len(some)]
			opEach(m, addF32, sets, sets, some)
			continue
		}
		opEach(m, addF32, some, some, operands(m, k, lanes, temps))
		for i, sum := range some {
			m.store(lanes[i], sum)
		}
	}
}

func dotGroupedRows(m machine, k kernel) {
	g, rows, row := newGroupedDot(m, k, k.fewPlaces()), arg(m, "rows"), m.newGPR()
	pointers := newGPRs(m, k.streamsInStep())
	m.loop(rows, func() {
		m.move(row, g.w)
		g.alongRows(streams, 1, func() {
			g.findChunk()
			// The scaling of each run of streams waits, like its splitting, for other work to overlap.
			var waiting []vreg
			previous, together := row, len(pointers)
			g.decoder.eachSplit(streams/together, func(run int) []mem {
				for i, p := range pointers {
					if p != previous {
						m.move(p, previous)
					}
					previous = p
					if run+i > 0 {
						m.addFromArg(p, "wApart")
					}
				}
				return prefetchedChunks(m, k, pointers)
			}, func(run int, packed packedCodes) {
				sums := g.blockSums(packed, 1)
				if run > 0 {
					g.addToLanes(waiting, 1, (run-1)*together)
				}
				waiting = sums
			})
			g.addToLanes(waiting, 1, streams-together)
			m.addImm(row, k.chunkBytes())
			m.addFromArg(g.x, "xStep")
		})
		m.addImm(g.y, 4)
		m.addFromArg(g.w, "stride")
		m.addFromArg(g.scales, "scalesStride")
	})
}

func dotGroupedPass(m machine, k kernel) {
	g, visits := newGroupedDot(m, k, k.shifted()), arg(m, "visits")
	moving := []namedGPR{{"y", g.y}, {"w", g.w}, {"scales", g.scales}}
	reader := streamReader{m: m, k: k, chunk: m.newGPR(), other: m.newGPR(), ahead: g.window}
	cases(m, g.count, "vectors", 2, k.groupedVectors(), func(vectors int) {
		together := k.passStreams(vectors)
		eachVisit(m, visits, g.count, together, moving, func() {
			m.move(reader.chunk, g.w)
			g.alongRows(together, vectors, func() {
				packed := reader.split(g.decoder, together)
				g.findChunk()
				g.addToLanes(g.blockSums(packed, vectors), vectors, 0)
				m.addImm(g.x, vectors*k.preparedBytes())
			})
		})
	})
}
