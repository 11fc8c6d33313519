package main

// Exact products of a ternary matrix with one vector or a few. decode.go has the method.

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

// streamsInStep is how many streams are decoded together.
func (i isa) streamsInStep() int {
	if i.inOrder {
		return streams
	}
	return 1
}

// passVectors is the most vectors in a pass. With more, a tile or a table is faster.
func (k kernel) passVectors() int {
	switch {
	case k.tileRows == 0:
		return k.tableVectors() / 2
	case k.registers == 16:
		return 4
	}
	return 5
}

func ternaryRoutines() []routine {
	return slices.Concat(directRoutines(), tileRoutines(), tableRoutines(), groupedRoutines())
}

func directRoutines() []routine {
	return []routine{{
		name: "reorderChunks",
		doc: "copies whole chunks of x to dst, dstStep bytes apart, in the order that the\n" +
			"kernel multiplies them, and returns their sum.",
		sig:   signature{"dst []int8, dstStep int, x []int8, chunks int", "int32"},
		width: 16,
		body:  reorderChunks,
	}, {
		name: "dotRows",
		doc: "multiplies the first chunks of rows with those of x, which are xStep bytes\n" +
			"apart. For each r below rows and each stream s, it takes the row at byte\n" +
			"r*stride + s*wApart of w, and adds its product to the element at byte 4*r + s*yApart of y.",
		sig:       signature{params: "y []int32, yApart int, w []byte, wApart int, stride int, rows int, x []int8, xStep int, chunks int"},
		perKernel: true,
		asStruct:  true,
		body:      dotRows,
	}, {
		name: "dotPass",
		doc: "multiplies the first chunks of rows, a multiple of passRows, with two or more\n" +
			"vectors whose chunks alternate in x. It adds each vector's products to y, yStride\n" +
			"bytes after the last one's, and prefetches the same columns ahead bytes further on.\n" +
			"The chunks are also given as laps, of which all but the first have lapChunks.\n" +
			"scratch has a register for each row and vector.",
		sig: signature{params: "y []int32, yStride int, w []byte, stride int, ahead int, rows int, x []int8, vectors int, " +
			"chunks int, firstLap int, laps int, scratch []int8"},
		perKernel: true,
		asStruct:  true,
		body:      dotPass,
	}}
}

