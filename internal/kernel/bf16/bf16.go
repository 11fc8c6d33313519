// Package bf16 converts between float32 and bfloat16, which is its upper half.
package bf16

import "math"

// ToFloat32 widens b exactly.
func ToFloat32(b uint16) float32 { return math.Float32frombits(uint32(b) << 16) }

// FromFloat32 rounds f to nearest, ties to even. A NaN stays a NaN.
func FromFloat32(f float32) uint16 {
	const infinity, quiet = 0x7f800000, 0x40
	bits := math.Float32bits(f)
	if bits&^(1<<31) > infinity {
		return uint16(bits>>16) | quiet
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}
