package vec

import (
	"math"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

// ToHalves rounds x to IEEE half precision, ties to even. A finite value too large
// for that becomes the largest finite half; infinities and NaNs stay what they are.
func ToHalves(k cpu.Kernel, dst []uint16, x []float32) {
	x = x[:len(dst)]
	n := simd(k, len(dst))
	if n > 0 {
		toHalfBlocks(k, dst[:n], x)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = toHalf(x[i])
	}
}

// FromHalves widens x, which is exact.
func FromHalves(k cpu.Kernel, dst []float32, x []uint16) {
	x = x[:len(dst)]
	n := simd(k, len(dst))
	if n > 0 {
		fromHalfBlocks(k, dst[:n], x)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = fromHalf(x[i])
	}
}

const (
	halfDropped = 23 - 10          // fraction bits that a half lacks
	halfRebias  = (127 - 15) << 23 // takes a half's exponent to a float32's
)

func toHalf(x float32) uint16 {
	const infinity, largest, smallestNormal = 0x7f800000, 0x477fe000, 0x38800000
	sign, magnitude := uint16(math.Float32bits(x)>>16)&0x8000, math.Float32bits(x)&math.MaxInt32
	switch {
	case magnitude > infinity:
		return sign | 0x7e00 | uint16(magnitude>>halfDropped)&0x3ff
	case magnitude == infinity:
		return sign | 0x7c00
	case magnitude < smallestNormal:
		// The last bit of 0.5 is worth the smallest half, so the addition does the rounding.
		return sign | uint16(math.Float32bits(math.Float32frombits(magnitude)+0.5))
	}
	bits := min(magnitude, largest) - halfRebias
	return sign | uint16((bits+1<<(halfDropped-1)-1+bits>>halfDropped&1)>>halfDropped)
}

func fromHalf(h uint16) float32 {
	const infinity, smallestNormal = 0x7c00, 0x400
	sign, magnitude := uint32(h&0x8000)<<16, uint32(h&0x7fff)
	switch {
	case magnitude >= infinity:
		return math.Float32frombits(sign | 0x7f800000 | magnitude<<halfDropped)
	case magnitude < smallestNormal:
		return math.Float32frombits(sign | math.Float32bits(float32(magnitude)*0x1p-24))
	}
	return math.Float32frombits(sign | (magnitude<<halfDropped + halfRebias))
}
