package tritfmt

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// A rig runs products through every path of one kernel, with the weights, x and
// y against inaccessible pages, and compares them with a plain loop.
type rig struct {
	*testing.T
	kernel          cpu.Kernel
	engine          *Engine
	w, scales, x, y testkit.Fence
}

func eachRig(t *testing.T, test func(r *rig)) {
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		const room = 4 << 20
		test(&rig{t, k, testEngine(t, k, 2), testkit.NewFence(t, room), testkit.NewFence(t, room), testkit.NewFence(t, room), testkit.NewFence(t, room)})
	})
}

func (r *rig) compare(trits []int8, cols int, x []int8) {
	r.Helper()
	rows, want := len(trits)/cols, plainProducts(trits, cols, x)
	m := must(Pack(trits, rows, cols, 1))
	stale := slices.Repeat([]int32{0x5a5a5a5a}, len(want))
	for _, atEnd := range []bool{true, false} {
		m.data = testkit.Place(r.w, slices.Clone(m.data), atEnd)
		try := func(path string, vectors int, multiply func(y []int32, x []int8)) {
			r.Helper()
			y := testkit.Place(r.y, stale[:vectors*rows], atEnd)
			multiply(y, testkit.Place(r.x, x[:vectors*cols], atEnd))
			for i := range y {
				if y[i] != want[i] {
					r.Fatalf("%s, %dx%d: vector %d of %d, row %d = %d, want %d", path, rows, cols, i/rows, vectors, i%rows, y[i], want[i])
				}
			}
		}
		mul := func(y []int32, x []int8) { r.engine.Mul(x, Product{m, y}) }
		try("MatVec", 1, func(y []int32, x []int8) { m.matVec(r.kernel, y, x) })
		try("Mul", 1, mul)
		try("Mul", len(x)/cols, mul)
	}
}

func (r *rig) compareRandom(rows, cols, vectors int) {
	r.Helper()
	rng := seeded(rows*cols + vectors)
	r.compare(randomTrits(rng, rows*cols), cols, randomCodes(rng, vectors*cols))
}

// enoughRows fills any kernel's tile and every stream, with one row left over.
const enoughRows = 33

func TestKernelEveryWidth(t *testing.T) {
	eachRig(t, func(r *rig) {
		// Narrow rows are read furthest past their end, so it takes more of them to fill the streams.
		for cols := 1; cols <= 1100; cols++ {
			r.compareRandom(9+cols%3+1000/(cols+64), cols, 2+cols%7)
		}
	})
}

func TestKernelEveryRowCountAndBatch(t *testing.T) {
	eachRig(t, func(r *rig) {
		for rows := range 75 {
			r.compareRandom(rows, 130, 9)
			r.compareRandom(rows, 512, 2)
		}
		for vectors := 1; vectors <= 26; vectors++ {
			r.compareRandom(enoughRows+2, 577, vectors)
		}
	})
}

// The widths end a tile's span at each of its beats, and the last batch takes two rounds.
func TestKernelTiles(t *testing.T) {
	eachRig(t, func(r *rig) {
		for cols := 1; cols <= 1100; cols += 61 {
			r.compareRandom(enoughRows+cols%40, cols, 9+cols%5)
		}
		r.compareRandom(enoughRows, ternary.SpanCols+70, 9)
		r.compareRandom(2*enoughRows, 100, 141)
	})
}

// needTables spares an emulator the shapes that matter only to tables.
func (r *rig) needTables() {
	k := ternary.NewKernel(r.kernel)
	if testing.Short() && !k.HasTables() {
		r.Skip("this kernel has no tables")
	}
}

// Tables take only tall matrices and batches that nearly fill an entry.
func TestKernelTables(t *testing.T) {
	eachRig(t, func(r *rig) {
		r.needTables()
		for i, cols := range []int{1, 31, 33, 64, 223, 225, 257, 449} {
			r.compareRandom(ternary.MinTableRows+i, cols, 13+i%4)
		}
		for _, vectors := range []int{7, 12, 17, 24, 29, 32, 47, ternary.TableRoundVectors + 13} {
			r.compareRandom(ternary.MinTableRows+3, 70, vectors)
		}
		r.compareRandom(2*ternary.MaxTableRows+5, 100, 29)
		r.compare(extremes(ternary.MinTableRows, 480, 16))
	})
}

// extremes returns a product whose sums are largest: every term of each has the same sign.
func extremes(rows, cols, vectors int) (trits []int8, _ int, x []int8) {
	for row := range rows {
		trits = append(trits, slices.Repeat([]int8{int8(1 - 2*(row%2))}, cols)...)
	}
	for v := range vectors {
		x = append(x, slices.Repeat([]int8{[]int8{-128, 127, -128}[v%3]}, cols)...)
	}
	return trits, cols, x
}

func TestKernelLargeShapes(t *testing.T) {
	eachRig(t, func(r *rig) {
		r.compareRandom(451, 2560, 7) // more than one slice
		r.compareRandom(83, 6912, 7)
		r.compareRandom(13, 100_000, 9) // several spans, and more than one round
		r.compareRandom(9, ternary.SpanCols+1, 4)
		r.compareRandom(9, 70, 1030)
		r.compareRandom(9001, 3, 4)
	})
}

// Each width fills some kernel's tile or span.
func TestKernelWorstCases(t *testing.T) {
	eachRig(t, func(r *rig) {
		for _, cols := range []int{1024, 2048, 3072, 6144, 6912, ternary.SpanCols, 100_000} {
			r.compare(extremes(enoughRows, min(cols, 20_000), 9))
			r.compare(extremes(9, cols, 6))
			r.compare(extremes(5, cols, 2))
		}
	})
}

