package vec

import (
	"math"

	"github.com/tritfmt/tritfmt/internal/cpu"
)

// Hadamard applies the normalised Walsh-Hadamard transform, which is its own inverse,
// to each run of block elements. block must be a power of two that divides len(x).
func Hadamard(k cpu.Kernel, x []float32, block int) {
	if block < 1 || block&(block-1) != 0 || len(x)%block != 0 {
		panic("vec: a Hadamard block must be a power of two that divides the length")
	}
	for apart := 1; apart < block; apart *= 2 {
		for first := 0; first < len(x); first += 2 * apart {
			a, b := x[first:][:apart], x[first+apart:][:apart]
			for i := range a {
				a[i], b[i] = a[i]+b[i], a[i]-b[i]
			}
		}
	}
	Scale(k, x, x, float32(1/math.Sqrt(float64(block))))
}
