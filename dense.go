package tritfmt

import (
	"github.com/tritfmt/tritfmt/internal/cpu"
	"github.com/tritfmt/tritfmt/internal/vec"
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
	j := d.job(cpu.Best(), y, x, 1)
	for i := range j.slices() {
		j.multiply(i)
	}
}

// A denseJob is a dense product with a batch, cut into slices.
type denseJob struct {
	striping
	kernel  cpu.Kernel
	w       *Dense
	y, x    []float32
	vectors int
}

func (d *Dense) job(k cpu.Kernel, y, x []float32, workers int) denseJob {
	d.checkOpen()
	s := stripe(d.rows, d.rows, d.stride(), sliceBytesFor(int64(len(d.data)), workers))
	return denseJob{s, k, d, y, x, d.checkBatch(len(x), len(y))}
}

func (j *denseJob) multiply(slice int) {
	d := j.w
	first, count, leftover := j.slice(slice)
	for v := range j.vectors {
		y, x := j.y[v*d.rows:][:d.rows], j.x[v*d.cols:][:d.cols]
		if count > 0 {
			vec.DotRows(j.kernel, y[first:], d.data[first*d.stride():], d.dtype.elementBytes(), x, count, j.perStream)
		}
		for r := leftover; r < d.rows; r++ {
			vec.DotRows(j.kernel, y[r:], d.data[r*d.stride():], d.dtype.elementBytes(), x, 1, 0)
		}
	}
}
