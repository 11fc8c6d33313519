package main

// Exact products with a few vectors.

import (
	"fmt"
	"strings"
)

// passVectors is the most vectors in a pass. With more, a tile or a table is faster.
func (k kernel) passVectors() int {
	switch {
	case k.tileRegs == 0:
		return k.tableVectors() / 2
	case k.arch == "arm64":
		return 5
	}
	return 8
}

func passRoutines() []routine {
	return []routine{{
		name:    "prefetchLines",
		doc:     "requests count cache lines from the start of data. They need not be inside it.",
		sig:     signature{params: "data []byte, count int"},
		width:   16,
		copyFor: func(k kernel) string { return strings.ToUpper(k.arch) },
		body:    prefetchLines,
	}, {
		name: "dotPass",
		doc: "is dotRows for two or more vectors whose chunks alternate in x.\n" +
			"It visits a row of a few streams at a time. After the last streams, y and w move by yBack and wBack.\n" +
			"It adds each vector's products to y, yStride bytes after the last one's,\n" +
			"and prefetches ahead bytes further on in each stream.\n" +
			"The chunks are also given as laps, of which all but the first have lapChunks.\n" +
			"scratch has a register for each stream and vector.",
		sig: signature{params: "y []int32, yApart int, yBack int, yStride int, w []byte, wApart int, wBack int, ahead int, visits int, " +
			"x []int8, vectors int, chunks int, firstLap int, laps int, scratch []int8"},
		perKernel: true,
		asStruct:  true,
		body:      dotPass,
	}}
}

func passConstants([]kernel) string {
	return fmt.Sprintf("const lapChunks = %d // the most whose products fit an int16\n", lapChunks)
}

func prefetchLines(m machine, _ kernel) {
	data, count := arg(m, "data"), arg(m, "count")
	m.loop(count, func() {
		m.prefetchCold(data.at(0))
		m.addImm(data, cacheLine)
	})
}

// passFields leaves every second code in place if the pass has few sums. That saves shifts, and
// doubles the dot products that need not wait for each other.
func (k kernel) passFields(vectors int) [4]field {
	fewSums := k.passStreams(vectors)*vectors <= k.registers/4
	if k.dot32 && k.name == "AVX2" && fewSums {
		return nibbles
	}
	return k.shifted()
}

// A passDot holds the registers of dotPass. A pass decodes each chunk once for all of its
// vectors. The codes never leave the registers, so memory is read at an even pace.
type passDot struct {
	m       machine
	k       kernel
	decoder *decoder
	widen   func(dst, src vreg)

	reader  streamReader
	vectors int

	x, chunks, laps, scratch gpr
}

// addChunks clears the sums and adds the products of some chunks. sums has the
// registers of each stream and then each vector.
func (p passDot) addChunks(sums [][]vreg, add func(sum []vreg, t term)) {
	m, k, vectors := p.m, p.k, p.vectors
	zeroAll(m, sums...)
	m.loop(p.chunks, func() {
		p.decoder.eachTerm(p.reader.split(p.decoder, k.passStreams(vectors)), vectors,
			func(v, step int) source { return p.x.at(v*k.chunkCols() + step*k.width) },
			func(t term) { add(sums[t.row*vectors+t.vector], t) })
		m.addImm(p.x, vectors*k.chunkCols())
	})
}

// sums32 returns the int32 sums of each row and then each vector, with dot32.
func (p passDot) sums32(n int) (totals []vreg) {
	// Each dot product waits for the last one into its register, so a few sums take turns with several.
	const independent = 8
	m, places := p.m, len(p.decoder.places)
	turns := max(1, independent/n/places)
	sums := newGrid(m, n, turns*places)
	m.loadArg(p.chunks, "chunks")
	p.addChunks(sums, func(sum []vreg, t term) { m.dot32(sum[t.step%turns*places+t.place], t.codes, t.x) })
	for _, sum := range sums {
		for i := places; i < len(sum); i++ {
			m.op(add32, sum[i%places], sum[i%places], sum[i])
		}
		p.decoder.addPlaces(rightSigned32, add32, sum[:places])
		m.release(sum[1:]...)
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
		p.addChunks(sums, func(sum []vreg, t term) { m.orderedDot16(sum, false, t.codes, t.temp(), t.x) })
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
	y, w, visits, step := arg(m, "y"), arg(m, "w"), arg(m, "visits"), m.newGPR()
	p := passDot{
		m: m, k: k, widen: widenerOf(m, k),
		x: m.newGPR(), chunks: m.newGPR(), laps: m.newGPR(), scratch: arg(m, "scratch"),
		reader: streamReader{m: m, k: k, chunk: m.newGPR(), other: m.newGPR(), ahead: step},
	}
	cases(m, step, "vectors", 2, k.passVectors(), func(vectors int) {
		p.vectors = vectors
		p.decoder = newDecoder(m, k.isa, k.passFields(vectors))
		defer p.decoder.release()
		sumsOf := p.sums16
		if k.dot32 {
			sumsOf = p.sums32
		}
		eachVisit(m, visits, step, k.passStreams(vectors), []namedGPR{{"y", y}, {"w", w}}, func() {
			m.move(p.reader.chunk, w)
			m.loadArg(p.x, "x")
			sums := sumsOf(k.passStreams(vectors) * vectors)
			defer m.release(sums...)

			m.comment("Total the sums and add them to y.")
			totals := foldToMemory(m, k, add32, sums, p.scratch)
			eachResult(m, totals, vectors, y, [2]gpr{p.x, step}, m.addWord)
		})
	})
}
