package gguf

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// The tensor types that can be decoded.
const (
	typeF32  = 0
	typeF16  = 1
	typeQ8   = 8
	typeQ4K  = 12
	typeQ6K  = 14
	typeBF16 = 30
	typeTQ1  = 34
	typeTQ2  = 35
	typeI2S  = 36
)

// otherTypes names the remaining types, for the message that refuses them.
var otherTypes = map[uint64]string{
	2: "Q4_0", 3: "Q4_1", 6: "Q5_0", 7: "Q5_1", 9: "Q8_1", 10: "Q2_K", 11: "Q3_K", 13: "Q5_K", 15: "Q8_K",
	16: "IQ2_XXS", 17: "IQ2_XS", 18: "IQ3_XXS", 19: "IQ1_S", 20: "IQ4_NL", 21: "IQ3_S", 22: "IQ2_S", 23: "IQ4_XS",
	24: "I8", 25: "I16", 26: "I32", 27: "I64", 28: "F64", 29: "IQ1_M", 39: "MXFP4", 40: "NVFP4", 41: "Q1_0", 42: "Q2_0",
}

func encodingOf(typeID uint64) (*checkpoint.Encoding, error) {
	const badScale = "a block scale that is not finite"
	switch typeID {
	case typeF32:
		return checkpoint.F32, nil
	case typeF16:
		return checkpoint.F16, nil
	case typeBF16:
		return checkpoint.BF16, nil
	case typeQ8:
		return blockwise("Q8_0", 32, 34, "", decodeQ8), nil
	case typeQ4K:
		return blockwise("Q4_K", 256, 144, "", decodeQ4K), nil
	case typeQ6K:
		return blockwise("Q6_K", 256, 210, "", decodeQ6K), nil
	case typeTQ1:
		return blockwise("TQ1_0", 256, 54, badScale, decodeTQ1), nil
	case typeTQ2:
		return blockwise("TQ2_0", 256, 66, "code 3, or "+badScale+",", decodeTQ2), nil
	case typeI2S:
		return encodingI2S(1), nil
	}
	what := fmt.Sprintf("unknown GGUF type %d", typeID)
	if name, ok := otherTypes[typeID]; ok {
		what = fmt.Sprintf("unsupported GGUF type %s (%d)", name, typeID)
	}
	return nil, fmt.Errorf("%s; use a file with only I2_S, TQ1_0, TQ2_0, F32, F16, BF16, Q8_0, Q4_K and Q6_K tensors", what)
}

// blockwise returns the encoding that applies decode to one block after another.
func blockwise(name string, blockLen, blockSize int, illegal string, decode func(dst []float32, block []byte)) *checkpoint.Encoding {
	return &checkpoint.Encoding{
		Name: name, BlockLen: blockLen, BlockSize: blockSize, Illegal: illegal,
		Decode: func(dst []float32, src []byte) {
			for ; len(src) > 0; dst, src = dst[blockLen:], src[blockSize:] {
				decode(dst[:blockLen], src[:blockSize])
			}
		},
	}
}

func half(b []byte) float32 { return checkpoint.Half(binary.LittleEndian.Uint16(b)) }

// claimI2S places an I2_S tensor, whose one scale follows its codes in a
// trailer of 32 bytes.
func claimI2S(layout *checkpoint.Layout, t *checkpoint.Tensor, offset uint64) (err error) {
	const trailerSize = 32
	stored, codesSize := t.Values.Storage(), t.StoredSize()
	if stored.Offset, err = layout.Claim(t.Name, offset, codesSize+trailerSize); err != nil {
		return err
	}
	var raw [4]byte
	if err := stored.File.Fill(raw[:], stored.Offset+codesSize); err != nil {
		return err
	}
	scale := math.Float32frombits(binary.LittleEndian.Uint32(raw[:]))
	if !(math.Abs(float64(scale)) <= math.MaxFloat32) {
		return t.Errorf("its scale is %v; the file is damaged: get a fresh copy", scale)
	}
	stored.Encoding = encodingI2S(scale)
	return nil
}

// encodingI2S has four runs of 32 weights in 32 bytes, the first in the high bits.
func encodingI2S(scale float32) *checkpoint.Encoding {
	codes := checkpoint.TritCodes(scale)
	return blockwise("I2_S", 128, 32, "code 3, which is not a trit,", func(dst []float32, block []byte) {
		for run := range 4 {
			checkpoint.DecodeField(dst[32*run:], block, 6-2*run, &codes)
		}
	})
}

// decodeTQ2 reads two halves of 32 bytes, each with four runs of 32 weights,
// the first in the low bits. The scale comes last.
func decodeTQ2(dst []float32, block []byte) {
	codes := checkpoint.TritCodes(half(block[64:]))
	for run := range 8 {
		checkpoint.DecodeField(dst[32*run:], block[run/4*32:][:32], run%4*2, &codes)
	}
}

// decodeTQ1 reads groups of 32, 16 and 4 bytes, then the scale. A byte is a
// base-3 fraction of 256, and each of its digits belongs to another run.
func decodeTQ1(dst []float32, block []byte) {
	codes := checkpoint.TritCodes(half(block[52:]))
	for _, group := range [...]struct{ bytes, digits int }{{32, 5}, {16, 5}, {4, 4}} {
		power := byte(1)
		for range group.digits {
			for i, b := range block[:group.bytes] {
				dst[i] = codes[uint(b*power)*3>>8&3]
			}
			dst, power = dst[group.bytes:], 3*power
		}
		block = block[group.bytes:]
	}
}

// decodeQ8 reads a scale and 32 signed bytes.
func decodeQ8(dst []float32, block []byte) {
	scale := half(block)
	for i, q := range block[2:] {
		dst[i] = scale * float32(int8(q))
	}
}

// decodeQ4K reads two factors, 12 bytes with a six-bit scale and minimum for
// each run of 32 weights, and the nibbles: two runs in every 32 bytes.
func decodeQ4K(dst []float32, block []byte) {
	scaleUnit, minimumUnit, packed, nibbles := half(block), half(block[2:]), block[4:16], block[16:]
	for run := range 8 {
		scale, minimum := packed[run]&63, packed[run+4]&63
		if run >= 4 {
			scale = packed[run+4]&15 | packed[run-4]>>6<<4
			minimum = packed[run+4]>>4 | packed[run]>>6<<4
		}
		step, floor := scaleUnit*float32(scale), float32(minimumUnit*float32(minimum))
		for i, b := range nibbles[run/2*32:][:32] {
			dst[32*run+i] = float32(step*float32(b>>(run%2*4)&15)) - floor
		}
	}
}

// decodeQ6K reads 128 bytes of low nibbles, 64 of high bit pairs, a signed
// scale for every 16 weights, and the factor of those scales.
func decodeQ6K(dst []float32, block []byte) {
	low, high, scales, unit := block[:128], block[128:192], block[192:208], half(block[208:])
	for run := range 8 {
		part, quarter := run/4, run%4
		for i := range 32 {
			q := low[64*part+quarter%2*32+i]>>(quarter/2*4)&15 | high[32*part+i]>>(2*quarter)&3<<4
			dst[32*run+i] = unit * float32(int8(scales[2*run+i/16])) * float32(int(q)-32)
		}
	}
}
