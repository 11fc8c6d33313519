package ternary

// Products with scale groups through the assembly. gen/grouped.go explains the layouts.

import (
	"encoding/binary"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/split"
)

const lanesBytes = 4 * floatLanes

// A Grouped is a matrix whose rows are cut into equal groups of columns, each with a scale.
type Grouped struct {
	trits     Matrix
	scales    Scales
	groupCols int
	guides    map[int][]int8 // for the assembly, by register width
}

// NewGrouped joins trits and scales. groupCols is the width of a row, or a multiple of BeatCols that divides it.
func NewGrouped(trits Matrix, scales Scales, groupCols int) Grouped {
	g := Grouped{trits: trits, scales: scales, groupCols: groupCols, guides: map[int][]int8{}}
	for _, id := range cpu.Usable() {
		k := NewKernel(id)
		if id != cpu.Generic && trits.Rows > 0 && g.guides[k.width] == nil {
			g.guides[k.width] = k.newGuide(&g)
		}
	}
	return g
}

// GroupCols returns how many columns share a scale.
func (g *Grouped) GroupCols() int { return g.groupCols }

// Scale returns the scale of one weight.
func (g *Grouped) Scale(row, col int) float32 { return g.scales.at(row, col/g.groupCols) }

// Apply sets y to the product with one vector, on the calling goroutine.
func (g *Grouped) Apply(id cpu.Kernel, y, x []float32) {
	const stackCols = 32768
	var stack [stackCols/BeatCols*preparedBeatBytes + CacheLine]int8
	buffer := stack[:]
	k := NewKernel(id)
	chunks, chunkBytes := k.preparedChunks(len(x))
	if len(x) > stackCols {
		buffer = make([]int8, chunks*chunkBytes+CacheLine)
	}
	in := Input{AlignLine(buffer, chunks*chunkBytes), chunkBytes, chunks}
	k.prepare(in, x)
	if id == cpu.Generic {
		g.setRowsGeneric(y, 0, in.X)
		return
	}
	striping := k.Stripe(&g.trits, split.MaxSliceBytes)
	for i := range striping.Slices() {
		k.setGroupedSlice(y, g, in, striping.Slice(i))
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
		source, n := x, min(len(x), SpanCols)/k.ChunkCols()
		if n == 0 {
			var last [maxChunkCols]float32
			copy(last[:], x)
			source, n = last[:], 1
		}
		prepareChunks(k.ID, dst.X[chunk*dst.Step:][:(n-1)*dst.Step+chunkBytes], dst.Step, source, n, scratch[:])
		chunk, x = chunk+n, x[min(len(x), n*k.ChunkCols()):]
	}
}

func (g *geometry) guideEntryBytes() int { return 2 * g.width }

// newGuide tells the assembly, for each chunk of any row, where its blocks find their scales.
func (k *Kernel) newGuide(g *Grouped) []int8 {
	const noByte = 0xff
	chunks, quads, size := split.CeilDiv(g.trits.Cols, k.ChunkCols()), k.width/16, g.scales.Size
	var buffer []int8
	guide := growAligned(&buffer, chunks*k.guideEntryBytes())
	for chunk := range chunks {
		entry := AsBytes(guide[chunk*k.guideEntryBytes():])
		firstGroup := chunk * k.ChunkCols() / g.groupCols
		for lane := range k.width / 4 {
			// Padding gets a scale of 0, and so does the lower half of a BF16.
			pattern := [4]byte{noByte, noByte, noByte, noByte}
			if col := chunk*k.ChunkCols() + (lane/4+lane%4/2*quads)*BeatCols; col < g.trits.Cols {
				at := byte((col/g.groupCols - firstGroup) * size)
				for i := range byte(size) {
					pattern[4-size+int(i)] = at + i
				}
			}
			if k.width == 64 { // AVX-512 numbers 16-bit words
				pattern = [4]byte{pattern[0] / 2, 0, pattern[2] / 2, 0}
			}
			copy(entry[4*lane:], pattern[:])
		}
		binary.LittleEndian.PutUint32(entry[k.width:], uint32(firstGroup*size))
		binary.LittleEndian.PutUint32(entry[k.width+4:], uint32(chunk*k.width%lanesBytes))
	}
	return guide
}

