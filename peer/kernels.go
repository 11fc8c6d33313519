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
	tallData []byte // all of the tall matrices, as mapped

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
	if err := a.makeWeights(opts.dir); err != nil {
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
	}{
		{"522 MB of 6912x2560 from memory", a.tall, 1},
		{"640x2560 in cache", slices.Repeat([]pair{a.short}, 1000), 1},
		{"6912x2560 times 64 vectors", slices.Repeat(a.tall[:1], 3), batchVectors},
	} {
		r := result{work: c.work, unit: "Gw/s", amount: float64(len(c.matrices)*c.vectors*cols*c.matrices[0].ours.Rows()) / 1e9}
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
	ourHead := timed(func() { a.one.MulDense(a.y[:headRows], a.head, a.x[:cols]) })
	versus, err := a.againstBest(head, "BF16", headRows, ourHead, backend.bf16Kernel, func(k *ggmlKernel) { k.multiply(a.y, a.head.Bytes(), a.x[:cols]) })
	if err != nil {
		return nil, err
	}

	stream := result{work: results[0].work, unit: "GB/s", amount: float64(len(a.tallData)) / 1e9}
	scaling := result{work: "The same with two workers", against: "one worker", unit: "GB/s", amount: stream.amount}
	return append(results, versus,
		a.againstReading(head, ourHead, a.head.Bytes()),
		a.againstReading(stream, a.ternary(a.one, a.tall, 1), a.tallData),
		scaling.race(a.rounds, a.ternary(a.two, a.tall, 1), a.ternary(a.one, a.tall, 1)),
		a.readScaling(),
	), nil
}

// makeWeights writes and maps random weights in both formats.
// The mappings last as long as the program.
func (a *arena) makeWeights(dir string) error {
	ours, theirs := filepath.Join(dir, "kernels.trit"), filepath.Join(dir, "kernels.tq2")
	tensors := []tritfmt.Tensor{
		{Name: "head", Type: tritfmt.BF16, Shape: []int{headRows, cols}},
		{Name: "short", Type: tritfmt.Trit, Shape: []int{shortRows, cols}},
	}
	for i := range tallMatrices {
		tensors = append(tensors, tritfmt.Tensor{Name: fmt.Sprintf("tall%03d", i), Type: tritfmt.Trit, Shape: []int{tallRows, cols}})
	}
	if err := bench.WriteRandom(context.Background(), ours, nil, tensors); err != nil {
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
	a.tallData = data[f.Tensors()[2].Offset:]

	var pairs []pair
	err = writeFile(theirs, func(w *bufio.Writer) error {
		for _, t := range tensors[1:] {
			m, err := f.Matrix(t.Name)
			if err != nil {
				return err
			}
			for r := range m.Rows() {
				_, _ = w.Write(appendTQ2(nil, m, r)) // Flush reports a failure
			}
			pairs = append(pairs, pair{ours: m})
		}
		return nil
	})
	if err != nil {
		return err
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

// bestRead returns the fastest of several ways to do nothing but read data.
func bestRead(data []byte) (streams, prefetchBytes int) {
	var ways [][2]int
	var turns []turn
	for _, streams := range []int{1, 2, 4, 8, 16} {
		for _, ahead := range []int{0, 1024, 2048, 4096, 8192} {
			ways, turns = append(ways, [2]int{streams, ahead}), append(turns, timed(func() { readMemory(data, streams, ahead) }))
		}
	}
	way := ways[fastest(turns)]
	return way[0], way[1]
}

func (a *arena) againstReading(r result, ours turn, data []byte) result {
	streams, ahead := bestRead(data)
	r.against = fmt.Sprintf("best plain read (%d at a time)", streams)
	return r.race(a.rounds, ours, timed(func() { readMemory(data, streams, ahead) }))
}

// readScaling is the ceiling for two workers: what a second thread adds to plain reading.
func (a *arena) readScaling() result {
	streams, ahead := bestRead(a.tallData)
	read := func(e *tritfmt.Engine) turn { return readInHalves(e, a.tallData, streams, ahead) }
	r := result{work: "Plain read with two threads", against: "one thread", unit: "GB/s", amount: float64(len(a.tallData)) / 1e9}
	return r.race(a.rounds, read(a.two), read(a.one))
}

func readInHalves(e *tritfmt.Engine, data []byte, streams, prefetchBytes int) turn {
	halfSize := len(data) / 2
	return timed(func() { e.Each(2, func(i int) { readMemory(data[i*halfSize:][:halfSize], streams, prefetchBytes) }) })
}

func cosine(a, b []float32) float64 {
	var ab, aa, bb float64
	for i := range a {
		x, y := float64(a[i]), float64(b[i])
		ab, aa, bb = ab+x*y, aa+x*x, bb+y*y
	}
	return ab / math.Sqrt(aa*bb)
}
