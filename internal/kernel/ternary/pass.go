package ternary

// Small batches. A pass reads a slice's streams as one vector does.

import "github.com/tritfmt/tritfmt/internal/kernel/split"

const (
	// aheadBytes is how far ahead each stream is prefetched.
	aheadBytes = 2048

	// passInputBytes is the most input for one assembly call. It stays in the
	// first-level cache while the rows go by.
	passInputBytes = 24 << 10

	// passRoundBytes is the most input in a round of passes. It should fit the second-level cache.
	passRoundBytes = 512 << 10

	// spanRows is how many rows of each stream go by before the next span, if a row takes several.
	spanRows = 16
)

// passStreams returns how many streams the pass reads together.
func (g *geometry) passStreams(p pass) int {
	if p.vectors <= g.allStreamsVectors {
		return split.Streams
	}
	return g.passRows
}

// A passCall is what one call of the assembly covers: some rows of every stream, and some of their chunks.
type passCall struct {
	split.Slice
	visits    int // each to one row of passStreams streams
	back      int // rows from the last visit of a row to the first of the next
	chunk     int
	x         Input
	w         []byte
	ahead     int  // bytes to prefetch
	lastChunk bool // the rows end here
}

// eachCall cuts the product of a slice's streams with a pass into calls.
func (k *Kernel) eachCall(m *Matrix, p pass, s split.Slice, do func(c passCall)) {
	stride := m.Stride()
	spans := split.AtMost(p.Chunks, passInputBytes/p.Step)
	c := passCall{Slice: s, ahead: aheadBytes, back: 1 - (split.Streams-k.passStreams(p))*s.Apart}
	rowsPerCall := s.Count
	if spans.Parts > 1 { // then the same columns of a later row are wanted next
		c.ahead = split.CeilDiv(aheadBytes*spans.Parts, stride) * stride
		rowsPerCall = spanRows
	}
	for row := 0; row < s.Count; row += rowsPerCall {
		c.First = s.First + row
		c.Count = min(rowsPerCall, s.Count-row)
		c.visits = c.Count * split.Streams / k.passStreams(p)
		for i := range spans.Parts {
			chunk, n := spans.Part(i)
			c.chunk = chunk
			c.x = Input{p.X[chunk*p.Step:][:n*p.Step], p.Step, n}
			c.w = m.Data[c.First*stride+chunk*k.ChunkBytes() : c.Last()*stride+(chunk+n)*k.ChunkBytes()]
			c.lastChunk = i == spans.Parts-1
			do(c)
		}
	}
}

// addPass adds to the rows of a slice's streams their products with the pass, whose results begin y.
func (k *Kernel) addPass(y []int32, m *Matrix, p pass, s split.Slice, scratch []int8) {
	k.eachCall(m, p, s, func(c passCall) {
		chunks := c.x.Chunks
		dotPass(k.ID, &dotPassArgs{
			y: y[c.First : (p.vectors-1)*m.Rows+c.Last()+1], yApart: 4 * c.Apart, yBack: 4 * c.back, yStride: 4 * m.Rows,
			w: c.w, wApart: c.Apart * m.Stride(), wBack: c.back * m.Stride(), ahead: c.ahead, visits: c.visits,
			x: c.x.X, vectors: p.vectors, scratch: scratch[:k.passStreams(p)*p.vectors*k.width],
			chunks: chunks, firstLap: (chunks-1)%lapChunks + 1, laps: split.CeilDiv(chunks, lapChunks),
		})
	})
}

// prefetchStart requests the start of each stream, all at once, if the slice is a matrix's first. The assembly
// prefetches only what lies further on, which counts when matrices are as small as a mixture's experts.
func (k *Kernel) prefetchStart(data []byte, stride int, s split.Slice) {
	if s.First > 0 || s.Count == 0 {
		return
	}
	for stream := range split.Streams {
		prefetchLines(k.ID, data[stream*s.Apart*stride:], min(aheadBytes, s.Count*stride)/CacheLine+1)
	}
}
