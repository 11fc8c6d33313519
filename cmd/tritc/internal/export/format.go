package export

import (
	"math"

	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
	"github.com/tritfmt/tritfmt/internal/kernel/f16"
)

// A format is a way to store weights: one of ggml's types, whose floats safetensors has
// under the same names, or else bytes.
type format struct {
	ggml.Type
	isBytes bool
}

var (
	formatF32  = format{Type: ggml.F32}
	formatF16  = format{Type: ggml.F16}
	formatBF16 = format{Type: ggml.BF16}
	formatQ4   = format{Type: ggml.Q4}
	formatTQ2  = format{Type: ggml.TQ2}
	formatQ2   = format{Type: ggml.Q2}
	formatQ1   = format{Type: ggml.Q1}
	formatU8   = format{isBytes: true}
)

func (f format) name() string {
	if f.isBytes {
		return "U8"
	}
	return f.Name()
}

// torchName returns a float format's name in a config.
func (f format) torchName() string {
	return map[format]string{formatF32: "float32", formatF16: "float16", formatBF16: "bfloat16"}[f]
}

func (f format) rowSize(cols int) int {
	if f.isBytes {
		return cols
	}
	return f.RowSize(cols)
}

func (f format) appendRow(dst []byte, values []float32) []byte {
	if !f.isBytes {
		return f.Append(dst, values)
	}
	for _, v := range values {
		dst = append(dst, byte(v))
	}
	return dst
}

// holds reports whether a float format has a value exactly.
func (f format) holds(x float32) bool {
	switch f {
	case formatBF16:
		return math.Float32bits(x)&0xffff == 0
	case formatF16:
		return roundToHalf(x) == x
	}
	return true
}

// halfOverflow is the least magnitude that IEEE 754 rounds to a half's infinity.
const halfOverflow = 65520

func roundToHalf(x float32) float32 { return f16.ToFloat32(f16.FromFloat32(x)) }

// narrowest returns the smallest float format that holds every weight of the tensors.
func narrowest(tensors ...*tensor) format {
next:
	for _, f := range []format{formatBF16, formatF16} {
		for _, t := range tensors {
			if !t.allMagnitudes(f.holds) {
				continue next
			}
		}
		return f
	}
	return formatF32
}
