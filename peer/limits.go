package main

import (
	"encoding/json"
	"math"
	"strings"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
)

// A demand is the least that some work must do.
type demand struct {
	bytes    float64 // read from memory
	products float64 // of a weight and an activation
}

// limits measures what the machine can do at this moment. A shared one changes from minute to minute.
type limits struct {
	engine *tritfmt.Engine
	data   []byte // far more than any cache holds

	streams, prefetchBytes int // the fastest way to read it
}

// newLimits reads the mapped weights of the kernels' race. They and its workers last as long as the program.
func newLimits(dir string) (*limits, error) {
	path, err := kernelWeights(dir)
	if err != nil {
		return nil, err
	}
	data, err := mmap.Open(path)
	if err != nil {
		return nil, err
	}
	engine, err := tritfmt.NewEngine(tritfmt.Options{Workers: threads})
	if err != nil {
		return nil, err
	}

	var ways []limits
	var turns []turn
	for _, streams := range []int{1, 2, 4, 8} {
		for _, ahead := range []int{0, 2 << 10, 4 << 10, 16 << 10} {
			way := limits{engine, data[:512<<20], streams, ahead}
			ways = append(ways, way)
			turns = append(turns, way.read(threads))
		}
	}
	return &ways[fastest(turns)], nil
}

func (l limits) read(workers int) turn {
	share := len(l.data) / workers
	return timed(func() {
		l.engine.Each(workers, func(i int) { readMemory(l.data[i*share:][:share], l.streams, l.prefetchBytes) })
	})
}

// measure returns what so many workers do in a second: plain reads, and products of bytes in registers.
func (l limits) measure(workers int) demand {
	l.read(workers)() // which wakes the workers, and maps again what the system has taken back
	reading := l.read(workers)()

	products := make([]float64, workers)
	start := time.Now()
	l.engine.Each(workers, func(i int) { products[i] = multiplyRegisters() })
	multiplying := time.Since(start)
	return demand{
		bytes:    float64(len(l.data)) / reading.Seconds(),
		products: float64(workers) * products[0] / multiplying.Seconds(),
	}
}

// A model's demands are those of its weights. Attention's arithmetic, which is not of bytes, is left out.
type modelDemands struct {
	shared  demand  // of the layers' weights that every token uses
	experts demand  // of all of them
	used    float64 // the share of the experts that a token uses
	head    demand
}

// screenedBits is how much of each weight of a dense head the screen must read.
const screenedBits = 5

func demandsOf(path string) (d modelDemands, err error) {
	f, err := tritfmt.Open(path)
	if err != nil {
		return d, err
	}
	defer func() { _ = f.Close() }()
	var config struct {
		Experts float64 `json:"num_experts"`
		Used    float64 `json:"num_experts_per_tok"`
	}
	if err := json.Unmarshal(f.Config(), &config); err != nil {
		return d, err
	}
	d.used = config.Used / max(1, config.Experts)

	var embeddings demand
	for _, t := range f.Tensors() {
		_, isExpert := arch.AnyExpert(t.Name)
		part := &d.shared
		switch {
		case isExpert:
			part = &d.experts
		case strings.HasPrefix(t.Name, "lm_head"):
			part = &d.head
		case strings.Contains(t.Name, "embed"):
			part = &embeddings
		}
		isScreened := (part == &d.head || part == &embeddings) && t.Type != tritfmt.Trit && !strings.HasSuffix(t.Name, arch.ScalesOf)
		if isScreened {
			part.bytes += float64(t.Shape[0]) * float64(t.Shape[1]) * screenedBits / 8
		} else {
			part.bytes += float64(t.Size)
		}
		if isScreened || t.Type == tritfmt.Trit {
			part.products += float64(t.Shape[0]) * float64(t.Shape[1])
		}
	}
	if d.head == (demand{}) {
		d.head = embeddings
	}
	return d, nil
}

// batches returns the demand of n forward passes, each of so many tokens and outputs.
// Each token is taken to choose its experts at random.
func (d modelDemands) batches(n, tokens, outputs int) demand {
	expertsRead := 1 - math.Pow(1-d.used, float64(tokens))
	perToken := d.shared.products + d.used*d.experts.products
	return demand{
		bytes:    float64(n) * (d.shared.bytes + expertsRead*d.experts.bytes + d.head.bytes),
		products: float64(n) * (float64(tokens)*perToken + float64(outputs)*d.head.products),
	}
}
