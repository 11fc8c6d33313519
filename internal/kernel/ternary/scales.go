package ternary

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
)

// ScaleWindowBytes is the most that the assembly reads from a scale on.
const ScaleWindowBytes = 32

// Scales is a matrix's scales as they are stored.
type Scales struct {
	Data   []byte // its capacity has ScaleWindowBytes more, which may be read
	Size   int    // of one scale: 2 for BF16, 4 for F32
	Stride int    // from row to row; 0 if the rows share one scale
}

func (s Scales) at(row, group int) float32 {
	b := s.Data[row*s.Stride+group*s.Size:]
	if s.Size == 2 {
		return bf16.ToFloat32(binary.LittleEndian.Uint16(b))
	}
	return math.Float32frombits(binary.LittleEndian.Uint32(b))
}

// column sets dst to the scales of one group, for the rows from first on.
func (s Scales) column(dst []float32, first, group int) {
	data := s.Data[first*s.Stride+group*s.Size:]
	stride := s.Stride
	if s.Size == 2 {
		for r := range dst {
			dst[r] = bf16.ToFloat32(binary.LittleEndian.Uint16(data[r*stride : r*stride+2]))
		}
		return
	}
	for r := range dst {
		dst[r] = math.Float32frombits(binary.LittleEndian.Uint32(data[r*stride : r*stride+4]))
	}
}

// Check returns an error for the first scale that is negative or not finite.
func (s Scales) Check() error {
	// Adding one to an exponent of all ones carries into the sign, so a look at
	// the signs clears eight bytes at once.
	signs := uint64(0x80000000_80000000)
	exponentOnes := uint64(0x00800000_00800000)
	if s.Size == 2 {
		signs |= signs >> 16
		exponentOnes |= exponentOnes >> 16
	}
	for start := 0; start < len(s.Data); start += 8 {
		if rest := s.Data[start:]; len(rest) >= 8 {
			if word := binary.LittleEndian.Uint64(rest); (word|(word+exponentOnes))&signs == 0 {
				continue
			}
		}
		for i := start; i < min(start+8, len(s.Data)); i += s.Size {
			row, group := i/s.Stride, i%s.Stride/s.Size
			if scale := s.at(row, group); !(scale >= 0 && scale <= math.MaxFloat32) {
				return fmt.Errorf("row %d, group %d: the scale is %v, but must be finite and not negative", row, group, scale)
			}
		}
	}
	return nil
}
