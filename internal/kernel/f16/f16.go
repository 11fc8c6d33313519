// Package f16 converts between float32 and IEEE 754 half precision.
package f16

import "math"

const (
	dropped = 23 - 10          // fraction bits that a half lacks
	rebias  = (127 - 15) << 23 // takes a half's exponent to a float32's
)

// FromFloat32 rounds x to nearest, ties to even. A finite value that is too large
// becomes the largest finite half; infinities and NaNs stay what they are.
func FromFloat32(x float32) uint16 {
	const infinity, largest, smallestNormal = 0x7f800000, 0x477fe000, 0x38800000
	sign := uint16(math.Float32bits(x)>>16) & 0x8000
	magnitude := math.Float32bits(x) & math.MaxInt32
	switch {
	case magnitude > infinity:
		return sign | 0x7e00 | uint16(magnitude>>dropped)&0x3ff
	case magnitude == infinity:
		return sign | 0x7c00
	case magnitude < smallestNormal:
		// The last bit of 0.5 is worth the smallest half, so the addition does the rounding.
		return sign | uint16(math.Float32bits(math.Float32frombits(magnitude)+0.5))
	}
	bits := min(magnitude, largest) - rebias
	return sign | uint16((bits+1<<(dropped-1)-1+bits>>dropped&1)>>dropped)
}

// ToFloat32 widens h exactly.
func ToFloat32(h uint16) float32 {
	const infinity, smallestNormal = 0x7c00, 0x400
	sign := uint32(h&0x8000) << 16
	magnitude := uint32(h & 0x7fff)
	switch {
	case magnitude >= infinity:
		return math.Float32frombits(sign | 0x7f800000 | magnitude<<dropped)
	case magnitude < smallestNormal:
		return math.Float32frombits(sign | math.Float32bits(float32(magnitude)*0x1p-24))
	}
	return math.Float32frombits(sign | (magnitude<<dropped + rebias))
}
