package ternary

// Products with scale groups through the assembly. gen/grouped.go explains the layouts.

import (
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/split"
)

const lanesBytes = 4 * floatLanes

// A Grouped is a matrix whose rows are cut into equal groups of columns, each with a scale.
type Grouped struct {
	trits     Matrix
	scales    Scales
	groupCols int
}

// NewGrouped joins trits and scales. groupCols is the width of a row, or a multiple of BeatCols that divides it.
func NewGrouped(trits Matrix, scales Scales, groupCols int) Grouped {
	return Grouped{trits: trits, scales: scales, groupCols: groupCols}
}

// GroupCols returns how many columns share a scale.
func (g *Grouped) GroupCols() int { return g.groupCols }

// Scale returns the scale of one weight.
func (g *Grouped) Scale(row, col int) float32 { return g.scales.at(row, col/g.groupCols) }

// Apply sets y to the product with one vector, on the calling goroutine.
func (g *Grouped) Apply(id cpu.Kernel, y, x []float32) {
	const stackCols = 32768
	var inputStack [stackCols/BeatCols*preparedBeatBytes + CacheLine]int8
	var guideStack [stackCols/ColsPerByte + CacheLine]int8
	inputBuffer, guideBuffer := inputStack[:], guideStack[:]
	k := NewKernel(id)
	chunks, chunkBytes := k.preparedChunks(len(x))
	if len(x) > stackCols {
		inputBuffer = make([]int8, chunks*chunkBytes+CacheLine)
		guideBuffer = make([]int8, chunks*k.guideEntryBytes()+CacheLine)
	}
	in := Input{AlignLine(inputBuffer, chunks*chunkBytes), chunkBytes, chunks}
	k.prepare(in, x)
	if id == cpu.Generic {
		g.setRowsGeneric(y, 0, in.X)
		return
	}
	w := guided{g, k.writeGuide(guideBuffer, g)}
	striping := k.Stripe(&g.trits, split.MaxSliceBytes)
	for i := range striping.Slices() {
		k.setGroupedSlice(y, w, in, striping.Slice(i))
	}
}

// preparedChunks returns the number and size of the chunks in a prepared vector.
// The generic kernel's chunk is a beat.
func (k *Kernel) preparedChunks(cols int) (chunks, chunkBytes int) {
	if k.ID == cpu.Generic {
		return split.CeilDiv(cols, BeatCols), preparedBeatBytes
	}
	return split.CeilDiv(cols, k.ChunkCols()), k.ChunkCols() / BeatCols * preparedBeatBytes
}

// prepare quantizes x into dst, in the kernel's order and padded with zeros.
func (k *Kernel) prepare(dst Input, x []float32) {
	if k.ID == cpu.Generic {
		prepareGeneric(dst.X, x)
		return
	}
	var scratch [4 * blockCols]int8
	_, chunkBytes := k.preparedChunks(len(x))
	for chunk := 0; len(x) > 0; {
		source := x
		n := min(len(x), SpanCols) / k.ChunkCols()
		if n == 0 {
			var last [maxChunkCols]float32
			copy(last[:], x)
			source, n = last[:], 1
		}
		prepareChunks(k.ID, dst.X[chunk*dst.Step:][:(n-1)*dst.Step+chunkBytes], dst.Step, source, n, scratch[:])
		chunk += n
		x = x[min(len(x), n*k.ChunkCols()):]
	}
}

// A quantizedPart is a few blocks of a vector, in their own order.
type quantizedPart struct {
	codes  [paddedCols]int8
	scales [paddedCols / blockCols]float32
}

// quantizePart quantizes the first paddedCols elements of x, padded with zeros.
func (k *Kernel) quantizePart(codes []int8, scales, x []float32) {
	if len(x) < paddedCols {
		var last [paddedCols]float32
		copy(last[:], x)
		x = last[:]
	}
	const blocks = paddedCols / blockCols
	quantizeBlocks(k.ID, codes[:paddedCols], scales[:blocks], x[:paddedCols], blocks/4)
}

func (g *Grouped) groups() int { return g.trits.Cols / g.groupCols }

