// Package v0 reads version 0 of the .trit format, for tritc upgrade alone.
//
// All fields are little-endian and unaligned:
//
//	file:   "TRIT", u32 0, u32 config_len, config, u32 count, records, payload
//	record: u16 name_len, name, u8 dtype, u8 ndim, u32 dims[ndim], f32 scale, u64 offset, u64 byte_len
//
// A ternary tensor has four two-bit codes in each byte, low bits first, and
// its rows follow one another without padding.
package v0

import (
	"errors"
	"fmt"
	"math"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

const (
	maxHeaderSize = 128 << 20
	minRecordSize = 24

	dtypeF32  = 0
	dtypeTrit = 1
)

var interleaved = &checkpoint.Encoding{
	Name: "v0", BlockLen: 4, BlockSize: 1, Ternary: true, Illegal: "illegal code 11 (0b11)",
	Decode: func(dst []float32, src []byte) {
		codes := [4]float32{0, 1, -1, float32(math.NaN())}
		for i, b := range src {
			four := dst[4*i : 4*i+4]
			four[0], four[1], four[2], four[3] = codes[b&3], codes[b>>2&3], codes[b>>4&3], codes[b>>6]
		}
	},
}

type record struct {
	name         string
	dtype        uint64
	dims         []uint64
	scale        float32
	offset, size uint64
}

// Read returns the model in a version 0 file. It reads only the header.
func Read(f checkpoint.File) (*checkpoint.Model, error) {
	c := checkpoint.NewCursor(f, maxHeaderSize)
	if string(c.Bytes(4)) != "TRIT" {
		c.Failf("bad magic: not a .trit file")
	}
	switch version := c.Uint(4); version {
	case 0:
	case 1:
		c.Failf("the file is already version 1 and needs no upgrade")
	default:
		c.Failf("unsupported .trit version %d", version)
	}
	configSize := c.Uint(4)
	if configSize > checkpoint.MaxConfigSize {
		c.Failf("the config has %d bytes, over the limit of %d", configSize, checkpoint.MaxConfigSize)
	}
	model := &checkpoint.Model{Config: c.Bytes(configSize)}
	records := readRecords(c)
	if c.Err() != nil {
		return nil, c.Err()
	}

	layout := checkpoint.Layout{File: f, Start: c.Pos()}
	for _, r := range records {
		t, err := r.tensor(f)
		if err != nil {
			return nil, f.Errorf("tensor %q: %w", r.name, err)
		}
		if t.Values.Storage().Offset, err = layout.Claim(r.name, r.offset, int64(r.size)); err != nil {
			return nil, err
		}
		model.Tensors = append(model.Tensors, t)
	}
	if _, err := layout.Check(); err != nil {
		return nil, err
	}
	return model, nil
}

func readRecords(c *checkpoint.Cursor) []record {
	count := c.Uint(4)
	if count > checkpoint.MaxTensors {
		c.Failf("%d tensors are over the limit of %d", count, checkpoint.MaxTensors)
	}
	if !c.Holds(count, minRecordSize) {
		return nil
	}
	records := make([]record, count)
	for i := range records {
		records[i] = record{
			name:   string(c.Bytes(c.Uint(2))),
			dtype:  c.Uint(1),
			dims:   c.Uints(c.Uint(1), 4),
			scale:  math.Float32frombits(uint32(c.Uint(4))),
			offset: c.Uint(8),
			size:   c.Uint(8),
		}
	}
	return records
}

func (r record) tensor(f checkpoint.File) (checkpoint.Tensor, error) {
	shape, count, err := checkpoint.Shape(r.dims)
	stored := &checkpoint.Stored{File: f, Encoding: checkpoint.F32}
	t := checkpoint.Tensor{Name: r.name, Shape: shape, Scale: 1, Values: stored}
	switch {
	case err != nil:
		return t, err
	case r.dtype == dtypeF32:
	case r.dtype != dtypeTrit:
		return t, fmt.Errorf("unknown dtype %d", r.dtype)
	case len(shape) != 2:
		return t, errors.New("a ternary tensor must be 2-D")
	case !(r.scale > 0 && r.scale <= math.MaxFloat32):
		return t, fmt.Errorf("scale %v is not finite and positive", r.scale)
	default:
		t.Form, t.Scale, stored.Encoding = checkpoint.Trits, r.scale, interleaved
	}
	if want := stored.Encoding.Size(count); r.size != uint64(want) {
		return t, fmt.Errorf("it has %d bytes, but shape %v needs %d", r.size, shape, want)
	}
	return t, nil
}