// zipRounds takes eight registers as one array of 128 bytes for each of their
// quads. Each round rotates the 7-bit index of a byte left by one place, so
// several of them transpose. It releases or reuses the registers that it is given.
func zipRounds(m machine, block []vreg, rounds int) []vreg {
	for range rounds {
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
	return block
}

// reorderQuad stores one quad of each of a chunk's steps, given eight registers
// with its two beats of activations. Step k meets bit k of each byte of P, so
// this is the transpose of a block of 16x8.
func reorderQuad(m machine, k kernel, dst gpr, beats []vreg) {
	steps := zipRounds(m, beats, 4)
	for step, v := range steps {
		m.store4(dst.at(step*k.width), v)
	}
	m.release(steps...)
}

// eachQuad runs body for each quad of each chunk, with x at the quad's first beat
// and dst at its place in the first step. With Q quads to a register, quad q of P
// holds beats q and q+Q.
func eachQuad(m machine, k kernel, dst, x gpr, elementBytes int, body, afterChunk func()) {
	chunks, quadsLeft := arg(m, "chunks"), m.newGPR()
	m.loop(chunks, func() {
		m.set(quadsLeft, k.quads())
		m.loop(quadsLeft, func() {
			body()
			m.addImm(x, beatCols*elementBytes)
			m.addImm(dst, 16)
		})
		m.addImm(x, k.quads()*beatCols*elementBytes)
		m.addImm(dst, -k.width)
		afterChunk()
		m.addFromArg(dst, "dstStep")
	})
}

func reorderChunks(m machine, k kernel) {
	dst, x := arg(m, "dst"), arg(m, "x")
	sumPairs, ones := m.pairSummer(), byteConstant(m, 1)
	total, pairs, temp := m.newVec(), m.newVec(), m.newVec()
	m.zero(total)
	eachQuad(m, k, dst, x, 1, func() {
		beats := newVecs(m, 8)
		m.zero(pairs)
		for i, v := range beats {
			m.load(v, x.at(i/4*k.quads()*beatCols+i%4*16))
			m.addDot16(pairs, ones, temp, v)
		}
		sumPairs(pairs, pairs)
		m.op(add32, total, total, pairs)
		reorderQuad(m, k, dst, beats)
	}, func() {})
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
		k.prefetchChunk(func(line int) { m.prefetch(p.at(prefetchBytes + line)) })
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

// A passDot is dotPass in the making. A pass decodes each chunk once for all of its
// vectors. The codes never leave the registers, so memory is read at an even pace.
type passDot struct {
	m       machine
	k       kernel
	decoder *decoder
	widen   func(dst, src vreg)

	x, chunks, laps, ahead, scratch gpr
	rows                            []gpr
}

// addChunks clears the sums and adds the products of some chunks. sums has the
// registers of each row and then each vector.
func (p passDot) addChunks(sums [][]vreg, add func(sum []vreg, t term)) {
	m, k, vectors := p.m, p.k, len(sums)/len(p.rows)
	zeroAll(m, sums...)
	m.loop(p.chunks, func() {
		for _, row := range p.rows {
			k.prefetchChunk(func(line int) { floats(m).prefetchSum(row.at(line), p.ahead) })
		}
		p.decoder.eachTerm(p.decoder.split(chunksAt(p.rows, 0)), vectors,
			func(v, step int) source { return p.x.at(v*k.chunkCols() + step*k.width) },
			func(t term) { add(sums[t.row*vectors+t.vector], t) })
		advance(m, k.chunkBytes(), p.rows...)
		m.addImm(p.x, vectors*k.chunkCols())
	})
}

// sums32 returns the int32 sums of each row and then each vector, with dot32.
func (p passDot) sums32(n int) (totals []vreg) {
	// Each dot product waits for the last one into its register, so a few sums take turns with several.
	const independent = 8
	sums := newGrid(p.m, n, max(1, independent/n))
	p.m.loadArg(p.chunks, "chunks")
	p.addChunks(sums, func(sum []vreg, t term) { p.m.dot32(sum[t.step%len(sum)], t.codes, t.x) })
	for _, sum := range sums {
		for _, part := range sum[1:] {
			p.m.op(add32, sum[0], sum[0], part)
			p.m.release(part)
		}
		totals = append(totals, sum[0])
	}
	return totals
}

// sums16 is sums32 without dot32. A row goes in laps that int16 survives, and the totals wait in scratch.
func (p passDot) sums16(n int) (totals []vreg) {
	m, width := p.m, p.k.width
	sums := newGrid(m, n, p.k.orderedRegs)
	m.zero(sums[0][0])
	for i := range sums {
		m.store(p.scratch.at(i*width), sums[0][0])
	}
	m.loadArg(p.chunks, "firstLap")
	repeatArg(m, p.laps, "laps", func() {
		p.addChunks(sums, func(sum []vreg, t term) { m.orderedDot16(sum, false, t.codes, t.temp, t.x) })
		for i, sum := range sums {
			m.mergeOrdered(sum)
			p.widen(sum[0], sum[0])
			m.op(add32, sum[0], sum[0], p.scratch.at(i*width))
			m.store(p.scratch.at(i*width), sum[0])
			m.release(sum[1:]...)
			totals = append(totals, sum[0])
		}
		m.set(p.chunks, lapChunks)
	})
	return totals
}

func dotPass(m machine, k kernel) {
	y, w, rowsLeft, step := arg(m, "y"), arg(m, "w"), arg(m, "rows"), m.newGPR()
	p := passDot{
		m: m, k: k, decoder: newDecoder(m, k.isa, k.shifted()), widen: widenerOf(m, k),
		x: m.newGPR(), chunks: m.newGPR(), laps: m.newGPR(), ahead: arg(m, "ahead"), scratch: arg(m, "scratch"),
		rows: newGPRs(m, k.passRows),
	}
	sumsOf := p.sums16
	if k.dot32 {
		sumsOf = p.sums32
	}
	m.divide(rowsLeft, k.passRows)
	cases(m, step, "vectors", 2, k.passVectors(), func(vectors int) {
		m.loop(rowsLeft, func() {
			m.loadArg(step, "stride")
			spread(m, p.rows, w, step)
			m.move(w, p.rows[k.passRows-1])
			m.add(w, step)
			m.loadArg(p.x, "x")
			sums, out := sumsOf(k.passRows*vectors), p.rows[0]
			defer m.release(sums...)

			m.comment("Total the sums and add them to y.")
			m.loadArg(step, "yStride")
			for row := range slices.Chunk(sums, vectors) {
				m.move(out, y)
				for four := range slices.Chunk(row, 4) {
					addTotals(m, four, func(i int) mem {
						if four[i] != row[0] {
							m.add(out, step)
						}
						return out.at(0)
					})
				}
				m.addImm(y, 4)
			}
		})
	})
}
