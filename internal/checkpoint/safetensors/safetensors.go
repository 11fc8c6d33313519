// Package safetensors reads .safetensors files and the index of a sharded set.
package safetensors

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

const (
	maxHeaderSize = 100_000_000 // the format's own limit
	maxEntrySize  = 4 << 10     // one tensor's dtype, shape and offsets
)

// U8 is the encoding of unsigned bytes, which checkpoints use for packed trits.
var U8 = &checkpoint.Encoding{Name: "U8", BlockLen: 1, BlockSize: 1, Decode: func(dst []float32, src []byte) {
	for i, b := range src {
		dst[i] = float32(b)
	}
}}

// entry is a tensor as the header describes it.
type entry struct {
	DType   string   `json:"dtype"`
	Shape   []uint64 `json:"shape"`
	Offsets []uint64 `json:"data_offsets"`
}

// Recognise reports whether a file starts as a safetensors file does, whatever its name.
func Recognise(f checkpoint.File) bool {
	var start [9]byte
	return f.Fill(start[:], 0) == nil && binary.LittleEndian.Uint64(start[:]) <= maxHeaderSize && start[8] == '{'
}

// Read returns the tensors of one file. It reads only the header.
func Read(f checkpoint.File) ([]checkpoint.Tensor, error) {
	c := checkpoint.NewCursor(f, 8+maxHeaderSize)
	size := c.Uint(8)
	if size > maxHeaderSize {
		c.Failf("not a safetensors file: it claims a header of %d bytes, over the limit of %d", size, maxHeaderSize)
	}
	header := c.Bytes(size)
	if c.Err() != nil {
		return nil, c.Err()
	}

	var tensors []checkpoint.Tensor
	var entries []entry
	err := checkpoint.Members(header, func(name string, value json.RawMessage) error {
		if name == "__metadata__" {
			return nil
		}
		if len(tensors) == checkpoint.MaxTensors {
			return fmt.Errorf("over the limit of %d tensors", checkpoint.MaxTensors)
		}
		t, e, err := parseEntry(f, name, value)
		if err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
		tensors, entries = append(tensors, t), append(entries, e)
		return nil
	})
	if err != nil {
		return nil, f.Errorf("safetensors header: %w", err)
	}

	layout := checkpoint.Layout{File: f, Start: c.Pos()}
	for i, t := range tensors {
		if t.Values.Storage().Offset, err = layout.Claim(t.Name, entries[i].Offsets[0], t.StoredSize()); err != nil {
			return nil, err
		}
	}
	unclaimed, err := layout.Check()
	if err != nil {
		return nil, err
	}
	if unclaimed > 0 {
		return nil, f.Errorf("%d bytes belong to no tensor; the file is damaged: download it again", unclaimed)
	}
	return tensors, nil
}

func parseEntry(f checkpoint.File, name string, value []byte) (t checkpoint.Tensor, e entry, err error) {
	if len(value) > maxEntrySize {
		return t, e, fmt.Errorf("its entry is over the limit of %d bytes", maxEntrySize)
	}
	if value[0] != '{' {
		return t, e, errors.New("it needs a shape, a dtype and data_offsets")
	}
	if err := pyjson.Unmarshal(value, &e); err != nil {
		return t, e, err
	}
	if e.Shape == nil || len(e.Offsets) != 2 || e.Offsets[0] > e.Offsets[1] {
		return t, e, errors.New("it needs a shape and two ascending data_offsets")
	}
	encoding, err := encodingOf(name, e.DType)
	if err != nil {
		return t, e, err
	}
	shape, count, err := checkpoint.Shape(e.Shape)
	if err != nil {
		return t, e, err
	}
	if have, want := e.Offsets[1]-e.Offsets[0], encoding.Size(count); have != uint64(want) {
		return t, e, fmt.Errorf("it has %d bytes, but %s of shape %v needs %d", have, e.DType, shape, want)
	}
	return checkpoint.Tensor{Name: name, Shape: shape, Scale: 1, Values: &checkpoint.Stored{File: f, Encoding: encoding}}, e, nil
}

// integerSizes has the bytes of a value in each integer type.
var integerSizes = map[string]int{"BOOL": 1, "I8": 1, "U8": 1, "I16": 2, "U16": 2, "I32": 4, "U32": 4, "I64": 8, "U64": 8}

// parameterName matches the names under which some quantiser stores a part of a weight as integers.
var parameterName = regexp.MustCompile(`(?i)(weight|bias|scale|proj|code|block)[^.]*$`)

// IsBuffer reports whether a tensor holds integers that are no part of a weight. Its values are not for reading.
func IsBuffer(t checkpoint.Tensor) bool { return isBuffer(t.Name, t.Values.Storage().Encoding.Name) }

func isBuffer(name, dtype string) bool {
	return integerSizes[dtype] > 0 && !parameterName.MatchString(name)
}

func encodingOf(name, dtype string) (*checkpoint.Encoding, error) {
	for _, e := range []*checkpoint.Encoding{checkpoint.BF16, checkpoint.F16, checkpoint.F32, U8, u32} {
		if e.Name == dtype {
			return e, nil
		}
	}
	if isBuffer(name, dtype) {
		return &checkpoint.Encoding{Name: dtype, BlockLen: 1, BlockSize: integerSizes[dtype], Decode: func(dst []float32, _ []byte) {
			for i := range dst {
				dst[i] = float32(math.NaN())
			}
		}}, nil
	}
	return nil, fmt.Errorf("unsupported dtype %q; use a checkpoint in F32, F16, BF16, packed U8 or 2-bit MLX", dtype)
}
