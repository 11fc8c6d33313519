package tritfmt

import (
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// A Dense is an F32 or BF16 tensor seen as a matrix: its last dimension is the
// columns and the others are the rows, so a vector is one row. It never
// changes, so goroutines may share it. It is valid until its [File] is closed.
type Dense struct {
	view
	dtype DType
}

// Rows returns the number of rows, which is the length of a product.
func (d *Dense) Rows() int { return d.rows }

// Cols returns the number of columns, which is the length of an input vector.
func (d *Dense) Cols() int { return d.cols }

// Type returns [F32] or [BF16].
func (d *Dense) Type() DType { return d.dtype }

// Bytes lends the elements, little-endian and row after row. The slice is
// read-only, and valid until the tensor's file is closed.
func (d *Dense) Bytes() []byte {
	d.checkOpen()
	return d.data
}

// Floats lends the elements of an F32 tensor without a copy. The slice is
// read-only, and valid until the tensor's file is closed.
//
// It reports false for BF16, on a big-endian host, and if [Parse] was given
// bytes that are not aligned to four. [Dense.Row] works in every case.
func (d *Dense) Floats() ([]float32, bool) {
	data := d.Bytes()
	if d.dtype != F32 {
		return nil, false
	}
	return asFloat32s(data)
}

// Row copies row r into dst, which must have length Cols. BF16 widens exactly.
func (d *Dense) Row(dst []float32, r int) {
	checkLen("dst", len(dst), d.cols)
	checkRow(r, d.rows)
	vec.Widen(dst, d.Bytes()[r*d.stride():], d.dtype.elementBytes())
}

func (d *Dense) stride() int { return d.cols * d.dtype.elementBytes() }

// MatVec sets y to the product with x, in float32. x must have length Cols and y
// length Rows, and they must not overlap. It runs on the calling goroutine and
// allocates nothing. Every CPU rounds in the same order, and so gets the same bits.
func (d *Dense) MatVec(y, x []float32) {
	d.checkVectors(len(x), len(y))
	j := denseJob{kernel: cpu.Best()}
	j.plan(y, d, x, 1, 1)
	for i := range j.slices() {
		j.multiply(i)
	}
}

// MulDense is [Dense.MatVec] on all workers, for a batch laid out as in [Engine.Mul].
// One call for several vectors is faster than a call for each, and gives the same bits.
func (e *Engine) MulDense(y []float32, w *Dense, x []float32) {
	e.lock()
	defer e.mu.Unlock()
	w.checkOpen()
	vectors := w.checkBatch(len(x), len(y))
	j := &e.dense
	j.kernel = e.kernel.id
	defer j.forget()
	// A long batch goes in equal rounds, which bounds the copy of its vectors.
	const denseRoundFloats, enoughForStrips = 1 << 18, 64
	rounds := ceilDiv(vectors, max(enoughForStrips, denseRoundFloats/max(1, w.cols)))
	for first := 0; first < vectors; rounds-- {
		n := ceilDiv(vectors-first, rounds)
		j.plan(y[first*w.rows:][:n*w.rows], w, x[first*w.cols:][:n*w.cols], n, e.pool.Workers())
		e.run(j.slices(), int64(len(w.data))*int64(n), e.denseTask)
		first += n
	}
}

// A denseJob is one round of a dense product, cut into slices, and the scratch that rounds reuse.
type denseJob struct {
	kernel  cpu.Kernel
	w       *Dense
	y, x    []float32
	vectors int

	// A slice is a band of consecutive rows if x is in batch, and otherwise comes from striping.
	bandRows int
	batch    vec.Batch
	striping striping
}

func (j *denseJob) plan(y []float32, w *Dense, x []float32, vectors, workers int) {
	j.w, j.y, j.x, j.vectors, j.bandRows = w, y, x, vectors, 0
	sliceBytes := sliceBytesFor(int64(len(w.data)), workers)
	if vec.CanBatch(j.kernel, w.cols, vectors) && w.rows >= vec.BatchRows {
		j.bandRows = max(1, sliceBytes/w.stride()/vec.BatchRows) * vec.BatchRows
		j.batch.Set(j.kernel, x, w.cols)
		return
	}
	j.striping = stripe(w.rows, w.rows, w.stride(), sliceBytes)
}

// forget drops the references to the caller's memory.
func (j *denseJob) forget() { j.w, j.y, j.x = nil, nil, nil }

func (j *denseJob) slices() int {
	if j.bandRows > 0 {
		return ceilDiv(j.w.rows/vec.BatchRows*vec.BatchRows, j.bandRows)
	}
	return j.striping.slices()
}

func (j *denseJob) multiply(slice int) {
	if j.bandRows > 0 {
		j.multiplyBand(slice)
		return
	}
	d, elementBytes := j.w, j.w.dtype.elementBytes()
	first, count, leftover := j.striping.slice(slice)
	for v := range j.vectors {
		y, x := j.y[v*d.rows:][:d.rows], j.x[v*d.cols:][:d.cols]
		if count > 0 {
			vec.DotRows(j.kernel, y[first:], d.data[first*d.stride():], elementBytes, x, count, j.striping.perStream)
		}
		for r := leftover; r < d.rows; r++ {
			vec.DotRows(j.kernel, y[r:], d.data[r*d.stride():], elementBytes, x, 1, 0)
		}
	}
}

func (j *denseJob) multiplyBand(band int) {
	d, first := j.w, band*j.bandRows
	multiply := func(first, rows int) {
		j.batch.DotRows(j.y[first:], d.rows, d.data[first*d.stride():], d.dtype.elementBytes(), rows)
	}
	multiply(first, min(j.bandRows, (d.rows-first)/vec.BatchRows*vec.BatchRows))
	if band == j.slices()-1 && d.rows%vec.BatchRows != 0 {
		multiply(d.rows-vec.BatchRows, vec.BatchRows) // the rows left over, and some of this band's again
	}
}
