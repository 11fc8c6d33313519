package tritfmt

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/kernel/split"
)

const (
	maxNameBytes = 1024
	maxRank      = 4

	// minRecordBytes is a record with a one-byte name and one dimension.
	minRecordBytes = 2 + 1 + 4 + 4 + 4 + 4 + 8 + 8
)

// A record is one entry of the tensor table. The reader and the writer hold
// it to the same rules.
type record struct {
	name   string
	dtype  DType
	rank   uint8
	dims   [maxRank]uint32
	scale  float32
	offset uint64 // from the start of the payload
	size   uint64
}

func checkName(name string) error {
	if name == "" || len(name) > maxNameBytes {
		return formatErrorf("tensor name of %d bytes, want 1 to %d", len(name), maxNameBytes)
	}
	if !utf8.ValidString(name) {
		return formatErrorf("tensor name %q is not valid UTF-8", name)
	}
	return nil
}

func checkTypeAndRank(dtype DType, rank int) error {
	switch {
	case dtype > BF16:
		return formatErrorf("unknown dtype %d", dtype)
	case rank < 1 || rank > maxRank:
		return formatErrorf("ndim is %d, want 1 to %d", rank, maxRank)
	case dtype == Trit && rank != 2:
		return formatErrorf("a ternary tensor must be 2-D, but ndim is %d", rank)
	}
	return nil
}

func checkScale(scale float32) error {
	if scale > 0 && scale <= math.MaxFloat32 {
		return nil
	}
	return formatErrorf("scale %v is not finite and positive", scale)
}

// sizeOfShape returns the byte length that the record's type and shape call for.
func (r *record) sizeOfShape() (uint64, error) {
	if r.dtype == Trit {
		if r.dims[1] == 0 {
			return 0, formatErrorf("a ternary tensor must have at least one column")
		}
		return uint64(r.dims[0]) * split.CeilDiv(uint64(r.dims[1]), beatCols) * beatBytes, nil
	}
	size := uint64(1)
	factors := [maxRank + 1]uint32{}
	copy(factors[:], r.dims[:])
	factors[r.rank] = uint32(r.dtype.elementBytes())
	for _, factor := range factors[:r.rank+1] {
		var overflow uint64
		overflow, size = bits.Mul64(size, uint64(factor))
		if overflow != 0 {
			return 0, formatErrorf("the product of shape %v overflows", r.dims[:r.rank])
		}
	}
	return size, nil
}

func (r *record) shape() []int {
	shape := make([]int, r.rank)
	for i := range shape {
		shape[i] = int(r.dims[i])
	}
	return shape
}

// decode reads and checks one record, all but its place in the payload.
func (r *record) decode(c *cursor) error {
	r.name = string(c.bytes(int(c.uint16())))
	if c.short {
		return c.truncated()
	}
	if err := checkName(r.name); err != nil {
		return err
	}
	if err := r.decodeFields(c); err != nil {
		return inTensor(r.name, err)
	}
	return nil
}

func (r *record) decodeFields(c *cursor) error {
	r.dtype = DType(c.uint8())
	r.rank = c.uint8()
	reserved := c.uint16()
	if c.short {
		return c.truncated()
	}
	if err := checkTypeAndRank(r.dtype, int(r.rank)); err != nil {
		return err
	}
	for i := range r.rank {
		r.dims[i] = c.uint32()
	}
	r.scale = math.Float32frombits(c.uint32())
	flags := c.uint32()
	r.offset = c.uint64()
	r.size = c.uint64()

	want, err := r.sizeOfShape()
	switch {
	case c.short:
		return c.truncated()
	case reserved != 0:
		return formatErrorf("reserved bytes are 0x%04x, want 0", reserved)
	case flags != 0:
		return formatErrorf("unknown tensor flags 0x%x", flags)
	case err != nil:
		return err
	case r.offset%alignment != 0:
		return formatErrorf("offset %d is not a multiple of %d", r.offset, alignment)
	case r.size != want:
		return formatErrorf("byte_len is %d, but %v of shape %v takes %d", r.size, r.dtype, r.dims[:r.rank], want)
	case uint64(slices.Max(r.dims[:])) > math.MaxInt:
		return formatErrorf("shape %v is too large for a 32-bit program", r.dims[:r.rank])
	}
	return checkScale(r.scale)
}

func (r *record) appendTo(b []byte) []byte {
	le := binary.LittleEndian
	b = le.AppendUint16(b, uint16(len(r.name)))
	b = append(b, r.name...)
	b = append(b, byte(r.dtype), r.rank, 0, 0)
	for _, dim := range r.dims[:r.rank] {
		b = le.AppendUint32(b, dim)
	}
	b = le.AppendUint32(b, math.Float32bits(r.scale))
	b = le.AppendUint32(b, 0) // flags
	b = le.AppendUint64(b, r.offset)
	return le.AppendUint64(b, r.size)
}
