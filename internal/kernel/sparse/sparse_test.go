package sparse

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/pool"
	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

const factor = -0.5

// A problem is a matrix that ends at an inaccessible page, and its weights one by one.
type problem struct {
	ternary.Matrix
	weights []int8
}

func newProblem(t *testing.T, rows, cols int, weight func() int8) problem {
	p := problem{ternary.Matrix{Rows: rows, Cols: cols}, make([]int8, rows*cols)}
	var data []byte
	for row := range slices.Chunk(p.weights, cols) {
		for beat := range slices.Chunk(row, ternary.BeatCols) {
			var plus, minus uint64
			for c := range beat {
				beat[c] = weight()
				plus |= uint64(max(0, beat[c])) << c
				minus |= uint64(max(0, -beat[c])) << c
			}
			data = binary.LittleEndian.AppendUint64(data, plus)
			data = binary.LittleEndian.AppendUint64(data, minus)
		}
	}
	p.Data = testkit.Place(testkit.NewFence(t, len(data)), data, true)
	return p
}

func (p problem) product(x []int8) []float32 {
	y := make([]float32, p.Rows)
	for r := range y {
		for c, w := range p.weights[r*p.Cols:][:p.Cols] {
			y[r] += factor * float32(w) * float32(x[c]) // exact at these sizes
		}
	}
	return y
}

func randomTrits(rng *rand.Rand) func() int8 { return func() int8 { return int8(rng.IntN(3) - 1) } }

// activations returns a vector in which about that share is not zero.
func activations(rng *rand.Rand, n int, share float64) []int8 {
	x := make([]int8, n)
	for i := range x {
		if rng.Float64() < share {
			x[i] = int8(rng.Uint32())
		}
	}
	return x
}

// eachMultiplier leaves out the generic kernel, which declines everything.
func eachMultiplier(t *testing.T, test func(t *testing.T, m *Multiplier)) {
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		if k == cpu.Generic {
			return
		}
		for _, workers := range []int{1, 64} {
			p := pool.New(workers)
			test(t, New(k, p))
			p.Close()
		}
	})
}

func junk(n int) []float32 { return slices.Repeat([]float32{12345}, n) }

func TestMulRows(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	p := newProblem(t, 523, 1000, randomTrits(rng))
	x := activations(rng, p.Cols, 1)
	whole := p.product(x)
	for _, share := range []float64{0, 0.003, 0.33} {
		gate := make([]float32, p.Rows)
		want := make([]float32, p.Rows)
		for r := range gate {
			gate[r] = []float32{0, -1, float32(math.Copysign(0, -1)), float32(math.Inf(-1))}[r%4]
			if rng.Float64() < share || share > 0 && r == p.Rows-1 {
				gate[r] = []float32{1, math.SmallestNonzeroFloat32, float32(math.Inf(1))}[r%3]
				want[r] = whole[r]
			}
		}
		eachMultiplier(t, func(t *testing.T, m *Multiplier) {
			y := junk(p.Rows)
			if !m.MulRows(y, p.Matrix, x, factor, gate) || !slices.Equal(y, want) {
				t.Errorf("with a share of %v, got %v, want %v", share, y, want)
			}
		})
	}
}

func TestMulColumns(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	p := newProblem(t, totalLines*lineRows+45, 421, randomTrits(rng))
	var xs [][]int8
	var wants [][]float32
	for _, share := range []float64{0.43, 0, 0.01, 0.3} {
		x := activations(rng, p.Cols, share)
		xs = append(xs, x)
		wants = append(wants, p.product(x))
	}
	eachMultiplier(t, func(t *testing.T, m *Multiplier) {
		columns := m.Transpose(p.Matrix)
		for i, x := range xs {
			y := junk(p.Rows)
			if !m.MulColumns(y, columns, x, factor) || !slices.Equal(y, wants[i]) {
				t.Errorf("vector %d: got %v, want %v", i, y, wants[i])
			}
		}
	})
}

func TestTheLargestSumsAreExact(t *testing.T) {
	p := newProblem(t, 256, 2048, func() int8 { return 1 })
	x := make([]int8, p.Cols)
	copy(x, slices.Repeat([]int8{math.MinInt8}, p.Cols/2))
	want := p.product(x)
	eachMultiplier(t, func(t *testing.T, m *Multiplier) {
		y := junk(p.Rows)
		if !m.MulColumns(y, m.Transpose(p.Matrix), x, factor) || !slices.Equal(y, want) {
			t.Errorf("by columns, got %v, want %v", y[0], want[0])
		}
		gate := make([]float32, p.Rows)
		gate[0] = 1
		if !m.MulRows(y, p.Matrix, x, factor, gate) || y[0] != want[0] {
			t.Errorf("by rows, got %v, want %v", y[0], want[0])
		}
	})
}

func TestDeclines(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	whole := newProblem(t, 512, 1024, randomTrits(rng))
	ragged := newProblem(t, 512, 1088, randomTrits(rng))
	x := activations(rng, ragged.Cols, 1)
	closed := make([]float32, whole.Rows)
	open := slices.Repeat([]float32{1}, whole.Rows)
	y := junk(whole.Rows)
	eachMultiplier(t, func(t *testing.T, m *Multiplier) {
		if m.MulRows(y, whole.Matrix, x, factor, open) || m.MulColumns(y, m.Transpose(whole.Matrix), x, factor) {
			t.Error("took a product in which nothing can be skipped")
		}
		if m.MulRows(y, ragged.Matrix, x, factor, closed) {
			t.Error("took rows that are not whole chunks")
		}
	})
	generic := New(cpu.Generic, pool.New(1))
	if generic.MulRows(y, whole.Matrix, x, factor, closed) || generic.Transpose(whole.Matrix) != nil {
		t.Error("the generic kernel took a product")
	}
	if !slices.Equal(y, junk(len(y))) {
		t.Error("a declined product changed y")
	}
}
