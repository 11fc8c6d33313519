package tritfmt

import (
	"fmt"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
)

// A Matrix is a ternary matrix in its stored layout. It never changes, so
// goroutines may share it. One from a [File] is valid until that is closed.
type Matrix struct {
	view
	scale float32
}

// Pack makes a matrix from row-major trits, each -1, 0 or +1. It needs 1 to
// 2^24-1 columns and a finite, positive scale. The trits are not kept.
func Pack(trits []int8, rows, cols int, scale float32) (*Matrix, error) {
	switch {
	case rows < 0 || cols < 1:
		return nil, fmt.Errorf("a matrix cannot be %dx%d", rows, cols)
	case cols > maxCols:
		return nil, errTooWide(cols)
	case len(trits)%cols != 0 || len(trits)/cols != rows:
		return nil, fmt.Errorf("%d trits do not make a %dx%d matrix", len(trits), rows, cols)
	}
	if err := checkScale(scale); err != nil {
		return nil, err
	}
	size := rows * ternary.RowBytes(cols)
	data := ternary.AsBytes(ternary.AlignLine(make([]int8, size+ternary.CacheLine), size))[:0]
	for r := range rows {
		var err error
		data, err = appendRow(data, trits[r*cols:][:cols], r)
		if err != nil {
			return nil, err
		}
	}
	return &Matrix{view: view{data: data, rows: rows, cols: cols}, scale: scale}, nil
}

func errTooWide(cols int) error {
	return fmt.Errorf("%d columns could overflow an int32 sum; the limit is %d", cols, maxCols)
}

// Rows returns the number of rows, which is the length of a product.
func (m *Matrix) Rows() int { return m.rows }

// Cols returns the number of columns, which is the length of an input vector.
func (m *Matrix) Cols() int { return m.cols }

// Scale returns the factor that turns a trit into a weight.
func (m *Matrix) Scale() float32 { return m.scale }

// Bytes lends the beats, row after row. The slice is read-only, and valid
// until the matrix's file is closed.
func (m *Matrix) Bytes() []byte {
	m.checkOpen()
	return m.data
}

func (m *Matrix) beats() ternary.Matrix {
	return ternary.Matrix{Data: m.data, Rows: m.rows, Cols: m.cols}
}

// Row decodes row r into dst, which must have length Cols.
// It returns a [*PlaneError] if the row is not valid.
func (m *Matrix) Row(dst []int8, r int) error {
	checkLen("dst", len(dst), m.cols)
	beats, err := m.checkedRow(r)
	if err != nil {
		return err
	}
	ternary.Unpack(dst, beats)
	return nil
}

// checkedRow returns the beats of row r, if they are valid.
func (m *Matrix) checkedRow(r int) ([]byte, error) {
	checkRow(r, m.rows)
	stride := ternary.RowBytes(m.cols)
	beats := m.Bytes()[r*stride:][:stride]
	return beats, m.file.named(checkBeats(m.name, m.cols, uint64(r*stride/beatBytes), beats))
}

// Verify checks this matrix's planes at about the speed of memory, and returns
// a [*PlaneError] for the first bad bit. Unlike [File.Verify] it computes no hash.
func (m *Matrix) Verify() error {
	return m.file.named(mmap.Guard(func() error { return checkBeats(m.name, m.cols, 0, m.Bytes()) }))
}

// MatVec sets y[r] to the exact sum over c of trit[r][c] * x[c]. x must have
// length Cols and y length Rows. It runs on the calling goroutine with the
// best kernel, and allocates nothing.
//
// MatVec does not look for invalid planes. It stays memory-safe on them but its
// result means nothing, so verify the matrix or its file first. See [File] for
// what happens if the file shrinks.
func (m *Matrix) MatVec(y []int32, x []int8) {
	m.matVec(cpu.Best(), y, x)
}

func (m *Matrix) matVec(id cpu.Kernel, y []int32, x []int8) {
	m.checkVectors(len(x), len(y))
	clear(y)
	for col := 0; col < m.cols; col += ternary.SpanCols {
		addProduct(id, y, m.beats(), col, x[col:min(m.cols, col+ternary.SpanCols)])
	}
}

// Apply is a BitLinear layer: it quantizes x as [Quantize] does, multiplies as
// [Matrix.MatVec] does, and sets y to the sums times both scales. x and y must
// not overlap. It allocates nothing.
func (m *Matrix) Apply(y, x []float32) {
	m.checkVectors(len(x), len(y))
	id := cpu.Best()
	multiplier := vec.Multiplier(id, x)
	sums := vec.AsInts(y)
	clear(sums)
	var buf [ternary.SpanCols]int8
	for col := 0; col < m.cols; col += ternary.SpanCols {
		codes := buf[:min(ternary.SpanCols, m.cols-col)]
		vec.Round(id, codes, x[col:], multiplier)
		addProduct(id, sums, m.beats(), col, codes)
	}
	vec.ScaleInts(id, y, sums, m.scale*(1/multiplier))
}
