package tritfmt

import (
	"fmt"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func randomDense(dtype DType, rows, cols int) *Dense {
	rng, data := seeded(6), make([]byte, rows*cols*dtype.elementBytes())
	for i := 0; i < len(data); i += 2 { // each half of an F32 is a fair BF16 too
		bits := rng.Uint32()
		data[i], data[i+1] = byte(bits), byte(bits>>8)&0x83|0x3c
	}
	return &Dense{view{data: data, rows: rows, cols: cols}, dtype}
}

// The shapes reach every size of tile, strips with and without an odd vector, rows cut into
// pieces, more sums than there is room for, several bands, rows left over, and several rounds.
func TestKernelDenseBatch(t *testing.T) {
	type shape struct{ rows, cols, vectors int }
	shapes := []shape{{3, 32, 4}, {150, 32, 3}, {13, 1312, 7}, {14, 48, 5}, {12, 2592, 2}, {25, 32, 16}, {12, 544, 17}, {37, 64, 67}}
	if !testing.Short() {
		shapes = append(shapes, shape{131, 2560, 11}, shape{131, 2560, 33}, shape{13, 8192, 131})
	}
	for vectors := 2; vectors <= 13; vectors++ {
		shapes = append(shapes, shape{11 + vectors, 32 * (1 + vectors%3), vectors})
	}
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		e := testEngine(t, k, 2)
		for _, s := range shapes {
			for _, dtype := range []DType{BF16, F32} {
				d, x := randomDense(dtype, s.rows, s.cols), testkit.Floats(seeded(7), s.vectors*s.cols)
				d.data = testkit.Place(testkit.NewFence(t, len(d.data)), d.data, true)
				want := make([]float32, s.vectors*s.rows)
				got := testkit.Place(testkit.NewFence(t, 4*len(want)), testkit.Floats(seeded(8), len(want)), true)
				for v := range s.vectors {
					d.MatVec(want[v*s.rows:][:s.rows], x[v*s.cols:][:s.cols])
				}
				if e.MulDense(got, d, x); !testkit.SameBits(got, want) {
					t.Fatalf("%v %+v differs from one vector at a time", dtype, s)
				}
			}
		}
	})
}

func BenchmarkDenseBatch(b *testing.B) {
	for _, shape := range [][2]int{{128256, 2560}, {49152, 576}, {576, 1536}} {
		for _, dtype := range []DType{BF16, F32} {
			var d *Dense
			for _, vectors := range []int{1, 2, 3, 4, 8, 64} {
				b.Run(fmt.Sprintf("%dx%d/%v/%d", shape[0], shape[1], dtype, vectors), func(b *testing.B) {
					if d == nil {
						d = randomDense(dtype, shape[0], shape[1])
					}
					e := testEngine(b, cpu.Best(), 1)
					x, y := testkit.Floats(seeded(1), vectors*d.cols), make([]float32, vectors*d.rows)
					clear(y)
					for b.Loop() {
						e.MulDense(y, d, x)
					}
					b.ReportMetric(float64(b.N)*float64(len(y))*float64(d.cols)/1e9/b.Elapsed().Seconds(), "Gproducts/s")
				})
			}
		}
	}
}
