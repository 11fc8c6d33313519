package tritfmt

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// A workload is several matrices, a batch, and their products.
type workload struct {
	matrices []*Matrix
	x        []int8
	want     [][]int32
}

func newWorkload(cols, vectors int, rowCounts ...int) workload {
	rng := seeded(cols + vectors)
	w := workload{x: randomCodes(rng, vectors*cols)}
	for _, rows := range rowCounts {
		trits := randomTrits(rng, rows*cols)
		w.matrices = append(w.matrices, must(Pack(trits, rows, cols, 1)))
		w.want = append(w.want, plainProducts(trits, cols, w.x))
	}
	return w
}

func (w workload) check(t *testing.T, e *Engine) {
	var out []Product
	for i, m := range w.matrices {
		out = append(out, Product{m, slices.Repeat([]int32{-1}, len(w.want[i]))})
	}
	e.Mul(w.x, out...)
	for i, p := range out {
		if !slices.Equal(p.Y, w.want[i]) {
			t.Errorf("%d workers: product %d of %d vectors is wrong", e.pool.Workers(), i, len(w.x)/p.W.cols)
		}
	}
}

func TestEngineWorkerCounts(t *testing.T) {
	var loads []workload
	for _, vectors := range []int{0, 1, 2, 19} {
		loads = append(loads, newWorkload(1000, vectors, 701, 0, 3, 130))
	}
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		for _, workers := range []int{1, 2, 3, 16} {
			e := testEngine(t, k, workers)
			e.Mul(nil)
			for _, w := range loads {
				w.check(t, e)
			}
		}
	})
}

func TestEngineSharedByGoroutines(t *testing.T) {
	e := testEngine(t, cpu.Best(), 4)
	var wg sync.WaitGroup
	for g := range 6 {
		w := newWorkload(900+g, 1+g, 600)
		wg.Add(1)
		go func() {
			defer wg.Done()
			for range 5 {
				w.check(t, e)
			}
		}()
	}
	wg.Wait()
}

func TestEngineEach(t *testing.T) {
	e := testEngine(t, cpu.Best(), 3)
	wantPanic(t, "task 5", func() {
		e.Each(9, func(i int) {
			if i == 5 {
				panic("task 5")
			}
		})
	})
	var sum atomic.Int64
	e.Each(-1, func(int) { sum.Add(1) })
	if e.Each(101, func(i int) { sum.Add(int64(i)) }); sum.Load() != 5050 {
		t.Errorf("the indices add up to %d", sum.Load())
	}
}

func TestEngineEachGoexit(t *testing.T) {
	for _, workers := range []int{1, 2, 3} {
		e := testEngine(t, cpu.Best(), workers)
		// Tasks that wait for each other have a worker each, so every worker gets to exit.
		for exiting := range workers {
			var started sync.WaitGroup
			started.Add(workers)
			returned := make(chan bool)
			go func() {
				defer close(returned)
				e.Each(workers, func(i int) {
					started.Done()
					if started.Wait(); i == exiting {
						runtime.Goexit()
					}
				})
				returned <- true
			}()
			select {
			case did := <-returned:
				if did {
					t.Errorf("%d workers: Each returned after task %d exited", workers, exiting)
				}
			case <-time.After(time.Minute):
				panic("Each hangs") // so would the Close in the test's clean-up
			}
		}
		newWorkload(1000, 1, 600).check(t, e)
	}
}

func TestEngineOptionsAndClose(t *testing.T) {
	_, err := NewEngine(Options{Workers: -1})
	wantError(t, err, "-1")
	e := must(NewEngine(Options{Workers: 1 << 30}))
	e.Close()
	e.Close()
	wantPanic(t, "after Close", func() { e.Mul(nil) })
}

func TestNoAllocations(t *testing.T) {
	const rows, cols, vectors = 300, 2000, 5
	f := openFile(t, writeFile(t, "", dense("d", BF16, 40, cols), tritTensor("w", rows, cols)))
	m, d, e := must(f.Matrix("w")), must(f.Dense("d")), testEngine(t, cpu.Best(), 2)
	codes, sums, more := make([]int8, vectors*cols), make([]int32, vectors*rows), make([]int32, rows)
	x, y, task := make([]float32, cols), make([]float32, rows), func(int) {}
	manyCodes, manySums := make([]int8, 48*cols), make([]int32, 48*rows)
	g, xs, ys := must(f.Grouped("w")), make([]float32, vectors*cols), make([]float32, vectors*rows)
	manyX, manyY := make([]float32, 48*cols), make([]float32, 48*rows)
	for name, call := range map[string]func(){
		"MatVec":                    func() { m.MatVec(sums[:rows], codes[:cols]) },
		"Apply":                     func() { m.Apply(y, x) },
		"Quantize":                  func() { Quantize(codes[:cols], x) },
		"Dense.MatVec":              func() { d.MatVec(y[:40], x) },
		"Mul":                       func() { e.Mul(codes[:cols], Product{m, sums[:rows]}, Product{m, more}) },
		"Mul, a batch":              func() { e.Mul(codes, Product{m, sums}) },
		"Mul, a large batch":        func() { e.Mul(manyCodes, Product{m, manySums}) },
		"Grouped.Apply":             func() { g.Apply(y, x) },
		"MulGrouped":                func() { e.MulGrouped(x, GroupedProduct{g, y}) },
		"MulGrouped, a batch":       func() { e.MulGrouped(xs, GroupedProduct{g, ys}) },
		"MulGrouped, a large batch": func() { e.MulGrouped(manyX, GroupedProduct{g, manyY}) },
		"MulDense":                  func() { e.MulDense(y[:40], d, x) },
		"Each":                      func() { e.Each(4, task) },
	} {
		if n := testing.AllocsPerRun(30, call); n != 0 {
			t.Errorf("%s allocates %v times a call", name, n)
		}
	}
}
