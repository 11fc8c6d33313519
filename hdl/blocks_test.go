package hdl_test

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/hdl"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// applyByBlocks is README.md's recipe for the result of [tritfmt.Grouped.Apply],
// whose activations have a scale for each half of a beat.
func applyByBlocks(t *testing.T, d *hdl.Driver, g *tritfmt.Grouped, x []float32) []float32 {
	const blockCols, lanes = 32, 16
	rows, cols, beats := g.Rows(), g.Cols(), g.Cols()/64

	// The first vector has the low half of each beat, and the second the high half.
	halves := make([]int8, 2*cols)
	var steps []float32
	for b := range cols / blockCols {
		block := x[b*blockCols:][:blockCols]
		limit := max(slices.Max(block), -slices.Min(block))
		for i, v := range block {
			halves[b%2*cols+b*blockCols+i] = int8(math.RoundToEven(float64(v * (127 / limit))))
		}
		steps = append(steps, limit/127)
	}
	sums := make([]int32, 2*rows*beats)
	testkit.Check(t, d.MulGroups(t.Context(), 64, halves, tritfmt.Product{W: g.Trits(), Y: sums}))

	y, scales := make([]float32, rows), make([]float32, cols/g.GroupCols())
	for r := range y {
		g.Scales().Row(scales, r)
		var partial [lanes]float32
		for b, step := range steps {
			sum := sums[(b%2*rows+r)*beats+b/2]
			partial[b%lanes] += float32(float32(sum) * float32(scales[b*blockCols/g.GroupCols()]*step))
		}
		for n := lanes / 2; n >= 1; n /= 2 {
			for i := range n {
				partial[i] += partial[i+n]
			}
		}
		y[r] = partial[0]
	}
	return y
}

// groupedFile has one random matrix with scale groups, "w".
func groupedFile(t *testing.T, rows, cols, groups int) *tritfmt.File {
	rng := rand.New(rand.NewPCG(7, 8))
	scales := make([]float32, rows*groups)
	for i := range scales {
		scales[i] = rng.Float32()
	}
	path := filepath.Join(t.TempDir(), "grouped.trit")
	w := testkit.Must(tritfmt.Create(path, []byte("{}"), []tritfmt.Tensor{
		{Name: "w.scales", Type: tritfmt.F32, Shape: []int{rows, groups}},
		{Name: "w.trits", Type: tritfmt.Trit, Shape: []int{rows, cols}},
	}))
	testkit.Check(t, w.Begin("w.scales", 1))
	testkit.Check(t, w.WriteFloats(scales))
	testkit.Check(t, w.Begin("w.trits", 1))
	testkit.Check(t, w.WriteTrits(randomTrits(rng, rows*cols)))
	testkit.Check(t, w.Close())
	f := testkit.Must(tritfmt.Open(path))
	t.Cleanup(func() { testkit.Check(t, f.Close()) })
	return f
}

func testBlockScales(t *testing.T, newDevice maker) {
	const rows, cols, groups = 9, 768, 6
	g := testkit.Must(groupedFile(t, rows, cols, groups).Grouped("w"))
	x, want := testkit.Floats(rand.New(rand.NewPCG(1, 2)), cols), make([]float32, rows)
	g.Apply(want, x)
	if got := applyByBlocks(t, newDevice.drive(t, megabyte), g, x); !testkit.SameBits(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
