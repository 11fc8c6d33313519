package main

// Exact products with a few vectors.

import (
	"fmt"
	"slices"
)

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

func passRoutines() []routine {
	return []routine{{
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

func passConstants(kernels []kernel) string {
	scratchBytes := 0
	for _, k := range kernels {
		scratchBytes = max(scratchBytes, k.passRows*k.passVectors()*k.width)
	}
	return fmt.Sprintf(`const (
		lapChunks = %d // the most whose products fit an int16
		passScratchBytes = %d // the most that dotPass needs
	)`, lapChunks, scratchBytes)
}

// A passDot holds the registers of dotPass. A pass decodes each chunk once for all of its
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
