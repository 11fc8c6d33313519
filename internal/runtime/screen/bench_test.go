package screen

import (
	"context"
	"fmt"
	"math"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// BenchmarkScreen has 2B4T's shape, with the weights of `tritc bench` and with normal ones.
func BenchmarkScreen(b *testing.B) {
	const rows, cols = 128256, 2560
	rng := seeded(1)
	synthetic := func(_ int, row []float32) {
		for c := range row {
			row[c] = math.Float32frombits(rng.Uint32()&0x807f0000 | 0x3d800000)
		}
	}
	for name, fill := range map[string]func(int, []float32){"synthetic": synthetic, "normal": normalRows(rng)} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b, cpu.Best(), newHead(b, tritfmt.BF16, rows, cols, fill))
			b.Run("build", func(b *testing.B) {
				for b.Loop() {
					testkit.Check(b, New(r.head, r.kernel).Build(context.Background()))
				}
				b.ReportMetric(float64(r.Bytes())/1e6, "MB")
			})
			for _, c := range [][2]int{{1, 1}, {1, 40}, {2, 40}, {4, 40}, {8, 40}} {
				n, top := c[0], c[1]
				x, logits := testkit.Floats(rng, n*cols), make([]float32, n*rows)
				var queries []Query
				for i := range n {
					queries = append(queries, Query{X: x[i*cols:][:cols], Logits: logits[i*rows:][:rows], Top: top})
				}
				b.Run(fmt.Sprintf("vectors=%d/top=%d", n, top), func(b *testing.B) {
					before := r.BytesRead()
					for b.Loop() {
						if r.Score(r.engine, queries); !queries[0].Screened {
							b.Fatal("not screened")
						}
					}
					b.ReportMetric(float64(r.BytesRead()-before)/1e6/float64(b.N), "MB/op")
					b.ReportMetric(float64(queries[0].Survivors), "survivors")
				})
				if top > 1 {
					b.Run(fmt.Sprintf("vectors=%d/full", n), func(b *testing.B) {
						for b.Loop() {
							r.engine.MulDense(logits, r.head, x)
						}
					})
				}
			}
		})
	}
}
