package tritfmt

import (
	"fmt"
	"strings"
	"sync"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/pool"
	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// Options configures an [Engine]. The zero value is a good choice.
// It is a plain value, which goroutines may share.
type Options struct {
	// Workers is the most goroutines that work on one call, the caller
	// included. It is capped at GOMAXPROCS and at the number of CPUs, because more
	// could only take turns. 0 means that cap, but on Linux no more than eight
	// or the number of physical cores, whichever is larger.
	Workers int

	// Kernel is a name from [Kernels]. "" means the first.
	Kernel string
}

// An Engine multiplies with a set of persistent workers, which use no CPU
// while idle. Its calls allocate nothing once its scratch has grown to fit,
// and their results do not depend on the options.
//
// The scratch is kept until Close; after a large batch it can be 6 MiB for each worker.
//
// Goroutines may share an Engine; their calls take turns. If any worker, the
// caller included, panics or takes a memory fault, the call panics on the
// caller's goroutine with the same value, and the Engine stays usable.
type Engine struct {
	mu     sync.Mutex
	pool   *pool.Pool // nil after Close
	kernel cpu.Kernel

	// Each kind of product is set up by its first call, so that a program links only those that it uses.
	exact   *ternary.ExactJob
	grouped *ternary.GroupedJob
	dense   vec.Product
	each    func(int)

	// Tasks are bound once, because making a closure allocates.
	denseTask, eachTask func(worker, index int)
}

// A Product is one matrix of a call to [Engine.Mul], and the place for its results.
// Goroutines may share W, but not Y.
type Product struct {
	W *Matrix
	Y []int32
}

// NewEngine starts an engine's workers. [Engine.Close] stops them.
func NewEngine(opts Options) (*Engine, error) {
	id, ok := cpu.Find(opts.Kernel)
	if !ok {
		return nil, fmt.Errorf("no kernel %q on this CPU; it has %s", opts.Kernel, strings.Join(Kernels(), ", "))
	}
	if opts.Workers < 0 {
		return nil, fmt.Errorf("the number of workers cannot be %d", opts.Workers)
	}
	return newEngine(id, pool.Size(opts.Workers)), nil
}

// poolLent guards pool.Of. An init function would link the Engine into programs that have none.
var poolLent sync.Once

func poolOf(engine any) *pool.Pool { return engine.(*Engine).pool }

func newEngine(id cpu.Kernel, workers int) *Engine {
	poolLent.Do(func() { pool.Of = poolOf })
	e := &Engine{pool: pool.New(workers), kernel: id}
	e.eachTask = func(_, i int) { e.each(i) }
	return e
}

// Mul computes exact products of one or more matrices, all of the same width,
// with a batch of vectors. x holds len(x)/Cols vectors one after another, and
// each Y receives as many results of length Rows, one after another. No two Y
// may overlap.
//
// One call for several matrices, or for several vectors, is faster than a call
// for each. Like [Matrix.MatVec], Mul does not look for invalid planes.
func (e *Engine) Mul(x []int8, out ...Product) {
	e.lock()
	defer e.mu.Unlock()
	if len(out) == 0 {
		return
	}
	for i, p := range out {
		if p.W == nil {
			panicNoMatrix(i)
		}
		checkProduct(i, p.W, out[0].W.cols, len(x), len(p.Y))
	}
	if e.exact == nil {
		e.exact = ternary.NewExactJob(ternary.NewKernel(e.kernel), e.pool.Workers(), e.run, setSlice)
	}
	for _, p := range out {
		e.exact.Add(p.W.beats(), p.Y)
	}
	e.exact.Run(x)
}

func panicNoMatrix(product int) { panic(fmt.Sprintf("tritfmt: product %d has no matrix", product)) }

// checkProduct panics unless a product fits, given the first product's width and the lengths of x and Y.
func checkProduct(product int, m *Matrix, cols, x, y int) {
	m.checkOpen()
	if m.cols != cols {
		panic(fmt.Sprintf("tritfmt: product %d has %d columns, but product 0 has %d", product, m.cols, cols))
	}
	m.checkBatch(x, y)
}

// Each calls task once for each index below n, on all workers, and returns when
// every call has. It is for the steps between products, such as attention, for which
// other goroutines would have to compete with the spinning workers. task must not
// call the Engine. If it calls [runtime.Goexit], the caller's goroutine exits.
func (e *Engine) Each(n int, task func(index int)) {
	e.lock()
	defer e.mu.Unlock()
	if n != int(int32(n)) {
		panic(fmt.Sprintf("tritfmt: %d tasks are too many", n))
	}
	e.each = task
	defer func() { e.each = nil }()
	e.pool.Run(n, e.eachTask)
}

// Close waits for a call in progress and stops the workers. Closing again does
// nothing; any other use after Close panics.
func (e *Engine) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.pool == nil {
		return
	}
	e.pool.Close()
	e.pool = nil
	e.exact = nil
	e.grouped = nil
	e.dense = vec.Product{}
}

func (e *Engine) lock() {
	e.mu.Lock()
	if e.pool == nil {
		e.mu.Unlock()
		panic("tritfmt: Engine used after Close")
	}
}

// run keeps a job on the caller if it reads too few bytes to repay waking a worker.
func (e *Engine) run(tasks int, bytes int64, task func(worker, index int)) {
	const minSharedBytes = 128 << 10
	if bytes >= minSharedBytes {
		e.pool.Run(tasks, task)
	} else {
		pool.RunAlone(tasks, task)
	}
}
