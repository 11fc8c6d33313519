package tritfmt

import (
	"bytes"
	"errors"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// pair returns the two tensors of a matrix with scale groups. One scale in eight is 0.
func pair(name string, rows, cols, groups int, dtype DType) (scales, trits filled) {
	scales, trits = dense(name+".scales", dtype, rows, groups), tritTensor(name+".trits", rows, cols)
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
	plain := tritTensor("plain", rows, 100)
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
		"stored twice":                      {tritTensor("w", 3, 384), scales, trits},
		"is f32, not ternary":               {dense("w", F32, 3, 384)},
		"is bf16, not ternary":              {scales, dense("w.trits", BF16, 3, 384)},
		"not dense":                         {tritTensor("w.scales", 3, 3), trits},
		"must be 1":                         {scales, tritTensor("w.trits", 3, 384)},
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
		must(openFile(t, writeFile(t, "", tritTensor("w", 9, 333))).Grouped("w")),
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
	const rows, cols = ternary.MinTableRows, 530
	g := openGrouped(t, rows, cols, 1, F32)
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		e := testEngine(t, k, 1)
		for col := 0; col < cols; col += 61 {
			vectors := []int{3, ternary.MinGroupedTileVectors + 8}[col%2]
			y := make([]float32, vectors*rows)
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

// compareGrouped runs every path of the rig's kernel, with the trits, the scales, x
// and y against inaccessible pages, and compares their bits with the generic kernel's.
func (r *rig) compareGrouped(rows, cols, groups int, dtype DType, vectors int) {
	r.Helper()
	rng, size := seeded(rows*cols+vectors), dtype.elementBytes()
	scales := make([]byte, rows*groups*size, rows*groups*size+ternary.ScaleWindowBytes)
	for i := range scales {
		if scales[i] = byte(rng.Uint32()); i%size == size-1 {
			scales[i] = 0x3c + scales[i]%3
		}
	}
	scales = append(scales, slices.Repeat([]byte{0xff}, ternary.ScaleWindowBytes)...) // NaNs, which must not be picked
	m := must(Pack(randomTrits(rng, rows*cols), rows, cols, 1))
	layout := ternary.Scales{Data: scales, Size: size, Stride: groups * size}
	g := newGrouped(m, nil, layout, cols/groups)
	x, want := testkit.Floats(rng, vectors*cols), make([]float32, vectors*rows)
	for v := range vectors {
		x[v*cols+rng.IntN(cols)] *= 100
		g.apply(cpu.Generic, want[v*rows:][:rows], x[v*cols:][:cols])
	}
	stale := slices.Repeat([]float32{-1}, len(want))
	for _, atEnd := range []bool{true, false} {
		m.data = testkit.Place(r.w, slices.Clone(m.data), atEnd)
		layout.Data = testkit.Place(r.scales, scales, atEnd)
		g = newGrouped(m, nil, layout, cols/groups)
		try := func(path string, vectors int, multiply func(y, x []float32)) {
			r.Helper()
			y := testkit.Place(r.y, stale[:vectors*rows], atEnd)
			if multiply(y, testkit.Place(r.x, x[:vectors*cols], atEnd)); !testkit.SameBits(y, want[:len(y)]) {
				r.Fatalf("%s, %dx%d in %d groups of %v, %d vectors: differs from generic", path, rows, cols, groups, dtype, vectors)
			}
		}
		mul := func(y, x []float32) { r.engine.MulGrouped(x, GroupedProduct{g, y}) }
		try("Apply", 1, func(y, x []float32) { g.apply(r.kernel, y, x) })
		try("MulGrouped", 1, mul)
		try("MulGrouped", vectors, mul)
	}
}

func TestKernelGrouped(t *testing.T) {
	eachRig(t, func(r *rig) {
		for i, dtype := range []DType{BF16, F32} {
			for cols := 1 + i; cols <= 1100; cols += 14 {
				r.compareGrouped(5+cols%3+500/(cols+64), cols, 1, dtype, 2+cols%3)
			}
			for _, groupCols := range []int{64, 128, 192, 256, 320, 1024} {
				for _, groups := range []int{2, 3, 5, 9} {
					r.compareGrouped(7, groups*groupCols, groups, dtype, 3)
				}
			}
		}
		for rows := range 70 {
			r.compareGrouped(rows, 128, 2, F32, 2)
		}
		for vectors := 1; vectors <= 18; vectors++ {
			r.compareGrouped(5, 640, 5, BF16, vectors)
		}
		for vectors := 2; vectors <= 8; vectors++ { // several spans, with each number of streams and place for the lanes
			r.compareGrouped(9, 10_240, 80, F32, vectors)
		}
		r.compareGrouped(270, 2048, 16, F32, 2)    // several slices
		r.compareGrouped(35, 6144, 48, F32, 8)     // several spans
		r.compareGrouped(141, 10_240, 80, BF16, 2) // and more rows than wait for the next span
		r.compareGrouped(5, 60_032, 469, BF16, 9)  // several rounds, and too wide for the stack
	})
}

// The widths give the float lanes one block each, uneven numbers of them, and a padded last one.
func TestKernelGroupedTiles(t *testing.T) {
	const vectors = ternary.MinGroupedTileVectors
	eachRig(t, func(r *rig) {
		r.compareGrouped(enoughRows-1, ternary.MinGroupedTileCols, 1, BF16, vectors)
		r.compareGrouped(enoughRows, 530, 1, F32, vectors+1)
		r.compareGrouped(2*enoughRows+3, 576, 3, BF16, vectors+3)
		r.compareGrouped(enoughRows, 1408, 11, F32, vectors+2)
		if !testing.Short() {
			r.compareGrouped(enoughRows, 6144, 96, BF16, 141)
		}
	})
}

func TestKernelGroupedTables(t *testing.T) {
	eachRig(t, func(r *rig) {
		r.needTables()
		for i, cols := range []int{1, 33, 255, 257, 810} {
			r.compareGrouped(ternary.MinTableRows+i, cols, 1, BF16, 13+i)
		}
		r.compareGrouped(ternary.MinTableRows+1, 1408, 11, F32, 31)
		r.compareGrouped(ternary.MaxTableRows+7, 128, 2, BF16, 18)
	})
}

// Blocks of zeros, of subnormals, of huge values and of ties must round alike everywhere.
func TestKernelGroupedOddInputs(t *testing.T) {
	const rows, cols = 8, 512
	g := openGrouped(t, rows, cols, 4, F32)
	for _, value := range []float32{0, 1e-44, 1e-30, 0x1p-64, 1e-12, 1, 1e34} {
		x, want := make([]float32, cols), make([]float32, rows)
		for c := range x {
			if x[c] = value * (float32(c%251) - 125.5); c%32 == 0 {
				x[c] = -127 * value
			}
		}
		g.apply(cpu.Generic, want, x)
		testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
			y := make([]float32, rows)
			if g.apply(k, y, x); !testkit.SameBits(y, want) || math.IsNaN(float64(y[0])) {
				t.Errorf("multiples of %v give %v, want %v", value, y, want)
			}
		})
	}
}

func TestGroupedSharedInputAndWorkers(t *testing.T) {
	const cols = 1024
	matrices := []*Grouped{openGrouped(t, 601, cols, 8, F32), openGrouped(t, 0, cols, 2, F32), openGrouped(t, 70, cols, 1, BF16)}
	for _, vectors := range []int{0, 1, 11, 50} {
		x := testkit.Floats(seeded(vectors), vectors*cols)
		for _, workers := range []int{1, 3} {
			var out []GroupedProduct
			for _, g := range matrices {
				out = append(out, GroupedProduct{g, make([]float32, vectors*g.Rows())})
			}
			testEngine(t, cpu.Best(), workers).MulGrouped(x, out...)
			for i, p := range out {
				want := make([]float32, p.W.Rows())
				for v := range vectors {
					if p.W.Apply(want, x[v*cols:][:cols]); !testkit.SameBits(p.Y[v*len(want):][:len(want)], want) {
						t.Fatalf("%d workers: product %d differs for vector %d of %d", workers, i, v, vectors)
					}
				}
			}
		}
	}
}

// A file from another writer may have the scales last, with nothing to read after them.
func TestGroupedScalesEndTheFile(t *testing.T) {
	const rows, cols = 8, 256
	scales, trits := pair("w", rows, cols, 2, F32)
	sorted := must(openFile(t, writeFile(t, "", scales, trits)).Grouped("w"))
	scales.Name = "w.zcales"
	data := bytes.Replace(must(os.ReadFile(writeFile(t, "", trits, scales))), []byte("w.zcales"), []byte("w.scales"), 1)
	g := must(must(Parse(testkit.Place(testkit.NewFence(t, len(data)), data, true))).Grouped("w"))
	x, y, want := testkit.Floats(seeded(1), cols), make([]float32, rows), make([]float32, rows)
	sorted.Apply(want, x)
	if g.Apply(y, x); !testkit.SameBits(y, want) {
		t.Errorf("got %v, want %v", y, want)
	}
}

// Whatever pair opens, valid planes or not, the best kernel multiplies it as the generic one does.
func FuzzGrouped(f *testing.F) {
	for _, dtype := range []DType{BF16, F32} {
		scales, trits := pair("w", 5, 192, 3, dtype)
		f.Add(must(os.ReadFile(writeFile(f, "", scales, trits))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse(data)
		if err != nil {
			return
		}
		g, err := file.Grouped("w")
		if err != nil || g.Rows() == 0 {
			return
		}
		x, y, want := testkit.Floats(seeded(1), g.Cols()), make([]float32, g.Rows()), make([]float32, g.Rows())
		g.apply(cpu.Generic, want, x)
		if g.Apply(y, x); !testkit.SameBits(y, want) {
			t.Errorf("got %v, want %v", y, want)
		}
		_ = g.Row(x, g.Rows()-1)
	})
}
