package tritfmt

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

func TestPackRefuses(t *testing.T) {
	for value := math.MinInt8; value <= math.MaxInt8; value++ {
		trits := make([]int8, 140)
		trits[139] = int8(value)
		if _, err := Pack(trits, 2, 70, 1); value < -1 || value > 1 {
			wantError(t, err, "row 1, column 69")
		} else {
			check(t, err)
		}
	}
	for words, c := range map[string]struct {
		rows, cols int
		scale      float32
	}{"cannot be": {1, 0, 1}, "overflow": {0, 1 << 24, 1}, "do not make": {2, 2, 1}, "scale": {0, 1, float32(math.NaN())}} {
		_, err := Pack(nil, c.rows, c.cols, c.scale)
		wantError(t, err, words)
	}
}

func TestQuantizeAsTransformersDoes(t *testing.T) {
	var cases struct {
		Activations []struct {
			X          []float32
			Codes      []int8
			Multiplier float32
		}
	}
	check(t, json.Unmarshal(must(os.ReadFile("testdata/models/rounding_cases.json")), &cases))
	for _, c := range cases.Activations {
		for _, times := range []int{1, 19} { // the longer one reaches the assembly
			got := make([]int8, times*len(c.X))
			scale := Quantize(got, slices.Repeat(c.X, times))
			if !slices.Equal(got, slices.Repeat(c.Codes, times)) || scale != 1/c.Multiplier {
				t.Errorf("%v gives %d and %v, want %d and 1/%v", c.X, got, scale, c.Codes, c.Multiplier)
			}
		}
	}
	if len(cases.Activations) == 0 {
		t.Fatal("no cases")
	}
}

func TestApplyIsItsThreeSteps(t *testing.T) {
	for _, cols := range []int{1, 100, 2560, 69} {
		const rows = 37
		trits, x := randomTrits(seeded(cols), rows*cols), testkit.Floats(seeded(cols), cols)
		m, codes, y := must(Pack(trits, rows, cols, 0.3)), make([]int8, cols), make([]float32, rows)
		scale := m.Scale() * Quantize(codes, x)
		m.Apply(y, x)
		for r, sum := range plainProducts(trits, cols, codes) {
			if want := float32(sum) * scale; y[r] != want {
				t.Fatalf("%d columns, row %d = %v, want %v", cols, r, y[r], want)
			}
		}
		x[cols-1] = float32(math.Inf(-1))
		if m.Apply(y, x); !math.IsNaN(float64(y[0])) {
			t.Errorf("an infinite input gave %v", y[0])
		}
	}
}

func TestWrongLengthsPanic(t *testing.T) {
	f := openFile(t, writeFile(t, "", dense("d", F32, 2, 3), tritTensor("v", 2, 4), tritTensor("w", 2, 3)))
	d, v, w, e := must(f.Dense("d")), must(f.Matrix("v")), must(f.Matrix("w")), must(NewEngine(Options{}))
	defer e.Close()
	i8, i32, f32 := make([]int8, 12), make([]int32, 12), make([]float32, 12)
	for words, misuse := range map[string]func(){
		"x has length 4, want 3":               func() { w.MatVec(i32[:2], i8[:4]) },
		"y has length 3, want 2":               func() { w.MatVec(i32[:3], i8[:3]) },
		"x has length 2, want 3":               func() { w.Apply(f32[:2], f32[:2]) },
		"x has length 6, want 3":               func() { d.MatVec(f32[:4], f32[:6]) },
		"dst has length 2, want 3":             func() { _ = w.Row(i8[:2], 0) },
		"dst has length 1, want 3":             func() { d.Row(f32[:1], 0) },
		"dst has length 5, want 6":             func() { Quantize(i8[:5], f32[:6]) },
		"row 2 is out of range":                func() { _ = w.Row(i8[:3], 2) },
		"row -1 is out of range":               func() { d.Row(f32[:3], -1) },
		"x has length 7, want a multiple of 3": func() { e.Mul(i8[:7], Product{w, i32[:4]}) },
		"y has length 2, want 4":               func() { e.Mul(i8[:6], Product{w, i32[:2]}) },
		"y has length 5, want 4":               func() { e.MulDense(f32[:5], d, f32[:6]) },
		"product 1 has 4 columns":              func() { e.Mul(i8, Product{w, i32[:8]}, Product{v, i32[:6]}) },
		"no matrix":                            func() { e.Mul(i8, Product{}) },
	} {
		wantPanic(t, words, misuse)
	}
}
