package vec

import (
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/f16"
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
		dst[i] = f16.FromFloat32(x[i])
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
		dst[i] = f16.ToFloat32(x[i])
	}
}
