package tritfmt

import (
	"encoding/binary"
	"unsafe"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/split"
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

// asFloat32s views little-endian bytes as floats, if the host's byte order and
// the bytes' alignment allow it.
func asFloat32s(b []byte) ([]float32, bool) {
	if len(b) == 0 {
		return nil, true
	}
	p := unsafe.Pointer(unsafe.SliceData(b))
	aligned := uintptr(p)%4 == 0
	littleEndian := binary.NativeEndian.Uint16([]byte{1, 0}) == 1
	if !aligned || !littleEndian {
		return nil, false
	}
	return unsafe.Slice((*float32)(p), len(b)/4), true
}

// Row copies row r into dst, which must have length Cols. BF16 widens exactly.
func (d *Dense) Row(dst []float32, r int) {
	checkLen("dst", len(dst), d.cols)
	checkRow(r, d.rows)
	vec.Widen(dst, d.Bytes()[r*d.stride():], d.dtype.elementBytes())
}

func (d *Dense) stride() int { return d.cols * d.dtype.elementBytes() }

func (d *Dense) floats() vec.Matrix {
	return vec.Matrix{Data: d.data, Rows: d.rows, Cols: d.cols, ElementBytes: d.dtype.elementBytes()}
}

// MatVec sets y to the product with x, in float32. x must have length Cols and y
// length Rows, and they must not overlap. It runs on the calling goroutine and
// allocates nothing. Every CPU rounds in the same order, and so gets the same bits.
func (d *Dense) MatVec(y, x []float32) {
	d.checkVectors(len(x), len(y))
	var product vec.Product
	product.Plan(cpu.Best(), y, d.floats(), x, 1, 1)
	for task := range product.Tasks() {
		product.Multiply(task)
	}
}

// MulDense is [Dense.MatVec] on all workers, for a batch laid out as in [Engine.Mul].
// One call for several vectors is faster than a call for each, and gives the same bits.
func (e *Engine) MulDense(y []float32, w *Dense, x []float32) {
	e.lock()
	defer e.mu.Unlock()
	w.checkOpen()
	vectors := w.checkBatch(len(x), len(y))
	if e.denseTask == nil {
		e.denseTask = func(_, task int) { e.dense.Multiply(task) }
	}
	defer e.dense.Forget()

	// A long batch goes in equal rounds, which bounds the copy of its vectors.
	const (
		roundFloats     = 1 << 18
		enoughForStrips = 64
	)
	rounds := split.AtMost(vectors, max(enoughForStrips, roundFloats/max(1, w.cols)))
	for i := range rounds.Parts {
		first, n := rounds.Part(i)
		e.dense.Plan(e.kernel, y[first*w.rows:][:n*w.rows], w.floats(), x[first*w.cols:][:n*w.cols], n, e.pool.Workers())
		e.run(e.dense.Tasks(), int64(len(w.data))*int64(n), e.denseTask)
	}
}
