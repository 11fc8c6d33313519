package export

import (
	"math"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
)

// A format is a way to store weights, in blocks.
type format struct {
	name                string
	blockLen, blockSize int // in weights, and in bytes
	// encodeRow stores whole blocks.
	encodeRow func(dst []byte, weights []float32)
	// holds reports whether a float format has a value exactly.
	holds func(float32) bool

	ggufType, ggufFileType uint32
	torchName              string
}

var (
	formatF32 = format{
		name: "F32", blockLen: 1, blockSize: 4, ggufType: 0, ggufFileType: 0, torchName: "float32",
		holds: func(float32) bool { return true },
		encodeRow: func(dst []byte, weights []float32) {
			for i, w := range weights {
				le.PutUint32(dst[4*i:], math.Float32bits(w))
			}
		},
	}
	formatF16 = format{
		name: "F16", blockLen: 1, blockSize: 2, ggufType: 1, ggufFileType: 1, torchName: "float16",
		holds:     func(x float32) bool { return roundToHalf(x) == x },
		encodeRow: sixteenBits(toHalf),
	}
	formatBF16 = format{
		name: "BF16", blockLen: 1, blockSize: 2, ggufType: 30, ggufFileType: 32, torchName: "bfloat16",
		holds:     func(x float32) bool { return math.Float32bits(x)&0xffff == 0 },
		encodeRow: sixteenBits(bf16.FromFloat32),
	}
	formatU8 = format{name: "U8", blockLen: 1, blockSize: 1, encodeRow: func(dst []byte, values []float32) {
		for i, v := range values {
			dst[i] = byte(v)
		}
	}}

	// Two halves of 32 bytes, each with four runs of 32 codes, the first in the low bits. Then the scale.
	formatTQ2 = ternaryFormat("TQ2_0", 256, 66, 35, 37, func(block []byte, weights []float32, scale uint16) {
		for e, w := range weights {
			block[e/128*32+e%32] |= code(w) << (e % 128 / 32 * 2)
		}
		le.PutUint16(block[64:], scale)
	})
	// The scale, then four codes to a byte, from the low bits.
	formatQ2 = ternaryFormat("Q2_0", 64, 18, 42, 41, func(block []byte, weights []float32, scale uint16) {
		le.PutUint16(block, scale)
		for e, w := range weights {
			block[2+e/4] |= code(w) << (e % 4 * 2)
		}
	})
	// The scale, then a bit for each weight, set if it is positive. No weight is zero unless all are.
	formatQ1 = ternaryFormat("Q1_0", 128, 18, 41, 40, func(block []byte, weights []float32, scale uint16) {
		le.PutUint16(block, scale)
		for e, w := range weights {
			block[2+e/8] |= min(code(w), 1) << (e % 8)
		}
	})
)

func sixteenBits(narrow func(float32) uint16) func([]byte, []float32) {
	return func(dst []byte, weights []float32) {
		for i, w := range weights {
			le.PutUint16(dst[2*i:], narrow(w))
		}
	}
}

// ternaryFormat takes a block's largest magnitude as its scale, as llama.cpp does.
func ternaryFormat(name string, blockLen, blockSize int, ggufType, fileType uint32, fill func(block []byte, weights []float32, scale uint16)) format {
	return format{
		name: name, blockLen: blockLen, blockSize: blockSize, ggufType: ggufType, ggufFileType: fileType,
		encodeRow: func(dst []byte, weights []float32) {
			clear(dst)
			for ; len(dst) > 0; dst, weights = dst[blockSize:], weights[blockLen:] {
				var largest uint32
				for _, w := range weights[:blockLen] {
					largest = max(largest, math.Float32bits(w)&^signBit)
				}
				fill(dst[:blockSize], weights[:blockLen], toHalf(math.Float32frombits(largest)))
			}
		},
	}
}

const signBit = 1 << 31

// code returns a weight's trit plus one. It does not branch, since trits cannot be predicted.
func code(weight float32) byte {
	bits := math.Float32bits(weight)
	nonzero := (bits&^signBit + (signBit - 1)) >> 31
	return byte(1 + nonzero - 2*(nonzero&(bits>>31)))
}

// toHalf rounds to the nearest IEEE 754 half-precision number, with ties to even.
func toHalf(x float32) uint16 {
	bits := math.Float32bits(x)
	sign, size := uint16(bits>>16)&0x8000, math.Float32frombits(bits&^signBit)
	switch {
	case !(size < 65520):
		return sign | 0x7c00 // infinity
	case size < 0x1p-14: // a subnormal counts units of 2^-24
		return sign | uint16(math.RoundToEven(float64(size)*0x1p24))
	}
	// The exponent biases differ by 112, and the fractions by 13 bits.
	rebiased := bits&^signBit - 112<<23
	return sign | uint16((rebiased+0xfff+rebiased>>13&1)>>13)
}

func roundToHalf(x float32) float32 { return checkpoint.Half(toHalf(x)) }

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
