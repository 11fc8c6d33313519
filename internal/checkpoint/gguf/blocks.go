package gguf

import (
	"encoding/binary"
	"fmt"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
	"github.com/tritfmt/tritfmt/internal/kernel/f16"
)

// encodings holds the tensor types that can be decoded.
var encodings = map[ggml.Type]*checkpoint.Encoding{
	ggml.F32:  checkpoint.F32,
	ggml.F16:  checkpoint.F16,
	ggml.BF16: checkpoint.BF16,

	ggml.Q4:         blockwise(ggml.Q4, decodeQ4),
	ggml.Q4Minimums: blockwise(ggml.Q4Minimums, decodeQ4WithMinimum),
	ggml.Q5:         blockwise(ggml.Q5, decodeQ5),
	ggml.Q5Minimums: blockwise(ggml.Q5Minimums, decodeQ5WithMinimum),
	ggml.Q8:         blockwise(ggml.Q8, decodeQ8),
	ggml.Q2K:        blockwise(ggml.Q2K, decodeQ2K),
	ggml.Q3K:        blockwise(ggml.Q3K, decodeQ3K),
	ggml.Q4K:        blockwise(ggml.Q4K, decodeQ4K),
	ggml.Q5K:        blockwise(ggml.Q5K, decodeQ5K),
	ggml.Q6K:        blockwise(ggml.Q6K, decodeQ6K),
	ggml.IQ4NL:      blockwise(ggml.IQ4NL, decodeIQ4NL),
	ggml.IQ4XS:      blockwise(ggml.IQ4XS, decodeIQ4XS),

	ggml.TQ1:  ternary(ggml.TQ1, decodeTQ1),
	ggml.TQ2:  withBeats(ternary(ggml.TQ2, decodeTQ2), beatTQ2),
	ggml.I2S:  encodingI2S(1),
	ggml.Q1:   withBeats(ternary(ggml.Q1, decodeQ1), beatQ1),
	ggml.Q2:   withBeats(ternary(ggml.Q2, decodeQ2), beatQ2),
	ggml.PQ2:  withBeats(ternary(ggml.PQ2, decodeQ2), beatQ2),
	ggml.PTQ1: ternary(ggml.PTQ1, decodePTQ1),
}

func encodingOf(t ggml.Type) (*checkpoint.Encoding, error) {
	if encoding, ok := encodings[t]; ok {
		return encoding, nil
	}
	what := fmt.Sprintf("unknown GGUF type %d", t)
	if t.Name() != "" {
		what = fmt.Sprintf("unsupported GGUF type %s (%d)", t.Name(), t)
	}
	return nil, fmt.Errorf("%s; use a file of the model with ternary types, floats, Q2_K to Q6_K, or Q8_0", what)
}

// blockwise returns the encoding that applies decode to one block after another.
func blockwise(t ggml.Type, decode func(dst []float32, block []byte)) *checkpoint.Encoding {
	blockLen, blockSize := t.BlockLen(), t.BlockSize()
	return &checkpoint.Encoding{
		Name: t.Name(), BlockLen: blockLen, BlockSize: blockSize,
		Decode: func(dst []float32, src []byte) {
			for ; len(src) > 0; dst, src = dst[blockLen:], src[blockSize:] {
				decode(dst[:blockLen], src[:blockSize])
			}
		},
	}
}

// ternary is blockwise for blocks of trits and a scale.
func ternary(t ggml.Type, decode func(dst []float32, block []byte)) *checkpoint.Encoding {
	encoding := blockwise(t, decode)
	encoding.Ternary = true
	encoding.Illegal = t.Name() + " code 3"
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

func half(b []byte) float32 { return f16.ToFloat32(binary.LittleEndian.Uint16(b)) }
