package gguf

import (
	"encoding/binary"
	"fmt"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// The tensor types that need more than a row of encodings.
const (
	typeI2S = 36
	typeQ2  = 42
	typePQ2 = 142
)

// encodings holds the tensor types that can be decoded, by their numbers.
var encodings = map[uint64]*checkpoint.Encoding{
	0: checkpoint.F32, 1: checkpoint.F16, 30: checkpoint.BF16,

	2:  blockwise("Q4_0", 32, 18, decodeQ4),
	3:  blockwise("Q4_1", 32, 20, decodeQ4WithMinimum),
	6:  blockwise("Q5_0", 32, 22, decodeQ5),
	7:  blockwise("Q5_1", 32, 24, decodeQ5WithMinimum),
	8:  blockwise("Q8_0", 32, 34, decodeQ8),
	10: blockwise("Q2_K", 256, 84, decodeQ2K),
	11: blockwise("Q3_K", 256, 110, decodeQ3K),
	12: blockwise("Q4_K", 256, 144, decodeQ4K),
	13: blockwise("Q5_K", 256, 176, decodeQ5K),
	14: blockwise("Q6_K", 256, 210, decodeQ6K),
	20: blockwise("IQ4_NL", 32, 18, decodeIQ4NL),
	23: blockwise("IQ4_XS", 256, 136, decodeIQ4XS),

	34:      ternary("TQ1_0", 256, 54, decodeTQ1),
	35:      ternary("TQ2_0", 256, 66, decodeTQ2),
	typeI2S: encodingI2S(1),
	41:      withBeats(ternary("Q1_0", 128, 18, decodeQ1), beatQ1),
	typeQ2:  withBeats(ternary("Q2_0", 64, 18, decodeQ2), beatQ2),
	typePQ2: withBeats(ternary("PQ2_0", 128, 34, decodeQ2), beatQ2),
	143:     ternary("PTQ1_0", 128, 28, decodePTQ1),
}

// otherTypes names the remaining types, for the message that refuses them.
var otherTypes = map[uint64]string{
	9: "Q8_1", 15: "Q8_K", 16: "IQ2_XXS", 17: "IQ2_XS", 18: "IQ3_XXS", 19: "IQ1_S", 21: "IQ3_S", 22: "IQ2_S",
	24: "I8", 25: "I16", 26: "I32", 27: "I64", 28: "F64", 29: "IQ1_M", 39: "MXFP4", 40: "NVFP4",
}

func encodingOf(typeID uint64) (*checkpoint.Encoding, error) {
	if encoding, ok := encodings[typeID]; ok {
		return encoding, nil
	}
	what := fmt.Sprintf("unknown GGUF type %d", typeID)
	if name, ok := otherTypes[typeID]; ok {
		what = fmt.Sprintf("unsupported GGUF type %s (%d)", name, typeID)
	}
	return nil, fmt.Errorf("%s; use a file of the model with ternary types, floats, Q2_K to Q6_K, or Q8_0", what)
}

// blockwise returns the encoding that applies decode to one block after another.
func blockwise(name string, blockLen, blockSize int, decode func(dst []float32, block []byte)) *checkpoint.Encoding {
	return &checkpoint.Encoding{
		Name: name, BlockLen: blockLen, BlockSize: blockSize,
		Decode: func(dst []float32, src []byte) {
			for ; len(src) > 0; dst, src = dst[blockLen:], src[blockSize:] {
				decode(dst[:blockLen], src[:blockSize])
			}
		},
	}
}

// ternary is blockwise for blocks of trits and a scale.
func ternary(name string, blockLen, blockSize int, decode func(dst []float32, block []byte)) *checkpoint.Encoding {
	encoding := blockwise(name, blockLen, blockSize, decode)
	encoding.Ternary, encoding.Illegal = true, name+" code 3"
	return encoding
}

// withBeats gives an encoding a DecodeBeats that calls decode for each beat of each block.
func withBeats(e *checkpoint.Encoding, decode func(block []byte, beat int) checkpoint.Beat) *checkpoint.Encoding {
	perBlock := e.BlockLen / checkpoint.BeatLen
	e.DecodeBeats = func(dst []checkpoint.Beat, src []byte) {
		for ; len(src) > 0; dst, src = dst[perBlock:], src[e.BlockSize:] {
			for i := range perBlock {
				dst[i] = decode(src, i)
			}
		}
	}
	return e
}

func half(b []byte) float32 { return checkpoint.Half(binary.LittleEndian.Uint16(b)) }
