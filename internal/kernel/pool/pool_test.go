package pool

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

// Plain counters let the race detector check that Run orders each job after the last.
func TestEachTaskRunsOnce(t *testing.T) {
	for _, workers := range []int{1, 2, 3, 17, 64} {
		p := New(workers)
		busy := make([]atomic.Bool, workers)
		for round := range 500 {
			runs := make([]int, round%(41+2*workers))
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

func wantEachOnce(t *testing.T, p *Pool, tasks int) {
	runs := make([]int, tasks)
	p.Run(tasks, func(_, index int) { runs[index]++ })
	if slices.Min(runs) != 1 || slices.Max(runs) != 1 {
		t.Errorf("each of %d tasks ran %d to %d times", tasks, slices.Min(runs), slices.Max(runs))
	}
}

func TestMoreTasksThanAJobHolds(t *testing.T) {
	p := New(2)
	defer p.Close()
	wantEachOnce(t, p, 2*maxTasks+1)
}

func TestAJobNeedsNoOtherWorker(t *testing.T) {
	unstarted := &Pool{workers: make([]worker, 64)}
	wantEachOnce(t, unstarted, 1000)
}

// The last worker's claims are from job 1, and it has no share again until the next job of that number.
func TestJobNumbersStartAgain(t *testing.T) {
	p := &Pool{workers: make([]worker, 3)}
	wantEachOnce(t, p, 3)
	p.current.Store(uint64(newJob(math.MaxUint32, 0)))
	wantEachOnce(t, p, 2)
	if _, ok := p.claim(p.announce(3), 2, true); !ok {
		t.Error("an old claim passed for a new one")
	}
}

func TestUsefulWorkers(t *testing.T) {
	for _, c := range []struct {
		name              string
		single, double    int // cores with one thread, and with two
		allowedCPUs, want int
	}{
		{"one core", 0, 1, 2, 2},
		{"a few cores", 0, 6, 12, 8},
		{"many cores", 0, 32, 64, 32},
		{"some of many cores", 0, 32, 20, 20},
		{"two kinds of core", 8, 6, 20, 14},
		{"single threads", 16, 0, 16, 16},
		{"no folder", 0, 0, 64, 64},
	} {
		folder := t.TempDir()
		for cpu := range c.single + 2*c.double {
			siblings := fmt.Sprintln(cpu)
			if cpu < 2*c.double {
				siblings = fmt.Sprintf("%d-%d\n", cpu&^1, cpu|1)
			}
			topology := filepath.Join(folder, fmt.Sprint("cpu", cpu), "topology")
			testkit.Check(t, os.MkdirAll(topology, 0o777))
			testkit.Check(t, os.WriteFile(filepath.Join(topology, "thread_siblings_list"), []byte(siblings), 0o666))
		}
		if got := usefulWorkers(c.allowedCPUs, folder); got != c.want {
			t.Errorf("%s: %d workers, want %d", c.name, got, c.want)
		}
	}
}

// BenchmarkRun is the cost of a job whose tasks do nothing.
func BenchmarkRun(b *testing.B) {
	p := New(Size(0))
	defer p.Close()
	for b.Loop() {
		p.Run(8*p.Workers(), func(_, _ int) {})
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
	const workers = 64
	p := New(workers)
	defer p.Close()
	for range 3 {
		for id := 1; id < workers; id++ {
			eventually(t, "idle workers park", p.workers[id].parked.Load)
		}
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
