// Package pool spreads the tasks of one job at a time over persistent workers.
//
// Jobs last microseconds and follow each other closely, so a worker spins for
// a moment before it parks. The caller is worker 0, and a job is over when its
// tasks are, whether or not any other worker showed up. A worker that the
// system has descheduled therefore delays nothing but a task that it holds.
//
// No worker's part grows with the number of workers, except the caller's last look for
// tasks that nobody took: a job starts with one store, and workers wake each other.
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
	first   int                     // the index of the job's first task; likewise
	failure atomic.Pointer[any]     // the job's first panic; it points to nil after runtime.Goexit
	closing atomic.Bool

	_       [linePad]byte
	current atomic.Uint64 // a job; it changes when there is something new to look at
	_       [linePad]byte
	pending atomic.Int32 // tasks not yet reported done
	_       [linePad]byte
}

// linePad keeps words that different cores write in different pairs of cache lines.
const linePad = 128

type worker struct {
	taken  atomic.Uint64 // the claims on its share
	parked atomic.Bool
	wake   chan struct{}
	_      [linePad]byte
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
	if min(n, len(p.workers)) <= 1 {
		RunAlone(n, task)
		return
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	for first := 0; first < n; first += min(n-first, maxTasks) {
		p.first = first
		p.runJob(min(n-first, maxTasks), task)
	}
}

func (p *Pool) runJob(tasks int, task func(worker, index int)) {
	p.task = task
	p.pending.Store(int32(tasks))
	j := p.announce(tasks)
	defer p.finish(j) // deferred, because a task may end this goroutine
	p.wakeChildren(0, j)
	p.work(0, j)
}

// RunAlone is Run with the caller as the only worker.
func RunAlone(n int, task func(worker, index int)) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	for i := range n {
		task(0, i)
	}
}

// finish waits for the job's tasks, and passes their failure on to the caller.
func (p *Pool) finish(j job) {
	if p.failure.Load() != nil {
		p.work(0, j) // skips whatever an exiting caller has left unclaimed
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
	p.announce(0)
	for id := 1; id < len(p.workers); id++ {
		p.workers[id].unpark()
	}
	p.exited.Wait()
}

// announce starts the next job.
func (p *Pool) announce(tasks int) job {
	j := newJob(p.job().number()+1, tasks)
	if j.number() == 0 { // the numbers start again, and old claims must not pass for new ones
		for id := range p.workers {
			p.workers[id].taken.Store(0)
		}
	}
	p.current.Store(uint64(j))
	return j
}

func (p *Pool) job() job { return job(p.current.Load()) }

// active returns how many workers have a share of the job.
func (p *Pool) active(j job) int { return min(j.tasks(), len(p.workers)) }

// wakeChildren wakes the two workers below this one in a binary tree.
func (p *Pool) wakeChildren(id int, j job) {
	for child := 2*id + 1; child <= 2*id+2 && child < p.active(j); child++ {
		p.workers[child].unpark()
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
		j := p.job()
		if p.closing.Load() {
			return
		}
		if id < p.active(j) {
			p.wakeChildren(id, j)
			p.work(id, j)
		}
		p.workers[id].await(func() bool { return p.job() != j })
	}
}

// work runs the worker's own share, and then what is left of those 1, 2, 4, ... places on.
// The caller goes through all of them, so that a job needs no other worker.
func (p *Pool) work(id int, j job) {
	var done int32
	defer func() {
		if done > 0 && p.pending.Add(-done) == 0 && id != 0 {
			p.workers[0].unpark()
		}
	}()
	active := p.active(j)
	for distance := 0; distance < active; {
		index, ok := p.claim(j, (id+distance)%active, distance == 0)
		switch {
		case ok:
			done++
			p.runTask(id, index)
		case id == 0 || distance == 0:
			distance++
		default:
			distance *= 2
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
		p.task(id, p.first+index)
	}
	returned = true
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
