package pool

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"
)

// Plain counters let the race detector check that Run orders each job after the last.
func TestEachTaskRunsOnce(t *testing.T) {
	for _, workers := range []int{1, 2, 3, 17} {
		p := New(workers)
		busy := make([]atomic.Bool, workers)
		for round := range 500 {
			runs := make([]int, round%41)
			p.Run(len(runs), func(worker, index int) {
				if busy[worker].Swap(true) {
					t.Errorf("worker %d ran two tasks at once", worker)
				}
				runs[index]++
				busy[worker].Store(false)
			})
			for index, n := range runs {
				if n != 1 {
					t.Fatalf("%d workers: task %d of %d ran %d times", workers, index, len(runs), n)
				}
			}
		}
		p.Close()
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	for deadline := time.Now().Add(time.Minute); !holds(); runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Errorf("gave up waiting until %s", what)
			return
		}
	}
}

func TestWorkersParkAndWake(t *testing.T) {
	const workers = 3
	p := New(workers)
	defer p.Close()
	for range 3 {
		eventually(t, "idle workers park", func() bool { return p.workers[1].parked.Load() && p.workers[2].parked.Load() })
		var arrived atomic.Int32
		p.Run(workers, func(worker, _ int) {
			arrived.Add(1)
			eventually(t, "every worker joins", func() bool { return arrived.Load() == workers })
			if worker != 0 {
				eventually(t, "the caller parks", p.workers[0].parked.Load)
			}
		})
	}
}

func TestWorkerPanicReachesTheCaller(t *testing.T) {
	p := New(2)
	defer p.Close()
	var started atomic.Bool
	func() {
		defer func() {
			if got := recover(); got != "from a worker" {
				t.Errorf("recovered %v", got)
			}
		}()
		p.Run(2, func(worker, _ int) {
			if worker != 0 {
				started.Store(true)
				panic("from a worker")
			}
			eventually(t, "the worker starts", started.Load)
		})
	}()
	var ran atomic.Int32
	if p.Run(5, func(_, _ int) { ran.Add(1) }); ran.Load() != 5 {
		t.Errorf("the next job ran %d of 5 tasks", ran.Load())
	}
}