// scalesOf returns what the assembly may read of the scales of rows first to last.
func (g *Grouped) scalesOf(first, last int) []byte {
	s := &g.scales
	return s.Data[first*s.Stride : last*s.Stride+max(s.Stride, s.Size)-s.Size+ScaleWindowBytes]
}

// setGroupedSlice sets the elements of y that belong to the slice.
func (k *Kernel) setGroupedSlice(y []float32, g *Grouped, x Input, s split.Slice) {
	first, count, leftover := s.First, s.Count, s.Leftover
	if count > 0 {
		var lanes [split.Streams*lanesBytes + CacheLine]int8
		m, apart := g.trits, s.Apart
		stride, last := m.Stride(), first+(split.Streams-1)*apart+count-1
		dotGroupedRows(k.ID, &dotGroupedRowsArgs{
			y: y[first : last+1], yApart: 4 * apart, rows: count,
			w: m.Data[first*stride : last*stride+x.Chunks*k.ChunkBytes()], wApart: apart * stride, stride: stride,
			scales: g.scalesOf(first, last), scalesApart: apart * g.scales.Stride, scalesStride: g.scales.Stride,
			x: x.X, xStep: x.Step, chunks: x.Chunks, guide: g.guides[k.width],
			lanes: AlignLine(lanes[:], split.Streams*lanesBytes), begin: 1, end: 1,
		})
	}
	k.setLastGroupedRows(y, g, x, leftover)
}

// setLastGroupedRows sets y from row first to the end. It gives every stream the
// same row, and reads a last chunk that would leave the matrix from a copy.
func (k *Kernel) setLastGroupedRows(y []float32, g *Grouped, x Input, first int) {
	for r := first; r < g.trits.Rows; r++ {
		var lanes [split.Streams * lanesBytes]int8
		var last ChunkCopy
		inside, copied := k.SplitRow(g.trits.Data[r*g.trits.Stride():], x.Chunks, &last)
		args := dotGroupedRowsArgs{
			y: y[r : r+1], rows: 1, w: inside, scales: g.scalesOf(r, r), guide: g.guides[k.width],
			x: x.X, xStep: x.Step, chunks: len(inside) / k.ChunkBytes(), lanes: lanes[:], end: 1,
		}
		if args.chunks > 0 {
			dotGroupedRows(k.ID, &args)
		}
		if n := args.chunks; copied {
			args.w, args.x, args.guide, args.chunks = last[:], x.Span(n, 1).X, args.guide[n*k.guideEntryBytes():], 1
			dotGroupedRows(k.ID, &args)
		}
	}
}

// bandLanesBytes is the scratch that setGroupedPass needs.
const bandLanesBytes = bandResults * lanesBytes

// setGroupedPass sets count rows from first on of the pass's results, which begin y.
func (k *Kernel) setGroupedPass(y []float32, g *Grouped, p pass, b band, lanes []int8) {
	first, count := b.first, b.count
	m, last := g.trits, first+count-1
	stride, spans := m.Stride(), p.spans()
	args := dotGroupedPassArgs{
		y: y[first : (p.vectors-1)*m.Rows+last+1], yStride: 4 * m.Rows, rows: count, vectors: p.vectors,
		stride: stride, ahead: passAheadRows * stride, scales: g.scalesOf(first, last), scalesStride: g.scales.Stride,
		lanes: lanes[:count*p.vectors*lanesBytes], begin: 1,
	}
	if spans.Parts > 1 { // each row's lanes must last from one call to the next
		args.lanesStep = k.passRows * p.vectors * lanesBytes
	}
	for i := range spans.Parts {
		chunk, n := spans.Part(i)
		args.w = m.Data[first*stride+chunk*k.ChunkBytes() : last*stride+(chunk+n)*k.ChunkBytes()]
		args.x, args.chunks = p.X[chunk*p.Step:][:n*p.Step], n
		args.guide = g.guides[k.width][chunk*k.guideEntryBytes():][:n*k.guideEntryBytes()]
		if i == spans.Parts-1 {
			args.end = 1
		}
		dotGroupedPass(k.ID, &args)
		args.begin = 0
	}
}
