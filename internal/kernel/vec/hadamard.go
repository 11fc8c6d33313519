package vec

import (
	"math"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

// Hadamard applies the normalised Walsh-Hadamard transform, which is its own inverse,
// to each run of block elements. block must be a power of two that divides len(x).
func Hadamard(k cpu.Kernel, x []float32, block int) {
	if block < 1 || block&(block-1) != 0 || len(x)%block != 0 {
		panic("vec: a Hadamard block must be a power of two that divides the length")
	}
	apart := 1
	if simd(k, min(block, len(x))) > 0 {
		hadamardBlocks(k, x, butterflySigns[:])
		for apart = lanes; apart < block; apart *= 2 {
			butterflyBlocks(k, x, apart/lanes, 4*apart, len(x)/(2*apart))
		}
	}
	for ; apart < block; apart *= 2 {
		for first := 0; first < len(x); first += 2 * apart {
			a, b := x[first:][:apart], x[first+apart:][:apart]
			for i := range a {
				a[i], b[i] = a[i]+b[i], a[i]-b[i]
			}
		}
	}
	Scale(k, x, x, float32(1/math.Sqrt(float64(block))))
}

// butterflySigns says, for each round within a block, which lanes take the difference.
var butterflySigns = [...]float32{
	1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1,
	1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1,
	1, 1, 1, 1, -1, -1, -1, -1, 1, 1, 1, 1, -1, -1, -1, -1,
	1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1, -1,
}
