package main

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/measure/bench"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
)

const (
	cols, tallRows, shortRows, headRows = 2560, 6912, 640, 128256
	tallMatrices                        = 118 // 522 MB, as much as all of 2B4T's projections
	batchVectors                        = 64
)

// A pair is one ternary matrix in both formats.
type pair struct {
	ours   *tritfmt.Matrix
	theirs []byte
}

// An arena is the weights, the input and the engines of the kernel comparisons.
type arena struct {
	options
	backends []backend
	one, two *tritfmt.Engine
	tall     []pair
	short    pair
	head     *tritfmt.Dense

	x, y   []float32
	codes  []int8
	scales [batchVectors]float32
}

func compareKernels(opts options) (results []result, err error) {
	a := &arena{options: opts, y: make([]float32, batchVectors*tallRows), codes: make([]int8, batchVectors*cols)}
	if a.backends, err = loadBackends(opts.libDir, opts.backend); err != nil {
		return nil, err
	}
	if a.one, err = tritfmt.NewEngine(tritfmt.Options{Workers: 1, Kernel: opts.kernel}); err != nil {
		return nil, err
	}
	if a.two, err = tritfmt.NewEngine(tritfmt.Options{Workers: 2, Kernel: opts.kernel}); err != nil {
		return nil, err
	}
	defer a.two.Close()
	if err := a.mapWeights(opts.dir); err != nil {
		return nil, err
	}
	// Whole numbers that reach 127 in every block quantize alike on both sides.
	for i, rng := 0, rand.New(rand.NewPCG(1, 2)); i < len(a.codes); i++ {
		a.x = append(a.x, float32(rng.IntN(255)-127))
		a.x[i-i%ggml.TQ2.BlockLen()] = 127
	}

	for _, c := range []struct {
		work     string
		matrices []pair
		vectors  int
		inCache  bool
	}{
		{"522 MB of 6912x2560 from memory", a.tall, 1, false},
		{"640x2560 in cache", slices.Repeat([]pair{a.short}, 1000), 1, true},
		{"6912x2560 times 64 vectors", slices.Repeat(a.tall[:1], 3), batchVectors, true},
	} {
		weights := float64(len(c.matrices) * cols * c.matrices[0].ours.Rows())
		r := result{work: c.work, unit: "Gw/s", amount: weights * float64(c.vectors) / 1e9, limits: opts.limits, workers: 1}
		r.demand.products = weights * float64(c.vectors)
		if !c.inCache {
			r.demand.bytes = weights / 4
		}
		outputs := c.vectors * c.matrices[0].ours.Rows()
		r, err = a.againstBest(r, "TQ2_0", outputs, a.ternary(a.one, c.matrices, c.vectors), backend.ternaryKernel, func(k *ggmlKernel) {
			for _, m := range c.matrices {
				k.multiply(a.y, m.theirs, a.x[:c.vectors*cols])
			}
		})
		if err != nil {
			return nil, err
		}
		results = append(results, r)
	}
	head := result{work: "BF16 head, 128256x2560", unit: "GB/s", amount: float64(len(a.head.Bytes())) / 1e9}
	head.limits, head.workers = opts.limits, 1
	head.demand.bytes = float64(len(a.head.Bytes()))
	ourHead := timed(func() { a.one.MulDense(a.y[:headRows], a.head, a.x[:cols]) })
	versus, err := a.againstBest(head, "BF16", headRows, ourHead, backend.bf16Kernel, func(k *ggmlKernel) { k.multiply(a.y, a.head.Bytes(), a.x[:cols]) })
	if err != nil {
		return nil, err
	}

	scaling := result{work: "522 MB from memory, two workers", against: "one worker", unit: "Gw/s", amount: results[0].amount}
	scaling.limits, scaling.workers = opts.limits, 2
	scaling.demand = results[0].demand
	return append(results, versus, scaling.race(a.rounds, a.ternary(a.two, a.tall, 1), a.ternary(a.one, a.tall, 1))), nil
}

