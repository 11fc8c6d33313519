package gguf

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
)

// resolveQ2 decides which of two layouts a file means by type 42: llama.cpp's
// blocks of 64 weights, or Prism's earlier blocks of 128, which are those of
// PQ2_0. No key says, but only one of them puts every tensor where the header
// has it, and ends where the file does. In the second case, the type is changed.
func resolveQ2(infos []tensorInfo, dataSize, alignment int64) error {
	first := slices.IndexFunc(infos, func(info tensorInfo) bool { return info.typeID == ggml.Q2 })
	if first < 0 {
		return nil
	}
	for _, info := range infos {
		if _, _, err := info.describe(); err != nil { // whole blocks of 128 are also whole blocks of 64
			return fmt.Errorf("tensor %q: %w", info.name, err)
		}
	}
	pad := func(n int64) int64 { return (n + alignment - 1) &^ (alignment - 1) }
	shortEnd, shortErr := tile(infos, ggml.Q2, pad)
	longEnd, longErr := tile(infos, ggml.PQ2, pad)
	ends := func(end int64) bool { return end <= dataSize && dataSize <= pad(end) }
	shortTiles, longTiles := shortErr == nil, longErr == nil
	switch {
	case !shortTiles && !longTiles:
		return fmt.Errorf("tensor %q: Q2_0 (type 42) fits neither block size: in blocks of 64, %w; in blocks of 128, %w", infos[first].name, shortErr, longErr)
	case !longTiles || shortTiles && ends(shortEnd):
		return nil
	case shortTiles && !ends(longEnd):
		cause := fmt.Errorf("the data has %d bytes, not %d or %d", dataSize, shortEnd, longEnd)
		if dataSize < shortEnd {
			cause = fmt.Errorf("%w; %w", cause, checkpoint.ErrTruncated)
		}
		return fmt.Errorf("tensor %q: Q2_0 (type 42) fits neither block size, 64 or 128: %w", infos[first].name, cause)
	}
	for i := range infos {
		if infos[i].typeID == ggml.Q2 {
			infos[i].typeID = ggml.PQ2
		}
	}
	return nil
}

// tile lays the tensors end to end, reading type 42 as the given type. It returns
// where the last one ends, or else the first one that is not at its offset.
func tile(infos []tensorInfo, reading ggml.Type, pad func(int64) int64) (end int64, err error) {
	byOffset := slices.Clone(infos)
	slices.SortStableFunc(byOffset, func(a, b tensorInfo) int { return cmp.Compare(a.offset, b.offset) })
	for _, info := range byOffset {
		if info.typeID == ggml.Q2 {
			info.typeID = reading
		}
		shape, encoding, err := info.describe()
		if err != nil {
			return 0, fmt.Errorf("the rows of %q are not whole blocks", info.name)
		}
		if end = pad(end); info.offset != uint64(end) || end > 1<<60 {
			return 0, fmt.Errorf("%q would start at %d and not at %d", info.name, end, info.offset)
		}
		if end += encoding.Size((&checkpoint.Tensor{Shape: shape}).Len()); info.typeID == ggml.I2S {
			end += i2sTrailerSize
		}
	}
	return end, nil
}
