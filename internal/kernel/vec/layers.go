package vec

import (
	"math"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

// RMSNorm sets dst to gain * x / sqrt(mean(x^2) + eps). dst may be x.
func RMSNorm(k cpu.Kernel, dst, x, gain []float32, eps float32) {
	x, gain = x[:len(dst)], gain[:len(dst)]
	squares := SumSquares(k, x)
	factor := 1 / float32(math.Sqrt(float64(float32(squares/float32(len(x)))+eps)))
	n := simd(k, len(dst))
	if n > 0 {
		scaleByBlocks(k, dst[:n], x, gain, factor)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = x[i] * factor * gain[i]
	}
}

// Rotate turns each point (a[i], b[i]) by the angle whose cosine and sine are given.
func Rotate(k cpu.Kernel, a, b, cos, sin []float32) {
	b, cos, sin = b[:len(a)], cos[:len(a)], sin[:len(a)]
	n := simd(k, len(a))
	if n > 0 {
		rotateBlocks(k, a[:n], b, cos, sin)
	}
	for i := n; i < len(a); i++ {
		a[i], b[i] = float32(a[i]*cos[i])-float32(b[i]*sin[i]), float32(b[i]*cos[i])+float32(a[i]*sin[i])
	}
}

// Clamp limits x to the range from low to high, neither of which may be 0. A NaN stays a NaN.
func Clamp(k cpu.Kernel, x []float32, low, high float32) {
	n := simd(k, len(x))
	if n > 0 {
		clampBlocks(k, x[:n], low, high)
	}
	for i := n; i < len(x); i++ {
		x[i] = min(max(x[i], low), high)
	}
}

// GateReLU2 sets gate to max(gate, 0)^2 * up.
func GateReLU2(k cpu.Kernel, gate, up []float32) {
	up = up[:len(gate)]
	n := simd(k, len(gate))
	if n > 0 {
		gateReLU2Blocks(k, gate[:n], up)
	}
	for i := n; i < len(gate); i++ {
		z := max(gate[i], 0)
		gate[i] = z * z * up[i]
	}
}

// GateSiLU sets gate to gate / (1 + exp(-gate)) * up.
func GateSiLU(k cpu.Kernel, gate, up []float32) {
	up = up[:len(gate)]
	n := simd(k, len(gate))
	if n > 0 {
		gateSiLUBlocks(k, gate[:n], up)
	}
	for i := n; i < len(gate); i++ {
		gate[i] = gate[i] / (Exp(-gate[i]) + 1) * up[i]
	}
}

// GateSigmoid sets x to x / (1 + exp(-gate)). The two may be the same memory.
func GateSigmoid(k cpu.Kernel, x, gate []float32) {
	gate = gate[:len(x)]
	n := simd(k, len(x))
	if n > 0 {
		gateSigmoidBlocks(k, x[:n], gate)
	}
	for i := n; i < len(x); i++ {
		x[i] /= Exp(-gate[i]) + 1
	}
}

// Max returns the largest element of x. If x holds a NaN, the result depends on the kernel.
func Max(k cpu.Kernel, x []float32) float32 {
	largest, n := float32(-math.MaxFloat32), simd(k, len(x))
	if n > 0 {
		largest = maxBlocks(k, x[:n])
	}
	for _, v := range x[n:] {
		largest = max(largest, v)
	}
	return largest
}

// ExpSum sets x to Exp(x - shift) and returns its sum: a softmax short of the division.
func ExpSum(k cpu.Kernel, x []float32, shift float32) float32 {
	n := simd(k, len(x))
	if n > 0 {
		expBlocks(k, x[:n], shift)
	}
	for i := n; i < len(x); i++ {
		x[i] = Exp(x[i] - shift)
	}
	return sum(k, x, false)
}

// Exp returns e^x to within 3 parts in 10^7. It clamps x to [-60, 60], so that
// neither the result nor its product with an activation is a slow subnormal.
// math.Exp would not do: its last bit differs between architectures.
func Exp(x float32) float32 {
	x = min(max(x, -expLimit), expLimit)
	rounded := float32(x*math.Log2E) + expRounder
	n := rounded - expRounder
	x = x - float32(n*ln2High) - float32(n*ln2Low)
	series := float32(1.0 / 720)
	for _, coefficient := range [...]float32{1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2, 1, 1} {
		series = float32(series*x) + coefficient
	}
	return float32(series * math.Float32frombits(math.Float32bits(rounded)<<23))
}