// kernelWeights returns the path of a file of random matrices, which it writes unless the folder has it.
func kernelWeights(dir string) (string, error) {
	path := filepath.Join(dir, "kernels.trit")
	if exists(path) {
		return path, nil
	}
	tensors := []tritfmt.Tensor{
		{Name: "head", Type: tritfmt.BF16, Shape: []int{headRows, cols}},
		{Name: "short", Type: tritfmt.Trit, Shape: []int{shortRows, cols}},
	}
	for i := range tallMatrices {
		tensors = append(tensors, tritfmt.Tensor{Name: fmt.Sprintf("tall%03d", i), Type: tritfmt.Trit, Shape: []int{tallRows, cols}})
	}
	return path, bench.WriteRandom(context.Background(), path, nil, tensors)
}

// mapWeights maps random weights in both formats. The mappings last as long as the program.
func (a *arena) mapWeights(dir string) error {
	ours, err := kernelWeights(dir)
	if err != nil {
		return err
	}
	data, err := mmap.Open(ours)
	if err != nil {
		return err
	}
	f, err := tritfmt.Parse(data)
	if err != nil {
		return err
	}
	if a.head, err = f.Dense("head"); err != nil {
		return err
	}

	var pairs []pair
	for _, t := range f.Tensors()[1:] {
		m, err := f.Matrix(t.Name)
		if err != nil {
			return err
		}
		pairs = append(pairs, pair{ours: m})
	}
	theirs := filepath.Join(dir, "kernels.tq2")
	if !exists(theirs) {
		if err := writeFile(theirs, func(w *bufio.Writer) error { return writeTQ2(w, pairs) }); err != nil {
			return err
		}
	}
	if data, err = mmap.Open(theirs); err != nil {
		return err
	}
	for i := range pairs {
		size := pairs[i].ours.Rows() * ggml.TQ2.RowSize(cols)
		pairs[i].theirs, data = data[:size], data[size:]
	}
	a.short, a.tall = pairs[0], pairs[1:]
	return nil
}

func writeTQ2(w *bufio.Writer, pairs []pair) error {
	for _, p := range pairs {
		for r := range p.ours.Rows() {
			if _, err := w.Write(appendTQ2(nil, p.ours, r)); err != nil {
				return err
			}
		}
	}
	return nil
}

// ternary goes from floats to floats for every matrix, as llama.cpp's side does.
func (a *arena) ternary(e *tritfmt.Engine, matrices []pair, vectors int) turn {
	k, _ := cpu.Find(a.kernel)
	return timed(func() {
		for _, m := range matrices {
			rows := m.ours.Rows()
			for v := range vectors {
				a.scales[v] = vec.Quantize(k, a.codes[v*cols:][:cols], a.x[v*cols:][:cols])
			}
			e.Mul(a.codes[:vectors*cols], tritfmt.Product{W: m.ours, Y: vec.AsInts(a.y[:vectors*rows])})
			for v := range vectors {
				y := a.y[v*rows:][:rows]
				vec.ScaleInts(k, y, vec.AsInts(y), m.ours.Scale()*a.scales[v])
			}
		}
	})
}

// againstBest races the back end that is fastest at this work, once it has checked that both give the same outputs.
func (a *arena) againstBest(r result, format string, outputs int, ours turn, find func(backend, int) (*ggmlKernel, error), work func(*ggmlKernel)) (result, error) {
	var turns []turn
	for _, b := range a.backends {
		k, err := find(b, cols)
		if err != nil {
			return r, err
		}
		turns = append(turns, timed(func() { work(k) }))
	}
	best := fastest(turns)
	r.against = againstLlama + format + ", " + a.backends[best].name

	turns[best]()
	want := slices.Clone(a.y[:outputs])
	clear(a.y)
	if ours(); !(cosine(a.y[:outputs], want) > 0.99999) {
		return r, fmt.Errorf("%s: the results differ from %s", r.work, r.against)
	}
	return r.race(a.rounds, ours, turns[best]), nil
}

func cosine(a, b []float32) float64 {
	var ab, aa, bb float64
	for i := range a {
		x, y := float64(a[i]), float64(b[i])
		ab, aa, bb = ab+x*y, aa+x*x, bb+y*y
	}
	return ab / math.Sqrt(aa*bb)
}
