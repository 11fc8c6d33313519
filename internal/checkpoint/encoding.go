package checkpoint

import (
	"encoding/binary"
	"math"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/f16"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// Encoding is a way to store values: BlockLen of them in every BlockSize bytes.
type Encoding struct {
	Name      string
	BlockLen  int
	BlockSize int
	// Decode turns whole blocks into values. Bits that stand for no value
	// become NaN or infinity, so one check downstream finds every kind of damage.
	Decode func(dst []float32, src []byte)
	// Ternary is set if the encoding holds trits. Then an infinity comes from a
	// bad scale, and a NaN from the code that Illegal names.
	Ternary bool
	Illegal string
	// DecodeBeats, if set, is a faster Decode for blocks that hold whole beats of trits.
	DecodeBeats func(dst []Beat, src []byte)
}

// BeatLen is the number of values in a Beat.
const BeatLen = 64

// A Beat is values that are one scale times a trit, with a bit for each in two masks.
type Beat struct {
	Plus, Minus uint64
	Scale       float32 // their magnitude: 0 if all are zero, and not finite if any is invalid
}

// NewBeat returns the beat for trits and a stored scale, which may be zero or negative.
func NewBeat(plus, minus uint64, scale float32) Beat {
	switch {
	case scale == 0 || plus|minus == 0:
		return Beat{Scale: 0 * max(scale, -scale)} // NaN if the scale is not finite
	case scale < 0:
		return Beat{minus, plus, -scale}
	}
	return Beat{plus, minus, scale}
}

// Size returns the bytes that hold count values.
func (e *Encoding) Size(count int64) int64 {
	return (count + int64(e.BlockLen) - 1) / int64(e.BlockLen) * int64(e.BlockSize)
}

// The float encodings, which all formats share.
var (
	F32  = &Encoding{Name: "F32", BlockLen: 1, BlockSize: 4, Decode: decodeF32}
	F16  = &Encoding{Name: "F16", BlockLen: 1, BlockSize: 2, Decode: decodeF16}
	BF16 = &Encoding{Name: "BF16", BlockLen: 1, BlockSize: 2, Decode: decodeBF16}
)

// EncodingOf returns the encoding of a dense type of the .trit format.
func EncodingOf(dense tritfmt.DType) *Encoding {
	if dense == tritfmt.BF16 {
		return BF16
	}
	return F32
}

func decodeF32(dst []float32, src []byte)  { vec.Widen(dst, src, 4) }
func decodeBF16(dst []float32, src []byte) { vec.Widen(dst, src, 2) }

func decodeF16(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = f16.ToFloat32(binary.LittleEndian.Uint16(src[2*i : 2*i+2]))
	}
}

// TritCodes returns the value of each two-bit code where the code is trit+1.
func TritCodes(scale float32) [4]float32 {
	if infinity := float32(math.Inf(1)); !(scale < infinity && scale > -infinity) {
		return [4]float32{infinity, infinity, infinity, infinity}
	}
	return [4]float32{-scale, 0 * scale, scale, float32(math.NaN())}
}

// DecodePairs decodes four two-bit codes from each byte of src, the lowest first.
func DecodePairs(dst []float32, src []byte, codes *[4]float32) {
	for i, b := range src {
		*(*[4]float32)(dst[4*i:]) = [4]float32{codes[b&3], codes[b>>2&3], codes[b>>4&3], codes[b>>6]}
	}
}

// DecodeField decodes the two bits at shift in each byte of src.
func DecodeField(dst []float32, src []byte, shift int, codes *[4]float32) {
	dst = dst[:len(src)]
	for i, b := range src {
		dst[i] = codes[b>>(shift&7)&3]
	}
}
