package vec

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func TestHadamard(t *testing.T) {
	fence := testkit.NewFence(t, 1<<14)
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		Hadamard(k, nil, 64)
		for block := 1; block <= 1024; block *= 2 {
			x := testkit.Floats(rand.New(rand.NewPCG(5, 0)), 3*block)
			got, generic := testkit.Place(fence, x, true), slices.Clone(x)
			Hadamard(k, got, block)
			if Hadamard(cpu.Generic, generic, block); !testkit.SameBits(got, generic) {
				t.Fatalf("block %d differs from generic", block)
			}
			for i := 0; i < len(x); i += 1 + block/8 {
				var want float64
				for j, v := range x[i-i%block:][:block] {
					want += float64(v) * float64(1-bits.OnesCount(uint(i&j))%2*2) / math.Sqrt(float64(block))
				}
				if !(math.Abs(float64(got[i])-want) <= 1e-6) {
					t.Fatalf("block %d: element %d = %v, want %v", block, i, got[i], want)
				}
			}
		}
	})
}

func BenchmarkHadamard(b *testing.B) {
	x := testkit.Floats(rand.New(rand.NewPCG(1, 0)), 5120)
	for b.Loop() {
		Hadamard(cpu.Best(), x, 1024)
	}
}
