package ternary

// A guide tells the assembly where each block of a row finds its scale. gen/grouped.go has its layout.

import (
	"encoding/binary"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/split"
)

// guided is a matrix with its guide for one kernel.
type guided struct {
	*Grouped
	guide []int8
}

func (g *geometry) guideEntryBytes() int { return 2 * g.width }

func (g *geometry) guideBytes(cols int) int {
	return split.CeilDiv(cols, g.ChunkCols()) * g.guideEntryBytes()
}

// writeGuide returns the guide for a matrix, in buffer, which must have a cache line to spare.
func (k *Kernel) writeGuide(buffer []int8, g *Grouped) []int8 {
	const noByte = 0xff
	chunks := split.CeilDiv(g.trits.Cols, k.ChunkCols())
	quads := k.width / 16
	size := g.scales.Size
	guide := AlignLine(buffer, k.guideBytes(g.trits.Cols))
	for chunk := range chunks {
		entry := AsBytes(guide[chunk*k.guideEntryBytes():])
		firstGroup := chunk * k.ChunkCols() / g.groupCols
		for lane := range k.width / 4 {
			// Padding gets a scale of 0, and so does the lower half of a BF16.
			pattern := [4]byte{noByte, noByte, noByte, noByte}
			if col := chunk*k.ChunkCols() + (lane/4+lane%4/2*quads)*BeatCols; col < g.trits.Cols {
				at := byte((col/g.groupCols - firstGroup) * size)
				for i := range byte(size) {
					pattern[4-size+int(i)] = at + i
				}
			}
			if k.width == 64 { // AVX-512 numbers 16-bit words
				pattern = [4]byte{pattern[0] / 2, 0, pattern[2] / 2, 0}
			}
			copy(entry[4*lane:], pattern[:])
		}
		binary.LittleEndian.PutUint32(entry[k.width:], uint32(firstGroup*size))
		binary.LittleEndian.PutUint32(entry[k.width+4:], uint32(chunk*k.width%lanesBytes))
	}
	return guide
}

// A guideCache keeps the guides of one kernel. A model has thousands of matrices, but only a few shapes.
type guideCache []cachedGuide

type cachedGuide struct {
	shape   scaleShape
	entries []int8
}

// A scaleShape is all that a guide depends on.
type scaleShape struct{ cols, groupCols, size int }

func (c *guideCache) get(k *Kernel, g *Grouped) []int8 {
	if k.ID == cpu.Generic || g.trits.Rows == 0 {
		return nil
	}
	shape := scaleShape{cols: g.trits.Cols, groupCols: g.groupCols, size: g.scales.Size}
	for _, cached := range *c {
		if cached.shape == shape {
			return cached.entries
		}
	}
	const maxGuides = 64
	if len(*c) == maxGuides {
		*c = nil
	}
	entries := k.writeGuide(make([]int8, k.guideBytes(shape.cols)+CacheLine), g)
	*c = append(*c, cachedGuide{shape, entries})
	return entries
}
