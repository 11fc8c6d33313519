package model

import (
	"context"
	"reflect"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/pool"
)

// workers are what a block computes with. They know nothing of the model or the batch.
type workers struct {
	engine  *tritfmt.Engine
	pool    *pool.Pool // the engine's
	kernel  cpu.Kernel
	profile *Profile

	noCopies bool

	multiplier Multiplier
	ctx        context.Context // of the forward pass, for the multiplier
	err        error           // the forward pass's first; it ends after that layer
	product    productScratch

	// A step waits here while it runs, in a place that is kept for its type.
	// A closure would allocate each time.
	places  map[reflect.Type]step
	current step
	task    func(worker, index int)
}

// A worker is one of the threads. No two tasks at a time have the same id, so it can index scratch.
type worker struct {
	id     int
	kernel cpu.Kernel
}

// A step is some work, with the data that it reads and writes as its fields.
// It is cut into tasks that may run in any order, most often one for each row.
type step interface {
	run(w worker, task int)
}

func newWorkers(o RunnerOptions, profile *Profile) (*workers, error) {
	engine, err := tritfmt.NewEngine(o.Engine)
	if err != nil {
		return nil, err
	}
	kernel, _ := cpu.Find(o.Engine.Kernel) // the engine has accepted the name
	w := workersOn(engine, kernel, profile)
	w.noCopies = o.NoCopies
	if o.Accelerator != nil {
		w.multiplier = o.Accelerator
	}
	return w, nil
}

func workersOn(engine *tritfmt.Engine, k cpu.Kernel, profile *Profile) *workers {
	w := &workers{
		engine:     engine,
		pool:       pool.Of(engine),
		kernel:     k,
		profile:    profile,
		multiplier: onCPU{engine},
		places:     map[reflect.Type]step{},
	}
	w.task = func(id, index int) { w.current.run(worker{id, w.kernel}, index) }
	return w
}

// newSolo returns workers that are only their caller, for a task that is a whole block.
func newSolo(k cpu.Kernel) *workers {
	solo, err := newWorkers(RunnerOptions{Engine: tritfmt.Options{Workers: 1, Kernel: k.String()}}, new(Profile))
	if err != nil {
		panic(err) // the kernel is in use
	}
	return solo
}

func (w *workers) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

func (w *workers) count() int { return w.pool.Workers() }

// parallel runs a step's tasks on all workers, and returns when they are done.
func parallel[S step](w *workers, tasks int, s S) {
	place, known := w.places[reflect.TypeFor[S]()]
	if !known {
		place = any(new(S)).(step)
		w.places[reflect.TypeFor[S]()] = place
	}
	*any(place).(*S) = s
	w.current = place
	w.pool.Run(tasks, w.task)
}

// A Multiplier takes exact products of ternary matrices with a batch of vectors,
// as [tritfmt.Engine.Mul] describes them. The hdl package's Driver is one.
type Multiplier interface {
	Mul(ctx context.Context, x []int8, out ...tritfmt.Product) error
}

// onCPU is the engine as a Multiplier, which never fails.
type onCPU struct{ engine *tritfmt.Engine }

func (c onCPU) Mul(_ context.Context, x []int8, out ...tritfmt.Product) error {
	c.engine.Mul(x, out...)
	return nil
}
