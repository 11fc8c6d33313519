package vec

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// Each operation overwrites in[0], and has a float64 definition of element i.
var operations = map[string]struct {
	run    func(k cpu.Kernel, in [4][]float32)
	define func(in [4][]float64, i int) float64
}{
	"Blend": {
		func(k cpu.Kernel, in [4][]float32) { Blend(k, in[0], in[1], 0.3, -1.7) },
		func(in [4][]float64, i int) float64 { return 0.3*in[0][i] - 1.7*in[1][i] },
	},
	"Clamp": {
		func(k cpu.Kernel, in [4][]float32) { Clamp(k, in[0], -0.5, 0.25) },
		func(in [4][]float64, i int) float64 { return min(max(in[0][i], -0.5), 0.25) },
	},
	"RMSNorm": {
		func(k cpu.Kernel, in [4][]float32) { RMSNorm(k, in[0], in[1], in[2], 0.5) },
		func(in [4][]float64, i int) float64 {
			var squares float64
			for _, v := range in[1] {
				squares += v * v
			}
			return in[2][i] * in[1][i] / math.Sqrt(squares/float64(len(in[1]))+0.5)
		},
	},
	"Rotate a": {
		func(k cpu.Kernel, in [4][]float32) { Rotate(k, in[0], in[1], in[2], in[3]) },
		func(in [4][]float64, i int) float64 { return in[0][i]*in[2][i] - in[1][i]*in[3][i] },
	},
	"Rotate b": {
		func(k cpu.Kernel, in [4][]float32) { Rotate(k, in[1], in[0], in[2], in[3]) },
		func(in [4][]float64, i int) float64 { return in[0][i]*in[2][i] + in[1][i]*in[3][i] },
	},
	"GateReLU2": {
		func(k cpu.Kernel, in [4][]float32) { GateReLU2(k, in[0], in[1]) },
		func(in [4][]float64, i int) float64 { return math.Pow(max(in[0][i], 0), 2) * in[1][i] },
	},
	"GateSiLU": {
		func(k cpu.Kernel, in [4][]float32) { GateSiLU(k, in[0], in[1]) },
		func(in [4][]float64, i int) float64 { return in[0][i] / (1 + math.Exp(-in[0][i])) * in[1][i] },
	},
	"GateSigmoid": {
		func(k cpu.Kernel, in [4][]float32) { GateSigmoid(k, in[1], in[0]); copy(in[0], in[1]) },
		func(in [4][]float64, i int) float64 { return in[1][i] / (1 + math.Exp(-in[0][i])) },
	},
	"Multiply": {
		func(k cpu.Kernel, in [4][]float32) { Multiply(k, in[0], in[1], in[2]) },
		func(in [4][]float64, i int) float64 { return in[1][i] * in[2][i] },
	},
	"ConvolveSiLU": {
		func(k cpu.Kernel, in [4][]float32) {
			ConvolveSiLU(k, in[0], in[:3], [][]float32{in[3], in[2], in[3]})
		},
		func(in [4][]float64, i int) float64 {
			sum := in[0][i]*in[3][i] + in[1][i]*in[2][i] + in[2][i]*in[3][i]
			return sum / (1 + math.Exp(-sum))
		},
	},
	"softmax": {
		func(k cpu.Kernel, in [4][]float32) { Scale(k, in[0], in[0], 1/ExpSum(k, in[0], Max(k, in[0]))) },
		func(in [4][]float64, i int) float64 {
			var sum float64
			for _, v := range in[0] {
				sum += math.Exp(v - in[0][i])
			}
			return 1 / sum
		},
	},
}

func TestOperations(t *testing.T) {
	var fences [4]testkit.Fence
	for i := range fences {
		fences[i] = testkit.NewFence(t, 1024)
	}
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		for name, op := range operations {
			for n := range 70 {
				rng := rand.New(rand.NewPCG(uint64(n), 0))
				var got, generic [4][]float32
				var exact [4][]float64
				for i := range got {
					generic[i] = testkit.Floats(rng, n)
					if i == 0 && n > 40 && name[:4] != "Rota" { // far into both tails of exp
						generic[0][3], generic[0][7] = -200, 90
					}
					got[i] = testkit.Place(fences[i], generic[i], n%32 < 17)
					for _, v := range generic[i] {
						exact[i] = append(exact[i], float64(v))
					}
				}
				op.run(k, got)
				if op.run(cpu.Generic, generic); !testkit.SameBits(got[0], generic[0]) {
					t.Fatalf("%s of %d differs from generic:\n%v\n%v", name, n, got[0], generic[0])
				}
				for i, v := range got[0] {
					if want := op.define(exact, i); !(math.Abs(float64(v)-want) <= 1e-6*max(1, math.Abs(want))) {
						t.Fatalf("%s of %d: element %d = %v, want %v", name, n, i, v, want)
					}
				}
			}
		}
	})
}

func TestExpAccuracy(t *testing.T) {
	for x := float32(-60); x <= 60; x += 1.0 / 1021 {
		if got, want := Exp(x), math.Exp(float64(x)); !(math.Abs(float64(got)/want-1) <= 3e-7) {
			t.Fatalf("Exp(%v) = %v, want %v", x, got, want)
		}
	}
}

func TestQuantize(t *testing.T) {
	in, out := testkit.NewFence(t, 4*(callLimit+50)), testkit.NewFence(t, callLimit+50)
	var halves []float32
	for v := float32(-127); v <= 127; v += 0.5 {
		halves = append(halves, v)
	}
	rng := rand.New(rand.NewPCG(1, 0))
	inputs := [][]float32{halves, testkit.Floats(rng, callLimit+50), slices.Repeat([]float32{-math.MaxFloat32, 1e-44, 1e38}, 11)}
	for n := range 50 {
		inputs = append(inputs, testkit.Floats(rng, n))
	}
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		for _, x := range inputs {
			largest := float32(1e-5)
			for _, v := range x {
				largest = max(largest, v, -v)
			}
			codes := testkit.Place(out, make([]int8, len(x)), true)
			if scale := Quantize(k, codes, testkit.Place(in, x, true)); scale != 1/(127/largest) {
				t.Fatalf("scale is %v for a largest magnitude of %v", scale, largest)
			}
			for i, v := range x {
				if want := math.RoundToEven(float64(float32(v * (127 / largest)))); float64(codes[i]) != want {
					t.Fatalf("%v of %v became %d, want %v", v, largest, codes[i], want)
				}
			}
		}
		for i := range 35 {
			for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
				x, codes := testkit.Floats(rng, 35), slices.Repeat([]int8{1}, 35)
				x[i] = float32(bad)
				if scale := Quantize(k, codes, x); !math.IsNaN(float64(scale)) || !slices.Equal(codes, make([]int8, 35)) {
					t.Fatalf("%v at %d gives %v and %d", bad, i, scale, codes)
				}
			}
		}
	})
}

func TestScaleInts(t *testing.T) {
	x := slices.Repeat([]int32{0, -1, 1<<24 + 1, 1<<24 + 3, math.MinInt32, math.MaxInt32, 12345}, 5)
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		got := make([]float32, len(x))
		ScaleInts(k, got, x, 0.3)
		for i, v := range x {
			if want := float32(v) * 0.3; got[i] != want {
				t.Errorf("%d became %v, want %v", v, got[i], want)
			}
		}
	})
}
