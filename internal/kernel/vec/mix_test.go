package vec

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func TestMix(t *testing.T) {
	const outStride, weightStride = PanelCols + 3, 71
	panels, outs, weightFence := testkit.NewFence(t, 1<<16), testkit.NewFence(t, 1<<12), testkit.NewFence(t, 1<<12)
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		rng := rand.New(rand.NewPCG(2, 0))
		for _, rows := range []int{0, 1, 4, 32, 71} {
			panel, halves := testkit.Floats(rng, rows*PanelCols), make([]uint16, rows*PanelCols)
			ToHalves(k, halves, panel)
			FromHalves(k, panel, halves)
			for n := 1; n <= 9; n++ {
				weights := testkit.Place(weightFence, testkit.Floats(rng, (n-1)*weightStride+rows), true)
				before := testkit.Floats(rng, (n-1)*outStride+PanelCols)
				want := append([]float32{}, before...)
				for q := range n {
					for i, v := range panel {
						want[q*outStride+i%PanelCols] += float32(weights[q*weightStride+i/PanelCols] * v)
					}
				}
				got := testkit.Place(outs, before, true)
				if Mix(k, got, outStride, weights, weightStride, testkit.Place(panels, panel, true), n); !testkit.SameBits(got, want) {
					t.Fatalf("%d mixes of %d rows are wrong", n, rows)
				}
				copy(got, before)
				if MixHalves(k, got, outStride, weights, weightStride, testkit.Place(panels, halves, true), n); !testkit.SameBits(got, want) {
					t.Fatalf("%d mixes of %d rows of halves are wrong", n, rows)
				}
			}
		}
	})
}

// A cache of 256 MiB comes from memory, and one of 256 KiB does not.
func BenchmarkMix(b *testing.B) {
	const rows, panel = 128, 128 * PanelCols
	for _, bytes := range []int{256 << 10, 256 << 20} {
		floats, halves := make([]float32, bytes/4), make([]uint16, bytes/2)
		for i := range floats {
			floats[i], halves[2*i] = 1, 0x3c00
		}
		for _, n := range []int{1, 2, 3, 4, 16} {
			out, weights := make([]float32, n*PanelCols), testkit.Floats(rand.New(rand.NewPCG(1, 0)), n*rows)
			run := func(name string, elements int, mix func(at int)) {
				b.Run(fmt.Sprintf("%dKiB/%s/%d", bytes>>10, name, n), func(b *testing.B) {
					for at := 0; b.Loop(); at = (at + panel) % elements {
						mix(at)
					}
					b.ReportMetric(float64(b.N)*float64(n*panel)/1e9/b.Elapsed().Seconds(), "Gproducts/s")
				})
			}
			run("F32", len(floats), func(at int) { Mix(cpu.Best(), out, PanelCols, weights, rows, floats[at:][:panel], n) })
			run("F16", len(halves), func(at int) { MixHalves(cpu.Best(), out, PanelCols, weights, rows, halves[at:][:panel], n) })
		}
	}
}
