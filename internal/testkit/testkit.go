// Package testkit holds what the tests of several packages share.
package testkit

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

// EachKernel runs a subtest for every usable kernel. If TRIT_KERNEL is set, it
// runs only that one, and fails unless it is also the one that detection chose;
// an emulated CPU thus cannot pass by skipping the kernel that it is there for.
func EachKernel(t *testing.T, test func(t *testing.T, k cpu.Kernel)) {
	t.Helper()
	kernels := cpu.Usable()
	if want := strings.TrimSpace(os.Getenv("TRIT_KERNEL")); want != "" {
		if cpu.Best().String() != want {
			t.Fatalf("TRIT_KERNEL is %s, but this CPU has %v", want, kernels)
		}
		kernels = kernels[:1]
	}
	for _, k := range kernels {
		t.Run(k.String(), func(t *testing.T) { test(t, k) })
	}
}

// Floats returns n normally distributed values.
func Floats(rng *rand.Rand, n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(rng.NormFloat64())
	}
	return x
}

// SameBits reports whether two slices hold the same floats, counting all NaNs as one.
func SameBits(a, b []float32) bool {
	return slices.EqualFunc(a, b, func(x, y float32) bool {
		return math.Float32bits(x) == math.Float32bits(y) || math.IsNaN(float64(x)) && math.IsNaN(float64(y))
	})
}

// A Fence is memory with an inaccessible page at each end, where the system
// allows that, so that a stray access by assembly faults.
type Fence []byte

// NewFence returns a fence around at least n bytes, for the length of the test.
func NewFence(t testing.TB, n int) Fence {
	page := os.Getpagesize()
	return fenced(t, (n/page+1)*page)
}

// Place copies values into the fence, flush against its end or else its start.
func Place[T int8 | byte | uint16 | int32 | float32](f Fence, values []T, atEnd bool) []T {
	size := int(unsafe.Sizeof(*new(T)))
	all := unsafe.Slice((*T)(unsafe.Pointer(&f[0])), len(f)/size)
	if atEnd {
		all = all[len(all)-len(values):]
	}
	copy(all, values)
	return all[:len(values):len(values)]
}
