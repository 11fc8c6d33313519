package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/pool"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// A KernelReport is the speed of every usable kernel on one file's matrices.
type KernelReport struct {
	Matrices int           `json:"matrices"`
	Bytes    int64         `json:"bytes"`
	Threads  int           `json:"threads"`
	Batch    int           `json:"batch"`
	Kernels  []KernelSpeed `json:"kernels"`
}

// A KernelSpeed counts each weight once for each vector that it multiplies.
type KernelSpeed struct {
	Name     string  `json:"name"`
	Single   float64 `json:"weights_per_second"`          // one vector, one thread
	Bytes    float64 `json:"bytes_per_second"`            // of the same run
	Threaded float64 `json:"threaded_weights_per_second"` // one vector, all threads
	Batch    float64 `json:"batch_weights_per_second"`    // a batch, one thread
}

// A kernelRun is a file's matrices, and buffers large enough for a batch of any of them.
type kernelRun struct {
	matrices []matrix
	codes    []int8
	x, y     []float32 // exact sums are kept in y as their bits
}

// A matrix is a ternary tensor, together with its scales if it has scale groups.
type matrix struct {
	*tritfmt.Matrix
	name    string
	grouped *tritfmt.Grouped // nil for a single scale
	bytes   int
}

// openMatrix returns the matrix that the named ternary tensor belongs to.
func openMatrix(f *tritfmt.File, tensor string) (matrix, error) {
	name, isPair := strings.CutSuffix(tensor, ".trits")
	if _, err := f.Dense(name + ".scales"); !isPair || errors.Is(err, tritfmt.ErrNoTensor) {
		m, err := f.Matrix(tensor)
		if err != nil {
			return matrix{}, err
		}
		return matrix{m, tensor, nil, len(m.Bytes())}, nil
	}
	g, err := f.Grouped(name)
	if err != nil {
		return matrix{}, err
	}
	return matrix{g.Trits(), name, g, len(g.Trits().Bytes()) + len(g.Scales().Bytes())}, nil
}

// Kernels verifies f, checks each kernel against the generic one on every matrix,
// and then times each for about the given duration per figure.
func Kernels(ctx context.Context, f *tritfmt.File, threads int, duration time.Duration) (KernelReport, error) {
	report := KernelReport{Threads: pool.Size(threads)}
	if _, err := f.Verify(ctx); err != nil {
		return report, err
	}
	run, err := newKernelRun(f, &report)
	if err != nil {
		return report, err
	}
	// One thread and all threads for each kernel, and so generic's last.
	var engines [][2]*tritfmt.Engine
	for _, name := range tritfmt.Kernels() {
		var pair [2]*tritfmt.Engine
		for i, workers := range []int{1, threads} {
			if pair[i], err = tritfmt.NewEngine(tritfmt.Options{Kernel: name, Workers: workers}); err != nil {
				return report, err
			}
			defer pair[i].Close()
		}
		engines = append(engines, pair)
	}
	if err := run.check(ctx, engines, report.Batch); err != nil {
		return report, err
	}
	for i, name := range tritfmt.Kernels() {
		speed := KernelSpeed{Name: name}
		speed.Single, speed.Bytes = run.time(ctx, engines[i][0], 1, duration)
		speed.Threaded, _ = run.time(ctx, engines[i][1], 1, duration)
		speed.Batch, _ = run.time(ctx, engines[i][0], report.Batch, duration)
		report.Kernels = append(report.Kernels, speed)
	}
	return report, ctx.Err()
}

func newKernelRun(f *tritfmt.File, report *KernelReport) (*kernelRun, error) {
	run, rows, cols := &kernelRun{}, 0, 0
	for _, t := range f.Tensors() {
		if t.Type != tritfmt.Trit || t.Size == 0 {
			continue
		}
		m, err := openMatrix(f, t.Name)
		if err != nil {
			return nil, err
		}
		run.matrices = append(run.matrices, m)
		rows, cols = max(rows, m.Rows()), max(cols, m.Cols())
		report.Bytes += int64(m.bytes)
	}
	if report.Matrices = len(run.matrices); report.Matrices == 0 {
		return nil, errors.New("there is no ternary matrix to time")
	}
	const wantBatch, maxElements = 64, 8 << 20
	report.Batch = max(1, min(wantBatch, maxElements/max(rows, cols)))
	run.codes, run.x, run.y = make([]int8, report.Batch*cols), make([]float32, report.Batch*cols), make([]float32, report.Batch*rows)
	rng := rand.NewPCG(1, 2)
	for i := range run.codes {
		run.codes[i] = int8(rng.Uint64())
		run.x[i] = float32(int16(rng.Uint64()))
	}
	return run, nil
}

// multiply returns the bits of the first vector's product.
func (r *kernelRun) multiply(e *tritfmt.Engine, m matrix, vectors int) []int32 {
	y := r.y[:vectors*m.Rows()]
	if m.grouped != nil {
		e.MulGrouped(r.x[:vectors*m.Cols()], tritfmt.GroupedProduct{W: m.grouped, Y: y})
	} else {
		e.Mul(r.codes[:vectors*m.Cols()], tritfmt.Product{W: m.Matrix, Y: vec.AsInts(y)})
	}
	return vec.AsInts(y[:m.Rows()])
}

// check compares the first vector's product, alone and as part of a small and a large batch.
func (r *kernelRun) check(ctx context.Context, engines [][2]*tritfmt.Engine, batch int) error {
	const small, large = 3, 16
	var want []int32
	generic := len(engines) - 1
	for _, m := range r.matrices {
		if err := ctx.Err(); err != nil {
			return err
		}
		want = append(want[:0], r.multiply(engines[generic][1], m, 1)...)
		for k, pair := range engines[:generic] {
			for _, vectors := range []int{1, min(batch, small), min(batch, large)} {
				clear(r.y[:m.Rows()])
				if !slices.Equal(r.multiply(pair[1], m, vectors), want) {
					return fmt.Errorf("tensor %q: kernel %s disagrees with generic", m.name, tritfmt.Kernels()[k])
				}
			}
		}
	}
	return nil
}

// time goes round the matrices, and returns the weights and bytes per second.
func (r *kernelRun) time(ctx context.Context, e *tritfmt.Engine, vectors int, duration time.Duration) (weights, bytes float64) {
	start := time.Now()
	for i := 0; ; i = (i + 1) % len(r.matrices) {
		m := r.matrices[i]
		r.multiply(e, m, vectors)
		weights += float64(vectors) * float64(m.Rows()) * float64(m.Cols())
		bytes += float64(m.bytes)
		if elapsed := time.Since(start); elapsed > duration || ctx.Err() != nil {
			return Rate(weights, elapsed), Rate(bytes, elapsed)
		}
	}
}

// Rate returns a count per second, and stays finite where the clock is too coarse to move.
func Rate(count float64, elapsed time.Duration) float64 { return count / max(elapsed, 1).Seconds() }
