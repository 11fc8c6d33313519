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
		name:    "prefetchEvery",
		doc:     "requests count cache lines of data that are step bytes apart. They need not be inside it.",
		sig:     signature{params: "data []byte, step int, count int"},
		width:   16,
		copyFor: func(k kernel) string { return strings.ToUpper(k.arch) },
		body:    prefetchEvery,
	}, {
		name: "dotPass",
		doc: "is dotRows for passStreams streams, and two or more vectors whose chunks alternate in x.\n" +
			"It adds each vector's products to y, yStride bytes after the last one's,\n" +
			"and prefetches ahead bytes further on in each stream.\n" +
			"The chunks are also given as laps, of which all but the first have lapChunks.\n" +
			"scratch has a register for each stream and vector.",
		sig: signature{params: "y []int32, yApart int, yStride int, w []byte, wApart int, stride int, ahead int, rows int, " +
			"x []int8, vectors int, chunks int, firstLap int, laps int, scratch []int8"},
		perKernel: true,
		asStruct:  true,
		body:      dotPass,
	}}
}

func passConstants([]kernel) string {
	return fmt.Sprintf("const lapChunks = %d // the most whose products fit an int16\n", lapChunks)
}

func prefetchEvery(m machine, _ kernel) {
	data, step, count := arg(m, "data"), arg(m, "step"), arg(m, "count")
	m.loop(count, func() {
		m.prefetch(data.at(0))
		m.add(data, step)
	})
}

// passFields leaves every second code in place if the pass has few sums. That saves shifts, and
// doubles the dot products that need not wait for each other.
func (k kernel) passFields(vectors int) [4]field {
	if k.dot32 && k.arch == "amd64" && k.passStreams(vectors) < streams && k.passRows*vectors <= k.registers/4 {
		return nibbles
	}
	return k.shifted()
}

// passStreams is how many streams a pass reads together. Where there
// are the registers, two vectors take all four, which then share their loads.
func (k kernel) passStreams(vectors int) int {
	if vectors == 2 && k.width == 64 && k.dot32 {
		return streams
	}
	return k.passRows
}

// A streamReader walks along a row of each of some streams.
type streamReader struct {
	m     machine
	k     kernel
	chunk gpr // in the first stream

	other, ahead gpr // free between calls
}

// split returns each stream's next chunk, and requests a later one.
func (r streamReader) split(d *decoder, streams int) (packed packedCodes) {
	m := r.m
	m.loadArg(r.ahead, "ahead")
	chunks := []mem{r.chunk.at(0)}
	for stream := range streams {
		if stream == 1 {
			m.move(r.other, r.chunk)
		}
		if stream > 0 {
			m.addFromArg(r.other, "wApart")
			chunks = append(chunks, r.other.at(0))
		}
		r.k.prefetchChunk(func(line int) { floats(m).prefetchSum(chunks[len(chunks)-1].base.at(line), r.ahead) })
		// The first two are split together, and any others one by one, since they have one pointer.
		if stream > 0 || streams == 1 {
			packed.add(d.split(chunks))
			chunks = nil
		}
	}
	m.addImm(r.chunk, r.k.chunkBytes())
	return packed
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
	y, w, rowsLeft, step := arg(m, "y"), arg(m, "w"), arg(m, "rows"), m.newGPR()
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
		m.loop(rowsLeft, func() {
			m.move(p.reader.chunk, w)
			m.loadArg(p.x, "x")
			sums := sumsOf(k.passStreams(vectors) * vectors)
			defer m.release(sums...)

			m.comment("Total the sums and add them to y.")
			totals := foldToMemory(m, k, add32, sums, p.scratch)
			eachResult(m, totals, vectors, y, [2]gpr{p.x, step}, words(m).addWord)
			m.addImm(y, 4)
			m.addFromArg(w, "stride")
		})
	})
}

// eachResult calls put with the place in y of each total, given those of each stream and then each vector.
func eachResult(m machine, totals []mem, vectors int, y gpr, temps [2]gpr, put func(dst, src mem)) {
	stream, out := temps[0], temps[1]
	m.move(stream, y)
	for i, total := range totals {
		switch {
		case i%vectors > 0:
			m.addFromArg(out, "yStride")
		case i > 0:
			m.addFromArg(stream, "yApart")
			fallthrough
		default:
			m.move(out, stream)
		}
		put(out.at(0), total)
	}
}
