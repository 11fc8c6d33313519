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
	if k.tileRows == 0 {
		return k.tableVectors() / 2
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

// A multiplier adds terms to sums: int32 if the kernel has dot32, and otherwise int16.
type multiplier struct {
	m     machine
	dot32 bool
	widen func(dst, src vreg) // to int32
}

func newMultiplier(m machine, k kernel) multiplier {
	if k.dot32 {
		return multiplier{m, true, func(_, _ vreg) {}}
	}
	return multiplier{m, false, m.pairSummer()}
}

func (mul multiplier) add(sum vreg, t term) {
	if mul.dot32 {
		mul.m.dot32(sum, t.codes, t.x)
	} else {
		mul.m.addDot16(sum, t.codes, t.temp, t.x)
	}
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
	d, mul := newDecoder(m, k.isa, k.fields), newMultiplier(m, k)

	// With dot32, a row has a sum for each place. Without, it has one, and the places
	// have int16 sums that are widened into it before they can overflow.
	sums := newGrid(m, streams, 1)
	for s := range sums {
		if k.dot32 {
			sums[s] = append(sums[s], newVecs(m, len(d.places)-1)...)
		}
	}
	addChunk := func(sums [][]vreg, packed packedCodes, input func(_, step int) source) {
		if k.dot32 {
			d.eachTerm(packed, 1, input, func(t term) { mul.add(sums[t.row][t.place], t) })
			return
		}
		narrow := newGrid(m, len(sums), len(d.places))
		d.eachTerm(packed, 1, input, func(t term) {
			if sum := narrow[t.row][t.place]; t.first {
				m.dot16(sum, t.codes, t.x)
			} else {
				mul.add(sum, t)
			}
		})
		for row, places := range narrow {
			d.addPlaces(rightSigned16, add16, places)
			mul.widen(places[0], places[0])
			m.op(add32, sums[row][0], sums[row][0], places[0])
			m.release(places...)
		}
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

// dotPass decodes each chunk once for all of its vectors. The codes never leave
// the registers, so memory is read at an even pace.
func dotPass(m machine, k kernel) {
	y, w, rows, ahead, wide := arg(m, "y"), arg(m, "w"), arg(m, "rows"), arg(m, "ahead"), arg(m, "scratch")
	x, chunks, laps, step := m.newGPR(), m.newGPR(), m.newGPR(), m.newGPR()
	pointers := newGPRs(m, k.passRows)
	d, mul := newDecoder(m, k.isa, k.shifted()), newMultiplier(m, k)
	m.divide(rows, k.passRows)

	addChunks := func(sums [][]vreg) {
		vectors := len(sums[0])
		zeroAll(m, sums...)
		m.loop(chunks, func() {
			for _, p := range pointers {
				k.prefetchChunk(func(line int) { floats(m).prefetchSum(p.at(line), ahead) })
			}
			d.eachTerm(d.split(chunksAt(pointers, 0)), vectors,
				func(v, step int) source { return x.at(v*k.chunkCols() + step*k.width) },
				func(t term) { mul.add(sums[t.row][t.vector], t) })
			advance(m, k.chunkBytes(), pointers...)
			m.addImm(x, vectors*k.chunkCols())
		})
	}
	// Without dot32, a row goes in laps that int16 survives, and the totals wait in scratch.
	addInLaps := func(sums [][]vreg) {
		all := slices.Concat(sums...)
		m.zero(all[0])
		for i := range all {
			m.store(wide.at(i*k.width), all[0])
		}
		repeatArg(m, laps, "laps", func() {
			addChunks(sums)
			for i, sum := range all {
				mul.widen(sum, sum)
				m.op(add32, sum, sum, wide.at(i*k.width))
				m.store(wide.at(i*k.width), sum)
			}
			m.set(chunks, lapChunks)
		})
	}
	addToY := func(sums []vreg) {
		out := pointers[0]
		m.move(out, y)
		for four := range slices.Chunk(sums, 4) {
			addTotals(m, four, func(i int) mem {
				if four[i] != sums[0] {
					m.add(out, step)
				}
				return out.at(0)
			})
		}
		m.addImm(y, 4)
	}

	cases(m, step, "vectors", 2, k.passVectors(), func(vectors int) {
		sums := newGrid(m, k.passRows, vectors)
		defer m.release(slices.Concat(sums...)...)
		m.loop(rows, func() {
			m.loadArg(step, "stride")
			spread(m, pointers, w, step)
			m.move(w, pointers[k.passRows-1])
			m.add(w, step)
			m.loadArg(x, "x")
			if k.dot32 {
				m.loadArg(chunks, "chunks")
				addChunks(sums)
			} else {
				m.loadArg(chunks, "firstLap")
				addInLaps(sums)
			}
			m.loadArg(step, "yStride")
			for _, row := range sums {
				addToY(row)
			}
		})
	})
}