// gatherScales copies the scales of some rows to dst, where those of one group are adjacent and the groups are height apart.
func (g *Grouped) gatherScales(dst []float32, first, rows, height int) {
	const together = 64 // rows that stay in cache while their groups go by
	for row := 0; row < rows; row += together {
		for group := range g.groups() {
			g.scales.column(dst[group*height+row:][:min(together, rows-row)], first+row, group)
		}
	}
}

// scalesOf returns what the assembly may read of the scales of rows first to last.
func (g *Grouped) scalesOf(first, last int) []byte {
	s := &g.scales
	return s.Data[first*s.Stride : last*s.Stride+max(s.Stride, s.Size)-s.Size+ScaleWindowBytes]
}

// setGroupedSlice sets the elements of y that belong to the slice.
func (k *Kernel) setGroupedSlice(y []float32, g guided, x Input, s split.Slice) {
	if s.Count > 0 {
		var lanes [split.Streams*lanesBytes + CacheLine]int8
		stride := g.trits.Stride()
		dotGroupedRows(k.ID, &dotGroupedRowsArgs{
			y: y[s.First : s.Last()+1], yApart: 4 * s.Apart, rows: s.Count,
			w: g.trits.Data[s.First*stride : s.Last()*stride+x.Chunks*k.ChunkBytes()], wApart: s.Apart * stride, stride: stride,
			scales: g.scalesOf(s.First, s.Last()), scalesApart: s.Apart * g.scales.Stride, scalesStride: g.scales.Stride,
			x: x.X, xStep: x.Step, chunks: x.Chunks, guide: g.guide,
			lanes: AlignLine(lanes[:], split.Streams*lanesBytes), begin: 1, end: 1,
		})
	}
	k.setLastGroupedRows(y, g, x, s.Leftover)
}

// setLastGroupedRows sets y from row first to the end. It gives every stream the
// same row, and reads a last chunk that would leave the matrix from a copy.
func (k *Kernel) setLastGroupedRows(y []float32, g guided, x Input, first int) {
	for r := first; r < g.trits.Rows; r++ {
		var lanes [split.Streams * lanesBytes]int8
		var last ChunkCopy
		inside, copied := k.SplitRow(g.trits.Data[r*g.trits.Stride():], x.Chunks, &last)
		args := dotGroupedRowsArgs{
			y: y[r : r+1], rows: 1, w: inside, scales: g.scalesOf(r, r), guide: g.guide,
			x: x.X, xStep: x.Step, chunks: len(inside) / k.ChunkBytes(), lanes: lanes[:],
		}
		if !copied {
			args.end = 1
		}
		if args.chunks > 0 {
			dotGroupedRows(k.ID, &args)
		}
		if copied {
			args.w = last[:]
			args.x = x.Span(args.chunks, 1).X
			args.guide = g.guide[args.chunks*k.guideEntryBytes():]
			args.chunks = 1
			args.end = 1
			dotGroupedRows(k.ID, &args)
		}
	}
}

// setGroupedPass sets the rows of a slice's streams in the pass's results, which begin y.
func (k *Kernel) setGroupedPass(y []float32, g guided, p pass, s split.Slice, lanes []int8) {
	m := &g.trits
	k.eachCall(m, p, s, func(c passCall) {
		args := dotGroupedPassArgs{
			y: y[c.First : (p.vectors-1)*m.Rows+c.Last()+1], yApart: 4 * c.Apart, yBack: 4 * c.back, yStride: 4 * m.Rows,
			w: c.w, wApart: c.Apart * m.Stride(), wBack: c.back * m.Stride(), ahead: c.ahead, visits: c.visits,
			scales: g.scalesOf(c.First, c.Last()), scalesApart: c.Apart * g.scales.Stride, scalesBack: c.back * g.scales.Stride,
			x: c.x.X, vectors: p.vectors, chunks: c.x.Chunks,
			guide: g.guide[c.chunk*k.guideEntryBytes():][:c.x.Chunks*k.guideEntryBytes()],
		}
		if c.chunk == 0 {
			args.begin = 1
		}
		if c.lastChunk {
			args.end = 1
		}
		visitBytes := k.passStreams(p) * p.vectors * lanesBytes
		if c.x.Chunks < p.Chunks { // each row's lanes must last from one call to the next
			args.lanesStep = visitBytes
		}
		args.lanes = lanes[:(c.visits-1)*args.lanesStep+visitBytes]
		dotGroupedPass(k.ID, &args)
	})
}
