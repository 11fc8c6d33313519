package tritfmt

// Exact products through the assembly. The routines multiply with each weight
// plus one and add to y, so y starts as minus the sum of x.

import "github.com/tritfmt/tritfmt/internal/kernel/cpu"

// spanCols is the most columns that one assembly call covers. It keeps the
// kernels' sums far from overflow, and a reordered x small enough for the stack.
const spanCols = 16384

// reorder writes x to dst in the kernel's order, padded with zeros, and returns its sum.
func (k *kernel) reorder(dst input, x []int8) (sum int32) {
	for chunk := 0; len(x) > 0; {
		source, n := x, min(len(x), spanCols)/k.chunkCols()
		if n == 0 {
			var last [maxChunkCols]int8
			copy(last[:], x)
			source, n = last[:], 1
		}
		sum += reorderChunks(k.id, dst.x[chunk*dst.step:][:(n-1)*dst.step+k.chunkCols()], dst.step, source, n)
		chunk, x = chunk+n, x[min(len(x), n*k.chunkCols()):]
	}
	return sum
}

func addToEach(y []int32, value int32) {
	for i := range y {
		y[i] += value
	}
}

func setEach(y []int32, value int32) {
	for i := range y {
		y[i] = value
	}
}

// addProduct adds to y the products of x with the columns of m from col on.
// x has at most spanCols elements.
func (k *kernel) addProduct(y []int32, m *Matrix, col int, x []int8) {
	if k.id == cpu.Generic {
		addProductGeneric(y, m.data, col, rowBytes(m.cols), x)
		return
	}
	var buf [spanCols + cacheLine]int8
	in := input{step: k.chunkCols(), chunks: ceilDiv(len(x), k.chunkCols())}
	in.x = alignLine(buf[:], in.chunks*in.step)
	addToEach(y, -k.reorder(in, x))
	s, chunk := k.stripe(m, maxSliceBytes), col/k.chunkCols()
	for i := range s.slices() {
		first, count, leftover := s.slice(i)
		k.addStreams(y, m, chunk, in, first, count, s.perStream)
		k.addLastRows(y, m, chunk, in, leftover)
	}
}

func (k *kernel) stripe(m *Matrix, sliceBytes int) striping {
	return stripe(m.rows, k.inPlaceRows(m), rowBytes(m.cols), sliceBytes)
}

// setSlice sets the elements of y that belong to slice i, given all of x.
func (k *kernel) setSlice(y []int32, m *Matrix, x input, xSum int32, s striping, i int) {
	first, count, leftover := s.slice(i)
	for stream := range streams {
		setEach(y[first+stream*s.perStream:][:count], -xSum)
	}
	for chunk, n := 0, spanCols/k.chunkCols(); chunk < x.chunks; chunk += n {
		k.addStreams(y, m, chunk, x.span(chunk, min(n, x.chunks-chunk)), first, count, s.perStream)
	}
	k.setLastRows(y, m, x, xSum, leftover)
}

// setLastRows sets y from row first to the end, given all of x.
func (k *kernel) setLastRows(y []int32, m *Matrix, x input, xSum int32, first int) {
	setEach(y[first:], -xSum)
	for chunk, n := 0, spanCols/k.chunkCols(); chunk < x.chunks && first < m.rows; chunk += n {
		k.addLastRows(y, m, chunk, x.span(chunk, min(n, x.chunks-chunk)), first)
	}
}

// addStreams adds to count rows from first on in each stream their products with
// x, which begins at the given chunk.
func (k *kernel) addStreams(y []int32, m *Matrix, chunk int, x input, first, count, apart int) {
	if count == 0 {
		return
	}
	// Slicing to the exact extent is the assembly's bounds check.
	stride, last := rowBytes(m.cols), first+(streams-1)*apart+count-1
	dotRows(k.id, &dotRowsArgs{
		y: y[first : last+1], yApart: 4 * apart,
		w: m.data[first*stride+chunk*k.chunkBytes() : last*stride+(chunk+x.chunks)*k.chunkBytes()], wApart: apart * stride,
		stride: stride, rows: count, x: x.x, xStep: x.step, chunks: x.chunks,
	})
}

// addLastRows is addStreams for the rows from first to the end. Where they are too
// few, or cannot be read in place, it gives every stream the same row.
func (k *kernel) addLastRows(y []int32, m *Matrix, chunk int, x input, first int) {
	count := max(0, k.inPlaceRows(m)-first) / streams
	k.addStreams(y, m, chunk, x, first, count, count)
	for r := first + streams*count; r < m.rows; r++ {
		var sums [streams]int32
		var last chunkCopy
		inside, copied := k.splitRow(m.data[r*rowBytes(m.cols)+chunk*k.chunkBytes():], x.chunks, &last)
		args := dotRowsArgs{y: sums[:], yApart: 4, w: inside, rows: 1, x: x.x, xStep: x.step, chunks: len(inside) / k.chunkBytes()}
		if args.chunks > 0 {
			dotRows(k.id, &args)
		}
		if copied {
			args.w, args.x, args.chunks = last[:], x.span(args.chunks, 1).x, 1
			dotRows(k.id, &args)
		}
		y[r] += sums[0]
	}
}

// addPass adds to count rows from first on their products with the pass, whose results begin y.
func (k *kernel) addPass(y []int32, m *Matrix, p pass, first, count int) {
	var scratch [passScratchBytes + cacheLine]int8
	stride, spans := rowBytes(m.cols), p.spans()
	args := dotPassArgs{
		y: y[first : (p.vectors-1)*m.rows+first+count], yStride: 4 * m.rows, rows: count, vectors: p.vectors,
		stride: stride, ahead: passAheadRows * stride, scratch: alignLine(scratch[:], k.passRows*p.vectors*k.width),
	}
	for i := range spans.parts {
		chunk, n := spans.part(i)
		args.w = m.data[first*stride+chunk*k.chunkBytes() : (first+count-1)*stride+(chunk+n)*k.chunkBytes()]
		args.x = p.x[chunk*p.step:][:n*p.step]
		args.chunks, args.firstLap, args.laps = n, (n-1)%lapChunks+1, ceilDiv(n, lapChunks)
		dotPass(k.id, &args)
	}
}

// addTiles adds to count rows from first on their products with a batch that has
// one vector to a pass. tile is tileBytes of scratch.
func (k *kernel) addTiles(y []int32, m *Matrix, b *batch, first, count int, tile []int8) {
	stride, vectors, xStride := rowBytes(m.cols), b.passes.things, b.vectorBytes()
	turns := vectors / k.tileVectors
	spans := partsOfAtMost(b.chunks, k.tileChunks)
	for i := range spans.parts {
		chunk, n := spans.part(i)
		for row := first; row < first+count; row += k.tileRows {
			w := m.data[row*stride+chunk*k.chunkBytes():][:(k.tileRows-1)*stride+n*k.chunkBytes()]
			decodeTile(k.id, tile[:k.tileRows*n*k.chunkCols()], w, stride, n, k.tileRows*stride)
			y, x := y[row:][:(vectors-1)*m.rows+k.tileRows], b.x[chunk*k.chunkCols():]
			dotTile(k.id, y, 4*m.rows, tile, n, x, xStride, turns)
			if v := turns * k.tileVectors; v < vectors {
				dotTileSingly(k.id, y[v*m.rows:], 4*m.rows, tile, n, x[v*xStride:], xStride, vectors-v)
			}
		}
	}
}
