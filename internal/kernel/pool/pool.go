// Package pool spreads the tasks of one job at a time over persistent workers.
//
// Jobs last microseconds and follow each other closely, so a worker spins for
// a moment before it parks. The caller is worker 0, and a job is over when its
// tasks are, whether or not any other worker showed up. A worker that the
// system has descheduled therefore delays nothing but a task that it holds.
package pool

import (
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// spinTime covers the serial steps between the jobs of a model, and is about
// what parking and waking a thread would cost.
const spinTime = 100 * time.Microsecond

// A Pool runs one job at a time; its user must not overlap Run and Close calls.
type Pool struct {
	workers []worker
	exited  sync.WaitGroup
	task    func(worker, index int) // read only by the holder of a task
	failure atomic.Pointer[any]     // the job's first panic; it points to nil after runtime.Goexit
	closing atomic.Bool

	_       [linePad]byte
	job     atomic.Uint32 // changes when there is something new to look at
	_       [linePad]byte
	pending atomic.Int32 // tasks not yet reported done
	_       [linePad]byte
}

// linePad keeps words that different cores write in different pairs of cache lines.
const linePad = 128

type worker struct {
	// share is the unclaimed tasks [next, end), as next<<32 | end. The owner
	// takes from the front, so it reads memory in order; others steal from the back.
	share  atomic.Uint64
	parked atomic.Bool
	wake   chan struct{}
	_      [linePad]byte
}

// Size returns how many of the requested workers can run at once. 0 asks for as many as can.
func Size(requested int) int {
	limit := min(runtime.GOMAXPROCS(0), runtime.NumCPU())
	if requested == 0 {
		return limit
	}
	return min(requested, limit)
}

// New starts a pool of n workers, of which the caller of Run is one.
func New(n int) *Pool {
	p := &Pool{workers: make([]worker, n)}
	for i := range p.workers {
		p.workers[i].wake = make(chan struct{}, 1)
	}
	p.exited.Add(n - 1)
	for id := 1; id < n; id++ {
		go p.serve(id)
	}
	return p
}

// Workers returns the number of workers, the caller included.
func (p *Pool) Workers() int { return len(p.workers) }

// Run calls task once for each index below n, which must fit an int32, and
// returns when all calls have. No two calls at a time get the same worker.
//
// If a task panics, or faults on mapped memory, the tasks not yet started are
// skipped and Run panics with the same value. If it calls runtime.Goexit, so does Run.
func (p *Pool) Run(n int, task func(worker, index int)) {
	active := min(n, len(p.workers))
	if active <= 1 {
		RunAlone(n, task)
		return
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	p.task = task
	p.pending.Store(int32(n))
	for id := range uint64(active) {
		next, end := id*uint64(n)/uint64(active), (id+1)*uint64(n)/uint64(active)
		p.workers[id].share.Store(next<<32 | end)
	}
	p.announce(active)
	defer p.finish() // deferred, because a task may end this goroutine
	p.work(0)
}

// RunAlone is Run with the caller as the only worker.
func RunAlone(n int, task func(worker, index int)) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	for i := range n {
		task(0, i)
	}
}

// finish waits for the job's tasks, and passes their failure on to the caller.
func (p *Pool) finish() {
	if p.failure.Load() != nil {
		p.work(0) // skips whatever an exiting caller has left unclaimed
	}
	p.workers[0].await(func() bool { return p.pending.Load() == 0 })
	p.task = nil
	switch failure := p.failure.Swap(nil); {
	case failure == nil:
	case *failure == nil:
		runtime.Goexit()
	default:
		panic(*failure)
	}
}

// Close stops the workers and waits for them.
func (p *Pool) Close() {
	p.closing.Store(true)
	p.announce(len(p.workers))
	p.exited.Wait()
}

func (p *Pool) announce(active int) {
	p.job.Add(1)
	for id := 1; id < active; id++ {
		p.workers[id].unpark()
	}
}

func (p *Pool) serve(id int) {
	defer func() {
		if p.closing.Load() {
			p.exited.Done()
		} else {
			go p.serve(id) // a task called runtime.Goexit
		}
	}()
	debug.SetPanicOnFault(true)
	for {
		seen := p.job.Load()
		if p.closing.Load() {
			return
		}
		p.work(id)
		p.workers[id].await(func() bool { return p.job.Load() != seen })
	}
}

// work runs the worker's own share, then what is left of the others'.
func (p *Pool) work(id int) {
	var done int32
	defer func() {
		if done > 0 && p.pending.Add(-done) == 0 && id != 0 {
			p.workers[0].unpark()
		}
	}()
	for step := range p.workers {
		owner := &p.workers[(id+step)%len(p.workers)]
		for index, ok := owner.claim(step == 0); ok; index, ok = owner.claim(step == 0) {
			done++
			p.runTask(id, index)
		}
	}
}

func (p *Pool) runTask(id, index int) {
	returned := false
	defer func() {
		if !returned {
			failure := recover()
			p.failure.CompareAndSwap(nil, &failure)
		}
	}()
	if p.failure.Load() == nil {
		p.task(id, index)
	}
	returned = true
}

// claim takes one task from the share. A claim that was begun during an
// earlier job and succeeds now is simply a claim on the present one.
func (w *worker) claim(front bool) (index int, ok bool) {
	for {
		share := w.share.Load()
		next, end := uint32(share>>32), uint32(share)
		switch {
		case next == end:
			return 0, false
		case front && w.share.CompareAndSwap(share, share+1<<32):
			return int(next), true
		case !front && w.share.CompareAndSwap(share, share-1):
			return int(end - 1), true
		}
	}
}

// await returns once ready does. Whoever makes it true must then call unpark.
func (w *worker) await(ready func() bool) {
	var since time.Time
	for spins := 1; !ready(); spins++ {
		switch {
		case spins%1024 != 0:
		case since.IsZero():
			since = time.Now()
		case time.Since(since) < spinTime:
			runtime.Gosched()
		default:
			w.parked.Store(true)
			// Losing the swap means that a wake-up is on its way and must be consumed.
			if !ready() || !w.parked.Swap(false) {
				<-w.wake
			}
		}
	}
}

func (w *worker) unpark() {
	if w.parked.Load() && w.parked.Swap(false) {
		w.wake <- struct{}{}
	}
}
