package tritfmt

import (
	"fmt"
	"strings"
	"sync"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/pool"
)

// Options configures an [Engine]. The zero value is a good choice.
// It is a plain value, which goroutines may share.
type Options struct {
	// Workers is the most goroutines that work on one call, the caller
	// included. It is capped at GOMAXPROCS and at the number of CPUs, because more
	// could only take turns. 0 means that cap.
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
	mu      sync.Mutex
	pool    *pool.Pool // nil after Close
	mul     mulJob
	grouped groupedJob
	dense   denseJob
	each    func(int)
	kernel  kernel

	// Tasks are bound once, because making a method value allocates.
	prepareTask, mulTask, prepareGroupedTask, mulGroupedTask, denseTask, eachTask func(worker, index int)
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

func newEngine(id cpu.Kernel, workers int) *Engine {
	e := &Engine{pool: pool.New(workers), kernel: newKernel(id)}
	e.mul = mulJob{round: round{kernel: &e.kernel, workers: workers}}
	e.grouped = groupedJob{round: round{kernel: &e.kernel, workers: workers}}
	e.prepareTask, e.mulTask = e.mul.prepare, e.mul.multiply
	e.prepareGroupedTask, e.mulGroupedTask = e.grouped.prepare, e.grouped.multiply
	e.denseTask = func(_, i int) { e.dense.multiply(i) }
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
	vectors := checkProducts(x, out)
	j := &e.mul
	defer j.forget()
	for first := 0; first < vectors; first += j.vectors {
		j.plan(x, out, first)
		e.run(j.batch.passes.parts, int64(len(j.x)), e.prepareTask)
		e.run(j.tasks.total(), j.weightBytes*int64(j.vectors), e.mulTask)
	}
}

// checkProducts returns the number of vectors in x.
func checkProducts(x []int8, out []Product) (vectors int) {
	for i, p := range out {
		if p.W == nil {
			panicNoMatrix(i)
		}
		vectors = checkProduct(i, p.W, out[0].W.cols, len(x), len(p.Y))
	}
	return vectors
}

func panicNoMatrix(product int) { panic(fmt.Sprintf("tritfmt: product %d has no matrix", product)) }

// checkProduct returns the number of vectors, given the first product's width and the lengths of x and Y.
func checkProduct(product int, m *Matrix, cols, x, y int) (vectors int) {
	m.checkOpen()
	if m.cols != cols {
		panic(fmt.Sprintf("tritfmt: product %d has %d columns, but product 0 has %d", product, m.cols, cols))
	}
	return m.checkBatch(x, y)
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
	if e.pool != nil {
		e.pool.Close()
		e.pool, e.mul, e.grouped, e.dense = nil, mulJob{}, groupedJob{}, denseJob{}
	}
}

func (e *Engine) lock() {
	if e.mu.Lock(); e.pool == nil {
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
