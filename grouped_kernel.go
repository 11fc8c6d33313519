package tritfmt

// Products with scale groups through the assembly. gen/grouped.go explains the layouts.

import (
	"encoding/binary"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

const (
	lanesBytes = 4 * floatLanes

	// scaleWindowBytes is the most that the assembly reads from a scale on.
	scaleWindowBytes = 32
)

// preparedChunks returns the number and size of the chunks in a prepared vector.
// The generic kernel's chunk is a beat.
func (k *kernel) preparedChunks(cols int) (chunks, chunkBytes int) {
	if k.id == cpu.Generic {
		return ceilDiv(cols, beatCols), preparedBeatBytes
	}
	return ceilDiv(cols, k.chunkCols()), k.chunkCols() / beatCols * preparedBeatBytes
}

// prepare quantizes x into dst, in the kernel's order and padded with zeros.
func (k *kernel) prepare(dst input, x []float32) {
	if k.id == cpu.Generic {
		prepareGeneric(dst.x, x)
		return
	}
	var scratch [4 * blockCols]int8
	_, chunkBytes := k.preparedChunks(len(x))
	for chunk := 0; len(x) > 0; {
		source, n := x, min(len(x), spanCols)/k.chunkCols()
		if n == 0 {
			var last [maxChunkCols]float32
			copy(last[:], x)
			source, n = last[:], 1
		}
		prepareChunks(k.id, dst.x[chunk*dst.step:][:(n-1)*dst.step+chunkBytes], dst.step, source, n, scratch[:])
		chunk, x = chunk+n, x[min(len(x), n*k.chunkCols()):]
	}
}

func (g *geometry) guideEntryBytes() int { return 2 * g.width }

// newGuide tells the assembly, for each chunk of any row, where its blocks find their scales.
func (k *kernel) newGuide(g *Grouped) []int8 {
	const noByte = 0xff
	chunks, quads, size := ceilDiv(g.Cols(), k.chunkCols()), k.width/16, g.scales.size
	var buffer []int8
	guide := growAligned(&buffer, chunks*k.guideEntryBytes())
	for chunk := range chunks {
		entry := asBytes(guide[chunk*k.guideEntryBytes():])
		firstGroup := chunk * k.chunkCols() / g.groupCols
		for lane := range k.width / 4 {
			// Padding gets a scale of 0, and so does the lower half of a BF16.
			pattern := [4]byte{noByte, noByte, noByte, noByte}
			if col := chunk*k.chunkCols() + (lane/4+lane%4/2*quads)*beatCols; col < g.Cols() {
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
	return s.data[first*s.stride : last*s.stride+max(s.stride, s.size)-s.size+scaleWindowBytes]
}

// setGroupedSlice sets the elements of y that belong to slice i.
func (k *kernel) setGroupedSlice(y []float32, g *Grouped, x input, s striping, i int) {
	first, count, leftover := s.slice(i)
	if count > 0 {
		var lanes [streams*lanesBytes + cacheLine]int8
		m, apart := g.trits, s.perStream
		stride, last := rowBytes(m.cols), first+(streams-1)*apart+count-1
		dotGroupedRows(k.id, &dotGroupedRowsArgs{
			y: y[first : last+1], yApart: 4 * apart, rows: count,
			w: m.data[first*stride : last*stride+x.chunks*k.chunkBytes()], wApart: apart * stride, stride: stride,
			scales: g.scalesOf(first, last), scalesApart: apart * g.scales.stride, scalesStride: g.scales.stride,
			x: x.x, xStep: x.step, chunks: x.chunks, guide: g.guides[k.width],
			lanes: alignLine(lanes[:], streams*lanesBytes), begin: 1, end: 1,
		})
	}
	k.setLastGroupedRows(y, g, x, leftover)
}

// setLastGroupedRows sets y from row first to the end. It gives every stream the
// same row, and reads a last chunk that would leave the matrix from a copy.
func (k *kernel) setLastGroupedRows(y []float32, g *Grouped, x input, first int) {
	for r := first; r < g.Rows(); r++ {
		var lanes [streams * lanesBytes]int8
		var last chunkCopy
		inside, copied := k.splitRow(g.trits.data[r*rowBytes(g.Cols()):], x.chunks, &last)
		args := dotGroupedRowsArgs{
			y: y[r : r+1], rows: 1, w: inside, scales: g.scalesOf(r, r), guide: g.guides[k.width],
			x: x.x, xStep: x.step, chunks: len(inside) / k.chunkBytes(), lanes: lanes[:], end: 1,
		}
		if args.chunks > 0 {
			dotGroupedRows(k.id, &args)
		}
		if n := args.chunks; copied {
			args.w, args.x, args.guide, args.chunks = last[:], x.span(n, 1).x, args.guide[n*k.guideEntryBytes():], 1
			dotGroupedRows(k.id, &args)
		}
	}
}

// bandLanesBytes is the scratch that setGroupedPass needs.
const bandLanesBytes = bandResults * lanesBytes

// setGroupedPass sets count rows from first on of the pass's results, which begin y.
func (k *kernel) setGroupedPass(y []float32, g *Grouped, p pass, first, count int, lanes []int8) {
	m, last := g.trits, first+count-1
	stride, spans := rowBytes(m.cols), p.spans()
	args := dotGroupedPassArgs{
		y: y[first : (p.vectors-1)*m.rows+last+1], yStride: 4 * m.rows, rows: count, vectors: p.vectors,
		stride: stride, ahead: passAheadRows * stride, scales: g.scalesOf(first, last), scalesStride: g.scales.stride,
		lanes: lanes[:count*p.vectors*lanesBytes], begin: 1,
	}
	if spans.parts > 1 { // each row's lanes must last from one call to the next
		args.lanesStep = k.passRows * p.vectors * lanesBytes
	}
	for i := range spans.parts {
		chunk, n := spans.part(i)
		args.w = m.data[first*stride+chunk*k.chunkBytes() : last*stride+(chunk+n)*k.chunkBytes()]
		args.x, args.chunks = p.x[chunk*p.step:][:n*p.step], n
		args.guide = g.guides[k.width][chunk*k.guideEntryBytes():][:n*k.guideEntryBytes()]
		if i == spans.parts-1 {
			args.end = 1
		}
		dotGroupedPass(k.id, &args)
		args.begin = 0
	}
}
