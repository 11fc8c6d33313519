package main

// Putting activations in the order in which decoding produces the codes.

func reorderRoutines() []routine {
	return []routine{{
		name: "reorderChunks",
		doc: "copies whole chunks of x to dst, dstStep bytes apart, in the order that the\n" +
			"kernel multiplies them, and returns their sum.",
		sig:   signature{"dst []int8, dstStep int, x []int8, chunks int", "int32"},
		width: 16,
		body:  reorderChunks,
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