// At the widest a matrix may be, the kernels' sums wrap and the result must not.
func TestKernelWidestRow(t *testing.T) {
	if testing.Short() {
		t.Skip("needs 100 MB and a fast CPU")
	}
	trits := append(slices.Repeat([]int8{1}, maxCols), slices.Repeat([]int8{-1}, maxCols)...)
	m, x := must(Pack(trits, 2, maxCols, 1)), slices.Repeat([]int8{-128}, maxCols)
	want := []int32{math.MinInt32 + 128, math.MaxInt32 - 127}
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		direct, threaded := make([]int32, 2), make([]int32, 2)
		m.matVec(k, direct, x)
		testEngine(t, k, 2).Mul(x, Product{m, threaded})
		if !slices.Equal(direct, want) || !slices.Equal(threaded, want) {
			t.Errorf("MatVec = %d, Mul = %d, want %d", direct, threaded, want)
		}
	})
}

func TestKernelUnalignedWeights(t *testing.T) {
	const rows, cols, vectors = enoughRows, 200, 9
	rng := seeded(1)
	trits, x := randomTrits(rng, rows*cols), randomCodes(rng, vectors*cols)
	want, m := plainProducts(trits, cols, x), must(Pack(trits, rows, cols, 1))
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		e := testEngine(t, k, 1)
		for skew := range 65 {
			m.data = append(make([]byte, skew), m.data...)[skew:]
			y := make([]int32, skew+len(want))[skew:]
			e.Mul(x, Product{m, y})
			m.matVec(k, y[:rows], x[:cols])
			if !slices.Equal(y, want) {
				t.Fatalf("wrong at offset %d", skew)
			}
		}
	})
}

// Unverified planes promise nothing but safety, yet kernels that agree on them hide no surprise.
func TestKernelInvalidPlanes(t *testing.T) {
	const rows, cols, vectors = enoughRows, 333, 9
	rng := seeded(2)
	m := &Matrix{view: view{data: ternary.AsBytes(randomCodes(rng, rows*ternary.RowBytes(cols))), rows: rows, cols: cols}}
	x, want := randomCodes(rng, vectors*cols), make([]int32, vectors*rows)
	testEngine(t, cpu.Generic, 1).Mul(x, Product{m, want})
	eachRig(t, func(r *rig) {
		fenced, y := *m, make([]int32, len(want))
		fenced.data = testkit.Place(r.w, m.data, true)
		if r.engine.Mul(x, Product{&fenced, y}); !slices.Equal(y, want) {
			r.Error("differs from generic")
		}
	})
}

func TestKernelDense(t *testing.T) {
	shapes := [][2]int{{0, 5}, {3, 0}, {211, 2560}, {9001, 17}}
	for cols := 1; cols <= 70; cols++ {
		shapes = append(shapes, [2]int{cols%11 + 1, cols})
	}
	var tensors []filled
	for i, shape := range shapes {
		for _, dtype := range []DType{BF16, F32} {
			tensors = append(tensors, dense(fmt.Sprintf("%03d %v", i, dtype), dtype, shape[:]...))
		}
	}
	f := openFile(t, writeFile(t, "", tensors...))
	eachRig(t, func(r *rig) {
		generic := testEngine(r, cpu.Generic, 1)
		for _, tensor := range tensors {
			const vectors = 2
			d := must(f.Dense(tensor.Name))
			x, want := testkit.Floats(seeded(3), vectors*d.cols), make([]float32, vectors*d.rows)
			generic.MulDense(want, d, x)
			checkAgainstFloat64(r.T, d, x[:d.cols], want[:d.rows])
			for _, atEnd := range []bool{true, false} {
				d.data = testkit.Place(r.w, slices.Clone(d.data), atEnd)
				y := testkit.Place(r.y, testkit.Floats(seeded(4), len(want)), atEnd)
				r.engine.MulDense(y, d, testkit.Place(r.x, x, atEnd))
				single := testkit.Floats(seeded(5), d.rows)
				d.MatVec(single, x[:d.cols])
				if !testkit.SameBits(y, want) || !testkit.SameBits(single, want[:d.rows]) {
					r.Fatalf("%v %v differs from generic", tensor.Type, tensor.Shape)
				}
			}
		}
	})
}

func checkAgainstFloat64(t *testing.T, d *Dense, x, y []float32) {
	t.Helper()
	row := make([]float32, d.cols)
	for r, got := range y {
		d.Row(row, r)
		var want, magnitude float64
		for c, w := range row {
			want += float64(w) * float64(x[c])
			magnitude += math.Abs(float64(w) * float64(x[c]))
		}
		if math.Abs(float64(got)-want) > 1e-6*magnitude {
			t.Fatalf("%v %dx%d row %d = %v, want %v", d.dtype, d.rows, d.cols, r, got, want)
		}
	}
}

func TestKernelNames(t *testing.T) {
	names := Kernels()
	if names[len(names)-1] != "generic" {
		t.Errorf("Kernels() = %q, want generic last", names)
	}
	for _, name := range names {
		e := must(NewEngine(Options{Kernel: name}))
		if e.Close(); e.kernel.String() != name {
			t.Errorf("asked for %s, got %v", name, e.kernel)
		}
	}
	_, err := NewEngine(Options{Kernel: "sse9"})
	wantError(t, err, "sse9", "generic")
}
