// Package vec is float32 arithmetic that gives the same bits with every kernel.
//
// Each function hands whole blocks of 16 elements to generated assembly and
// finishes in Go; for the generic kernel the Go loop does it all. Products are
// written float32(a*b) because that forbids the compiler to fuse them with an addition.
package vec

import (
	"math"
	"slices"
	"unsafe"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

// callLimit bounds one assembly call, which cannot be preempted, where a user chooses the length.
const callLimit = 1 << 18

// simd returns how many of n elements the kernel's assembly takes.
func simd(k cpu.Kernel, n int) int {
	if k == cpu.Generic {
		return 0
	}
	return n &^ (lanes - 1)
}

// Multiplier returns the factor that takes the largest magnitude in x to 127,
// or NaN if x holds a NaN or an infinity.
func Multiplier(k cpu.Kernel, x []float32) float32 {
	// Magnitudes order as their bits do, with infinity and then NaN on top.
	const infinity, floor = 0x7f800000, 1e-5
	var largest uint32
	for part := range slices.Chunk(x, callLimit) {
		n := simd(k, len(part))
		if n > 0 {
			largest = max(largest, maxAbsBlocks(k, part[:n]))
		}
		for _, v := range part[n:] {
			largest = max(largest, math.Float32bits(v)&math.MaxInt32)
		}
	}
	if largest >= infinity {
		return float32(math.NaN())
	}
	return 127 / max(math.Float32frombits(largest), floor)
}

// Round sets dst to x times its Multiplier, rounded half to even, or to zeros if that is NaN.
func Round(k cpu.Kernel, dst []int8, x []float32, multiplier float32) {
	x = x[:len(dst)]
	if math.IsNaN(float64(multiplier)) {
		clear(dst)
		return
	}
	n := simd(k, len(dst))
	for i := 0; i < n; i += callLimit {
		roundBlocks(k, dst[i:min(n, i+callLimit)], x[i:], multiplier)
	}
	for i := n; i < len(dst); i++ {
		// At this magnitude a float32 has no fraction, so the addition does the rounding.
		dst[i] = int8(math.Float32bits(float32(x[i]*multiplier) + 1.5*(1<<23)))
	}
}

// Quantize is Multiplier and Round. It returns what one step of dst is worth.
func Quantize(k cpu.Kernel, dst []int8, x []float32) (scale float32) {
	multiplier := Multiplier(k, x)
	Round(k, dst, x, multiplier)
	return 1 / multiplier
}

// AsInts lets a float result hold its own integer sums until ScaleInts converts them.
func AsInts(s []float32) []int32 {
	return unsafe.Slice((*int32)(unsafe.Pointer(unsafe.SliceData(s))), len(s))
}

// ScaleInts sets dst to x*factor. The two may be the same memory.
func ScaleInts(k cpu.Kernel, dst []float32, x []int32, factor float32) {
	x = x[:len(dst)]
	n := simd(k, len(dst))
	for i := 0; i < n; i += callLimit {
		scaleIntBlocks(k, dst[i:min(n, i+callLimit)], x[i:], factor)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = float32(x[i]) * factor
	}
}

// Scale sets dst to x*factor. dst may be x.
func Scale(k cpu.Kernel, dst, x []float32, factor float32) {
	x = x[:len(dst)]
	n := simd(k, len(dst))
	if n > 0 {
		scaleBlocks(k, dst[:n], x, factor)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = x[i] * factor
	}
}

// Multiply sets dst to a*b, element by element. dst may be a or b.
func Multiply(k cpu.Kernel, dst, a, b []float32) {
	a, b = a[:len(dst)], b[:len(dst)]
	n := simd(k, len(dst))
	if n > 0 {
		scaleByBlocks(k, dst[:n], a, b, 1)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = a[i] * b[i]
	}
}

// Blend sets dst to dst*keep + x*factor.
func Blend(k cpu.Kernel, dst, x []float32, keep, factor float32) {
	x = x[:len(dst)]
	n := simd(k, len(dst))
	if n > 0 {
		blendBlocks(k, dst[:n], x, keep, factor)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = float32(dst[i]*keep) + float32(x[i]*factor)
	}
}

// A laneSums is a sum in progress, in the order that all kernels share:
// lane j takes every 16th term from term j on.
type laneSums [lanes]float32

// total adds the upper half of the lanes to the lower half until one is left.
func (l *laneSums) total() float32 {
	for n := lanes / 2; n >= 1; n /= 2 {
		for j := range n {
			l[j] += l[j+n]
		}
	}
	return l[0]
}

// SumSquares returns the sum of the squares of x.
func SumSquares(k cpu.Kernel, x []float32) float32 { return sum(k, x, true) }

// sum adds up x or its squares: whole blocks by lanes, and then the rest in order.
func sum(k cpu.Kernel, x []float32, squares bool) (total float32) {
	term := func(v float32) float32 {
		if squares {
			return float32(v * v)
		}
		return v
	}
	whole := len(x) &^ (lanes - 1)
	switch {
	case simd(k, len(x)) == 0:
		var l laneSums
		for i, v := range x[:whole] {
			l[i%lanes] += term(v)
		}
		total = l.total()
	case squares:
		total = sumSquareBlocks(k, x[:whole])
	default:
		total = sumBlocks(k, x[:whole])
	}
	for _, v := range x[whole:] {
		total += term(v)
	}
	return total
}
