package tritfmt

import (
	"errors"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// pair returns the two tensors of a matrix with scale groups. One scale in eight is 0.
func pair(name string, rows, cols, groups int, dtype DType) (scales, trits filled) {
	scales, trits = dense(name+".scales", dtype, rows, groups), ternary(name+".trits", rows, cols)
	for i, v := range scales.floats {
		scales.floats[i] = max(v, -v) * float32(min(1, (i+1)%8))
	}
	trits.Scale = 1
	return scales, trits
}

func openGrouped(t testing.TB, rows, cols, groups int, dtype DType) *Grouped {
	scales, trits := pair("w", rows, cols, groups, dtype)
	return must(openFile(t, writeFile(t, "", scales, trits)).Grouped("w"))
}

func TestGroupedView(t *testing.T) {
	const rows, cols, groups = 5, 384, 3
	scales, trits := pair("w", rows, cols, groups, F32)
	plain := ternary("plain", rows, 100)
	f := openFile(t, writeFile(t, "", plain, scales, trits))
	g, single := must(f.Grouped("w")), must(f.Grouped("plain"))
	if g.Rows() != rows || g.Cols() != cols || g.GroupCols() != 128 || g.Scales().Cols() != groups || g.Trits().Cols() != cols {
		t.Errorf("got %dx%d in groups of %d", g.Rows(), g.Cols(), g.GroupCols())
	}
	if single.GroupCols() != 100 || single.Scales() != nil || single.Trits().Scale() != 0.5 {
		t.Errorf("a plain tensor has groups of %d and scales %v", single.GroupCols(), single.Scales())
	}
	wantRows := func(g *Grouped, weight func(i int) float32) {
		row := make([]float32, g.Cols())
		for r := range rows {
			check(t, g.Row(row, r))
			for c, got := range row {
				if want := weight(r*len(row) + c); got != want {
					t.Fatalf("row %d, column %d = %v, want %v", r, c, got, want)
				}
			}
		}
	}
	wantRows(g, func(i int) float32 { return float32(trits.trits[i]) * scales.floats[i/128] })
	wantRows(single, func(i int) float32 { return float32(plain.trits[i]) * 0.5 })
}

func TestGroupedRefusals(t *testing.T) {
	scales, trits := pair("w", 3, 384, 3, F32)
	withScale := func(dtype DType, at int, value float64) filled {
		s, _ := pair("w", 3, 384, 3, dtype)
		s.floats[at] = float32(value)
		return s
	}
	for words, tensors := range map[string][]filled{
		`"w.scales" is missing`:             {trits},
		`"w.trits" is missing`:              {scales},
		"stored twice":                      {ternary("w", 3, 384), scales, trits},
		"is f32, not ternary":               {dense("w", F32, 3, 384)},
		"is bf16, not ternary":              {scales, dense("w.trits", BF16, 3, 384)},
		"not dense":                         {ternary("w.scales", 3, 3), trits},
		"must be 1":                         {scales, ternary("w.trits", 3, 384)},
		"shape [3], want [3, groups]":       {dense("w.scales", F32, 3), trits},
		"shape [4 3]":                       {dense("w.scales", F32, 4, 3), trits},
		"shape [1 3 3]":                     {dense("w.scales", F32, 1, 3, 3), trits},
		"no groups":                         {dense("w.scales", F32, 3, 0), trits},
		"4 groups do not cut 384":           {dense("w.scales", F32, 3, 4), trits},
		"5 groups do not cut 384":           {dense("w.scales", F32, 3, 5), trits},
		"row 1, group 2: the scale is -1":   {withScale(F32, 5, -1), trits},
		"row 0, group 2: the scale is +Inf": {withScale(BF16, 2, math.Inf(1)), trits},
		"row 1, group 1: the scale is NaN":  {withScale(F32, 4, math.NaN()), trits},
		"row 2, group 2: the scale is -2":   {withScale(BF16, 8, -2), trits},
	} {
		path := writeFile(t, "", tensors...)
		_, err := openFile(t, path).Grouped("w")
		if wantError(t, err, path, `tensor "w`, words); errors.Is(err, ErrNoTensor) {
			t.Errorf("%v passes for a matrix that is not there", err)
		}
	}
	if _, err := openFile(t, writeFile(t, "", scales, trits)).Grouped("v"); !errors.Is(err, ErrNoTensor) {
		t.Errorf("got %v, want ErrNoTensor", err)
	}
}

func TestGroupedMisuse(t *testing.T) {
	scales, trits := pair("w", 2, 128, 2, BF16)
	data := must(os.ReadFile(writeFile(t, "", scales, trits)))
	data[len(data)-1], data[len(data)-9] = 0x80, 0x80
	f := must(Parse(data))
	g, e, x, y := must(f.Grouped("w")), testEngine(t, cpu.Best(), 1), make([]float32, 128), make([]float32, 2)
	var bad *PlaneError
	if err := g.Row(x, 1); !errors.As(err, &bad) || bad.Column != 127 {
		t.Errorf("got %v, want both planes set in column 127", err)
	}
	wantPanic(t, "row 2", func() { _ = g.Row(x, 2) })
	wantPanic(t, "x has length 127", func() { g.Apply(y, x[1:]) })
	wantPanic(t, "y has length 1", func() { e.MulGrouped(x, GroupedProduct{g, y[1:]}) })
	wantPanic(t, "product 0 has no matrix", func() { e.MulGrouped(x, GroupedProduct{}) })
	wantPanic(t, "product 1 has 64 columns", func() {
		e.MulGrouped(x, GroupedProduct{g, y}, GroupedProduct{openGrouped(t, 2, 64, 1, F32), y})
	})
	check(t, f.Close())
	wantPanic(t, "Close", func() { g.Apply(y, x) })
	wantPanic(t, "Close", func() { e.MulGrouped(x, GroupedProduct{g, y}) })
}

// The reference rounds the input by the documented rule, and does the rest in float64.
func TestGroupedAgainstFloat64(t *testing.T) {
	for _, g := range []*Grouped{
		openGrouped(t, 9, 2048, 16, F32), openGrouped(t, 9, 576, 3, BF16), openGrouped(t, 9, 1001, 1, BF16),
		must(openFile(t, writeFile(t, "", ternary("w", 9, 333))).Grouped("w")),
	} {
		x, y, row := testkit.Floats(seeded(1), g.Cols()), make([]float32, g.Rows()), make([]float32, g.Cols())
		x[40] *= 1e4 // an outlier must cost only its own block its precision
		clear(x[64:96])
		var rounded []float64
		for block := range slices.Chunk(x, 32) {
			limit := max(slices.Max(block), -slices.Min(block), 0x1p-64)
			for _, v := range block {
				rounded = append(rounded, math.RoundToEven(float64(float32(v*(127/limit))))*float64(limit)/127)
			}
		}
		g.Apply(y, x)
		for r, got := range y {
			check(t, g.Row(row, r))
			var want, magnitude float64
			for c, w := range row {
				want += float64(w) * rounded[c]
				magnitude += math.Abs(float64(w) * rounded[c])
			}
			if !(math.Abs(float64(got)-want) <= 5e-7*magnitude) {
				t.Errorf("%d columns, row %d = %v, want %v", g.Cols(), r, got, want)
			}
		}
	}
}

func TestKernelGroupedNonFiniteInput(t *testing.T) {
	const rows, cols, vectors = 11, 600, 3
	g := openGrouped(t, rows, cols, 1, F32)
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		e, y := testEngine(t, k, 1), make([]float32, vectors*rows)
		for col := 0; col < cols; col += 23 {
			x := testkit.Floats(seeded(col), vectors*cols)
			x[cols+col] = float32([]float64{math.NaN(), math.Inf(1), math.Inf(-1)}[col%3])
			e.MulGrouped(x, GroupedProduct{g, y})
			for i, v := range y {
				if math.IsNaN(float64(v)) != (i/rows == 1) {
					t.Fatalf("with %v in column %d of vector 1, row %d of vector %d is %v", x[cols+col], col, i%rows, i/rows, v)
				}
			}
		}
	})
}
