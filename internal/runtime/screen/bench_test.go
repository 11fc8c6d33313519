package screen

import (
	"context"
	"fmt"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// BenchmarkScreen has normal weights, at the shapes of 2B4T, SmolLM2-135M and about the smallest head that is screened.
func BenchmarkScreen(b *testing.B) {
	for _, shape := range []struct{ rows, cols int }{{128256, 2560}, {49152, 576}, {32000, 288}} {
		b.Run(fmt.Sprintf("%dx%d", shape.rows, shape.cols), func(b *testing.B) {
			r := newRig(b, cpu.Best(), newHead(b, tritfmt.BF16, shape.rows, shape.cols, normalRows(seeded(1))))
			b.Run("build", func(b *testing.B) {
				for b.Loop() {
					testkit.Check(b, New(r.head, r.kernel).Build(context.Background()))
				}
				b.ReportMetric(float64(r.Bytes())/1e6, "MB")
			})
			for _, vectors := range []int{1, 4, 32} {
				for _, top := range []int{1, 40, 250} {
					b.Run(fmt.Sprintf("vectors=%d/top=%d", vectors, top), func(b *testing.B) { r.timeScreen(b, vectors, top) })
				}
				b.Run(fmt.Sprintf("vectors=%d/full", vectors), func(b *testing.B) {
					x := testkit.Floats(seeded(2), vectors*shape.cols)
					logits := make([]float32, vectors*shape.rows)
					for b.Loop() {
						r.engine.MulDense(logits, r.head, x)
					}
				})
			}
		})
	}
}

func (r rig) timeScreen(b *testing.B, vectors, top int) {
	rng := seeded(2)
	var queries []Query
	for range vectors {
		queries = append(queries, r.randomQuery(rng, top))
	}
	r.outliers = newOutliers(r.head.Rows(), r.head.Cols())
	before := r.BytesRead()
	for b.Loop() {
		clear(r.outliers.shares) // or the repeated vectors' largest elements would pass for outliers
		r.Score(r.engine, queries)
		if !queries[0].Screened {
			b.Skip("not screened")
		}
	}
	b.ReportMetric(float64(r.BytesRead()-before)/1e6/float64(b.N), "MB/op")
	b.ReportMetric(float64(survivorsOf(queries[0])), "survivors")
}
