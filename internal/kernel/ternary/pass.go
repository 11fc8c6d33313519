package ternary

import "github.com/tritfmt/tritfmt/internal/kernel/split"

// passAheadRows is how far ahead a pass prefetches.
const passAheadRows = 8

// passInputBytes is the most input for one assembly call. It stays in the
// first-level cache while the rows of a band go by.
const passInputBytes = 24 << 10

// spans cuts a pass's chunks into runs for one call each.
func (p pass) spans() split.Even { return split.AtMost(p.Chunks, passInputBytes/p.Step) }

// addPass adds to the band's rows their products with the pass, whose results begin y.
func (k *Kernel) addPass(y []int32, m *Matrix, p pass, b band) {
	var scratch [passScratchBytes + CacheLine]int8
	stride := m.Stride()
	args := dotPassArgs{
		y: y[b.first : (p.vectors-1)*m.Rows+b.first+b.count], yStride: 4 * m.Rows, rows: b.count, vectors: p.vectors,
		stride: stride, ahead: passAheadRows * stride, scratch: AlignLine(scratch[:], k.passRows*p.vectors*k.width),
	}
	spans := p.spans()
	for i := range spans.Parts {
		chunk, n := spans.Part(i)
		args.w = m.Data[b.first*stride+chunk*k.ChunkBytes() : (b.first+b.count-1)*stride+(chunk+n)*k.ChunkBytes()]
		args.x = p.X[chunk*p.Step:][:n*p.Step]
		args.chunks = n
		args.firstLap = (n-1)%lapChunks + 1
		args.laps = split.CeilDiv(n, lapChunks)
		dotPass(k.ID, &args)
	}
}
