package vec

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func unitVector(rng *rand.Rand, n int) []float32 {
	x := testkit.Floats(rng, n)
	Scale(cpu.Generic, x, x, float32(1/math.Sqrt(float64(SumSquares(cpu.Generic, x)))))
	return x
}

func TestDeltaStep(t *testing.T) {
	states, outs := testkit.NewFence(t, 1<<16), testkit.NewFence(t, 1<<10)
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		for _, shape := range [][2]int{{0, 32}, {1, 32}, {5, 7}, {16, 16}, {9, 83}, {40, 128}} {
			rng, rows, cols := rand.New(rand.NewPCG(3, 0)), shape[0], shape[1]
			generic, exact := make([]float32, rows*cols), make([]float64, rows*cols)
			state := testkit.Place(states, generic, true)
			for range 5 {
				query, key, value := unitVector(rng, rows), unitVector(rng, rows), testkit.Floats(rng, cols)
				decay, beta := rng.Float32(), rng.Float32()
				got, want := testkit.Place(outs, value, true), make([]float32, cols)
				DeltaStep(k, got, state, query, key, got, decay, beta)
				DeltaStep(cpu.Generic, want, generic, query, key, value, decay, beta)
				if !testkit.SameBits(got, want) || !testkit.SameBits(state, generic) {
					t.Fatalf("%v differs from generic", shape)
				}
				for c := range cols {
					var predicted, out float64
					for r := range rows {
						exact[r*cols+c] *= float64(decay)
						predicted += exact[r*cols+c] * float64(key[r])
					}
					for r := range rows {
						exact[r*cols+c] += float64(key[r]) * float64(beta) * (float64(value[c]) - predicted)
						out += exact[r*cols+c] * float64(query[r])
					}
					if !(math.Abs(float64(got[c])-out) <= 1e-6) {
						t.Fatalf("%v: element %d = %v, want %v", shape, c, got[c], out)
					}
				}
			}
		}
	})
}

func TestDeltaStepLeavesNoSubnormals(t *testing.T) {
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		rng := rand.New(rand.NewPCG(4, 0))
		state, key, out := testkit.Floats(rng, 2*40), unitVector(rng, 2), make([]float32, 40)
		for step := range 100 {
			DeltaStep(k, out, state, key, key, out, 0.25, 0)
			if i := slices.IndexFunc(state, func(s float32) bool { return s != 0 && math.Abs(float64(s)) < 0x1p-62 }); i >= 0 {
				t.Fatalf("after %d steps the state holds %v", step, state[i])
			}
		}
		if SumSquares(k, state) != 0 {
			t.Errorf("the state has decayed only to %v", state)
		}
	})
}

func TestSoftplus(t *testing.T) {
	for x := float32(-120); x <= 120; x += 1.0 / 61 {
		got, want := Softplus(x), math.Log1p(math.Exp(float64(x)))
		if !(math.Abs(float64(got)-want) <= 6.1e-8*want+0x1p-150) {
			t.Fatalf("Softplus(%v) = %v, want %v", x, got, want)
		}
	}
	inf, nan := float32(math.Inf(1)), float32(math.NaN())
	if got := []float32{Softplus(-inf), Softplus(inf), Softplus(nan)}; !testkit.SameBits(got, []float32{0, inf, nan}) {
		t.Errorf("-Inf, +Inf and NaN give %v", got)
	}
}

// 1,024 states come from memory, as a large model's do.
func BenchmarkDeltaStep(b *testing.B) {
	const size, heads = 128, 1024
	rng := rand.New(rand.NewPCG(1, 0))
	states := slices.Repeat(testkit.Floats(rng, size*size), heads)
	key, value, out := unitVector(rng, size), testkit.Floats(rng, size), make([]float32, size)
	for name, heads := range map[string]int{"cache": 1, "memory": heads} {
		b.Run(name, func(b *testing.B) {
			for head := 0; b.Loop(); head = (head + 1) % heads {
				DeltaStep(cpu.Best(), out, states[head*size*size:], key, key, value, 0.9, 0.5)
			}
		})
	}
}
