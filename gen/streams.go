package main

// How a pass goes through the four streams, with or without scale groups.

import "slices"

// allStreamsVectors is the most vectors whose sums with all four streams fit the registers. Then four rows
// share each load of x, and the processor has enough independent work to go on while one of them is late.
func (k kernel) allStreamsVectors() int {
	if k.width == 64 && k.dot32 {
		return 4
	}
	return 0
}

// passStreams is how many streams a pass reads together.
func (k kernel) passStreams(vectors int) int {
	if vectors <= k.allStreamsVectors() {
		return streams
	}
	return k.passRows
}

// eachVisit runs body as often as visits says. Each visit takes a row of some streams, and
// they take turns, so that all four streams are read at once. Between visits, each of the
// named pointers moves to the next streams by its argument NAMEApart, or from the last to the
// next row of the first by NAMEBack.
func eachVisit(m machine, visits, temp gpr, together int, pointers []namedGPR, body func()) {
	move := func(suffix string, times int) func() {
		return func() {
			for _, p := range slices.Repeat(pointers, times) {
				m.addFromArg(p.gpr, p.name+suffix)
			}
		}
	}
	m.loop(visits, func() {
		body()
		if together == streams {
			move("Back", 1)()
			return
		}
		m.move(temp, visits)
		m.addImm(temp, -1)
		floats(m).remainder(temp, streams/together)
		m.ifElse(temp, move("Apart", together), move("Back", 1))
	})
}

// A namedGPR is a pointer, and the argument that it began as.
type namedGPR struct {
	name string
	gpr  gpr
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
		r.k.prefetchChunk(func(line int) { m.prefetchColdSum(chunks[len(chunks)-1].base.at(line), r.ahead) })
		// The first two are split together, and any others one by one, since they have one pointer.
		if stream > 0 || streams == 1 {
			packed.add(d.split(chunks))
			chunks = nil
		}
	}
	m.addImm(r.chunk, r.k.chunkBytes())
	return packed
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
