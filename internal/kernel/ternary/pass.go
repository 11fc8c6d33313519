package ternary

// Small batches. A pass reads a slice's streams as one vector does, but may take fewer at a time.

import "github.com/tritfmt/tritfmt/internal/kernel/split"

const (
	// aheadBytes is how far ahead each of four streams is prefetched. With fewer it is twice that.
	aheadBytes = 2048

	// passInputBytes is the most input for one assembly call. It stays in the
	// first-level cache while the rows go by.
	passInputBytes = 24 << 10

	// passRoundBytes is the most input in a round of passes. It should fit the second-level cache.
	passRoundBytes = 512 << 10

	// spanRows is how many rows of each stream go by before the next span, if a row takes several.
	spanRows = 32
)

// passStreams returns how many streams the pass reads together.
func (g *geometry) passStreams(p pass) int {
	if p.vectors == 2 {
		return g.pairRows
	}
	return g.passRows
}

// passSums returns the most sums, one for each stream and vector, in a pass of at most so many vectors.
func (g *geometry) passSums(vectors int) int { return max(2*g.pairRows, vectors*g.passRows) }

// A passCall is what one call of the assembly covers.
type passCall struct {
	first, rows int // of its first stream
	last        int // the last row of its last stream
	chunk       int

	x     Input
	w     []byte
	ahead int  // bytes
	ends  bool // the rows end with these chunks
}

// eachCall cuts the product of a slice's streams with a pass into calls.
func (k *Kernel) eachCall(m *Matrix, p pass, s split.Slice, do func(c passCall)) {
	stride := m.Stride()
	spans := split.AtMost(p.Chunks, passInputBytes/p.Step)
	c := passCall{ahead: aheadBytes}
	if k.passStreams(p) < split.Streams {
		c.ahead *= 2
	}
	rowsPerCall := s.Count
	if spans.Parts > 1 { // then the same columns of a later row are wanted next
		c.ahead = split.CeilDiv(c.ahead*spans.Parts, stride) * stride
		rowsPerCall = spanRows
	}
	for stream := 0; stream < split.Streams; stream += k.passStreams(p) {
		for row := 0; row < s.Count; row += rowsPerCall {
			c.first = s.First + stream*s.Apart + row
			c.rows = min(rowsPerCall, s.Count-row)
			c.last = c.first + (k.passStreams(p)-1)*s.Apart + c.rows - 1
			for i := range spans.Parts {
				chunk, n := spans.Part(i)
				c.chunk = chunk
				c.x = Input{p.X[chunk*p.Step:][:n*p.Step], p.Step, n}
				c.w = m.Data[c.first*stride+chunk*k.ChunkBytes() : c.last*stride+(chunk+n)*k.ChunkBytes()]
				c.ends = i == spans.Parts-1
				do(c)
			}
		}
	}
}

// addPass adds to the rows of a slice's streams their products with the pass, whose results begin y.
func (k *Kernel) addPass(y []int32, m *Matrix, p pass, s split.Slice, scratch []int8) {
	k.eachCall(m, p, s, func(c passCall) {
		chunks := c.x.Chunks
		dotPass(k.ID, &dotPassArgs{
			y: y[c.first : (p.vectors-1)*m.Rows+c.last+1], yApart: 4 * s.Apart, yStride: 4 * m.Rows,
			w: c.w, wApart: s.Apart * m.Stride(), stride: m.Stride(), ahead: c.ahead, rows: c.rows,
			x: c.x.X, vectors: p.vectors, scratch: scratch[:k.passStreams(p)*p.vectors*k.width],
			chunks: chunks, firstLap: (chunks-1)%lapChunks + 1, laps: split.CeilDiv(chunks, lapChunks),
		})
	})
}

// warm requests a line from each page of a slice, so that the processor translates those addresses
// together. It also requests the start of a matrix's streams, which no slice before has prefetched.
func (k *Kernel) warm(data []byte, stride int, s split.Slice) {
	const page = 4096
	if s.Count == 0 {
		return
	}
	for stream := range split.Streams {
		rows := data[(s.First+stream*s.Apart)*stride:]
		prefetchEvery(k.ID, rows, page, (s.Count*stride+aheadBytes)/page+2)
		if s.First == 0 {
			prefetchEvery(k.ID, rows, CacheLine, min(aheadBytes, s.Count*stride)/CacheLine+1)
		}
	}
}
