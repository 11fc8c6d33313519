package vec

import (
	"math"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

// DeltaStep takes one head of a gated DeltaNet through one token. The state S is
// len(key) rows of len(value) floats:
//
//	S = decay * S;  S += outer(key, beta * (value - S^T key));  out = S^T query
//
// Arithmetic on subnormals is slow on many CPUs, and a state that only decays would
// reach them. So its elements are rounded to multiples of 2^-62, and a decay below
// that counts as 0. out may be value.
func DeltaStep(k cpu.Kernel, out, state, query, key, value []float32, decay, beta float32) {
	cols := len(value)
	out, state, query = out[:cols], state[:len(key)*cols], query[:len(key)]
	if decay < 0x1p-62 {
		decay = 0
	}
	done := simd(k, cols) &^ (deltaCols - 1)
	if len(key) == 0 {
		done = 0
	}
	if done > 0 {
		deltaStrips(k, out, state, 4*cols, query, key, value, done/deltaCols, decay, beta)
	}
	// No column meets another, so a few at a time are taken through the whole step.
	for first := done; first < cols; first += lanes {
		width := min(lanes, cols-first)
		var change, sum [lanes]float32
		for r, weight := range key {
			for c, s := range state[r*cols+first:][:width] {
				change[c] += float32(weight * s)
			}
		}
		for c, v := range value[first:][:width] {
			change[c] = (v - float32(change[c]*decay)) * beta
		}
		for r, weight := range key {
			row := state[r*cols+first:][:width]
			for c, s := range row {
				row[c] = float32(s*decay) + float32(weight*change[c]) + stateRounder - stateRounder
				sum[c] += float32(query[r] * row[c])
			}
		}
		copy(out[first:], sum[:width])
	}
}

// ConvolveSiLU sets dst[c] to silu of the sum over i of taps[i][c] * inputs[i][c].
// There must be at least one tap. dst may be inputs[0], but no later input.
func ConvolveSiLU(k cpu.Kernel, dst []float32, inputs, taps [][]float32) {
	Multiply(k, dst, inputs[0], taps[0])
	n := simd(k, len(dst))
	for i := 1; i < len(taps); i++ {
		a, b := inputs[i][:len(dst)], taps[i][:len(dst)]
		if n > 0 {
			addProductBlocks(k, dst[:n], a, b)
		}
		for c := n; c < len(dst); c++ {
			dst[c] += float32(a[c] * b[c])
		}
	}
	GateSigmoid(k, dst, dst)
}

// Softplus returns ln(1 + e^x), to float32's precision for any x. It does not use
// math.Exp or math.Log1p, whose last bits differ between architectures.
func Softplus(x float32) float32 {
	const negligible = 110 // e^-110 is below the smallest float32
	magnitude := math.Abs(float64(x))
	if !(magnitude < negligible) {
		return max(x, 0)
	}
	// t = e^-|x| is the 256th power of a number whose Taylor series is short.
	t := 1.0
	for n := 14.0; n >= 1; n-- {
		t = 1 - float64(t*(magnitude/(256*n)))
	}
	for range 8 {
		t = float64(t * t)
	}
	// ln(1 + t) = 2 (z + z^3/3 + z^5/5 + ...), with z at most 1/3.
	z, series := t/(2+t), 0.0
	for n := 21.0; n >= 1; n -= 2 {
		series = float64(series*(z*z)) + 2/n
	}
	return float32(float64(max(x, 0)) + float64(z*series))
}
