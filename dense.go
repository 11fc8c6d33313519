package tritfmt

import (
	"encoding/binary"
	"math"

	"github.com/tritfmt/tritfmt/internal/bf16"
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
	row := d.Bytes()[r*d.stride():]
	if d.dtype == BF16 {
		for c := range dst {
			dst[c] = bf16.ToFloat32(binary.LittleEndian.Uint16(row[2*c:]))
		}
		return
	}
	for c := range dst {
		dst[c] = math.Float32frombits(binary.LittleEndian.Uint32(row[4*c:]))
	}
}

func (d *Dense) stride() int { return d.cols * d.dtype.elementBytes() }
