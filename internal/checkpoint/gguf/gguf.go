// Package gguf reads a GGUF file as the Hugging Face checkpoint it was made
// from: with the same tensor names and row order, a config and a tokenizer.
package gguf

import (
	"fmt"
	"math/bits"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
)

const (
	maxHeaderSize = 64 << 20 // a vocabulary of 128,000 takes 8 MiB
	maxRank       = 4
	minInfoSize   = 24
)

// Read returns the model in a GGUF file. It leaves the weights unread.
func Read(f checkpoint.File) (*checkpoint.Model, error) {
	meta, tensors, err := readHeader(f)
	if err != nil {
		return nil, err
	}
	if meta.integer("split.count", 1) > 1 {
		return nil, f.Errorf("this is one part of a split model, but its name does not end as in -00001-of-00002.gguf, so the others cannot be found")
	}
	return importModel(f, meta, tensors)
}

func importModel(f checkpoint.File, meta *metadata, tensors []checkpoint.Tensor) (*checkpoint.Model, error) {
	m := &importer{meta: meta, Model: checkpoint.Model{Tensors: tensors}}
	if err := m.run(); err != nil {
		return nil, f.Errorf("%w", err)
	}
	model := m.Model // a copy, so that the metadata can be freed
	return &model, nil
}

// tensorInfo is a tensor as the header describes it.
type tensorInfo struct {
	name   string
	dims   []uint64 // innermost first
	typeID ggml.Type
	offset uint64
}

func readHeader(f checkpoint.File) (*metadata, []checkpoint.Tensor, error) {
	c := checkpoint.NewCursor(f, maxHeaderSize)
	if string(c.Bytes(4)) != ggml.Magic {
		c.Failf("bad magic: not a GGUF file")
	}
	if version := c.Uint(4); version != 2 && version != 3 {
		c.Failf("unsupported GGUF version %d; tritc reads little-endian files of version 2 and 3", version)
	}
	tensorCount := c.Uint(8)
	if tensorCount > checkpoint.MaxTensors {
		c.Failf("%d tensors are over the limit of %d", tensorCount, checkpoint.MaxTensors)
	}
	meta := readMetadata(c)
	infos := readInfos(c, tensorCount)
	alignment := meta.integer(ggml.AlignmentKey, ggml.DefaultAlignment)
	if bits.OnesCount64(uint64(alignment)) != 1 {
		c.Failf("general.alignment is %d, not a power of two", alignment)
	}
	if c.Err() != nil {
		return nil, nil, c.Err()
	}

	layout := checkpoint.Layout{File: f, Start: (c.Pos() + int64(alignment) - 1) &^ (int64(alignment) - 1)}
	if err := resolveQ2(infos, f.Size-layout.Start, int64(alignment)); err != nil {
		return nil, nil, f.Errorf("%w", err)
	}
	tensors := make([]checkpoint.Tensor, len(infos))
	for i, info := range infos {
		var err error
		if tensors[i], err = info.tensor(&layout); err != nil {
			return nil, nil, err
		}
	}
	_, err := layout.Check()
	return meta, tensors, err
}

func readInfos(c *checkpoint.Cursor, count uint64) []tensorInfo {
	if !c.Holds(count, minInfoSize) {
		return nil
	}
	infos := make([]tensorInfo, count)
	for i := range infos {
		name, rank := readString(c), c.Uint(4)
		if rank > maxRank {
			c.Failf("tensor %q has %d dimensions, over the limit of %d", name, rank, maxRank)
		}
		infos[i] = tensorInfo{name: name, dims: c.Uints(rank, 8), typeID: ggml.Type(c.Uint(4)), offset: c.Uint(8)}
	}
	return infos
}

func (info tensorInfo) tensor(layout *checkpoint.Layout) (checkpoint.Tensor, error) {
	stored := &checkpoint.Stored{File: layout.File}
	t := checkpoint.Tensor{Name: info.name, Scale: 1, Values: stored}
	var err error
	if t.Shape, stored.Encoding, err = info.describe(); err != nil {
		return t, t.Errorf("%w", err)
	}
	if info.typeID == ggml.I2S {
		return t, claimI2S(layout, &t, info.offset)
	}
	stored.Offset, err = layout.Claim(info.name, info.offset, t.StoredSize())
	return t, err
}

func (info tensorInfo) describe() ([]int, *checkpoint.Encoding, error) {
	encoding, err := encodingOf(info.typeID)
	if err != nil {
		return nil, nil, err
	}
	outermostFirst := make([]uint64, len(info.dims))
	for i, d := range info.dims {
		outermostFirst[len(info.dims)-1-i] = d
	}
	shape, count, err := checkpoint.Shape(outermostFirst)
	if err != nil {
		return nil, nil, err
	}
	// I2_S blocks run on across rows. Every other type fills each row with whole blocks.
	run := count
	if info.typeID != ggml.I2S && len(shape) > 0 {
		run = int64(shape[len(shape)-1])
	}
	if run%int64(encoding.BlockLen) != 0 {
		return nil, nil, fmt.Errorf("shape %v is not whole %s blocks of %d", shape, encoding.Name, encoding.BlockLen)
	}
	return shape, encoding, nil
}
