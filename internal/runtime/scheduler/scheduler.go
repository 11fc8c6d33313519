// Package scheduler lets many callers share each pass over a model's weights.
//
// One goroutine owns the runner and the cache. Between passes it lets jobs join and
// leave, and deals their next tokens into the next pass (plan.go). It then runs that
// pass and hands out its outputs (pass.go). It never waits for a caller.
package scheduler

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/tritfmt/tritfmt/internal/runtime/draft"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
)

// Options turn off what changes only the speed.
type Options struct {
	NoDrafts, NoScreen bool
}

// Stats describes a scheduler as it was between two passes.
type Stats struct {
	Running, Waiting int // jobs with room in the cache, and without
	CacheBytes       int64
	Preparing        bool // the screen is being built
	Passes, Tokens   int64
	Screened         int64 // outputs that did not take the full head
	Profile          model.Profile
}

// A Scheduler runs jobs. Goroutines may share it.
type Scheduler struct {
	ctx     context.Context // ends at Close
	stop    context.CancelFunc
	wake    chan struct{}
	stopped chan struct{}

	mu       sync.Mutex
	arrivals []*Job
	failure  error // once set, no job is taken
	stats    Stats

	// The rest belongs to the scheduler's goroutine.
	options  Options
	model    *model.Model
	runner   *model.Runner
	cache    *kv.Cache
	head     head
	building context.Context // ends when the screen is no longer wanted
	meter    draft.Meter
	jobs     []*Job // oldest first
	pass     pass
	starved  *Job // the oldest job that has found no room in the cache
	turn     int  // where the next pass starts to look for decoders
	counts   Stats
}

// New starts a scheduler, which takes over the runner and the cache.
func New(m *model.Model, runner *model.Runner, cache *kv.Cache, o Options) *Scheduler {
	s := &Scheduler{wake: make(chan struct{}, 1), stopped: make(chan struct{}), options: o, model: m, runner: runner, cache: cache}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.head = newHead(m, runner, !o.NoScreen)
	s.pass.maxTokens, s.pass.maxOutputs, s.pass.deliverTask = runner.MaxTokens(), m.MaxOutputs(), s.deliver
	go s.run()
	return s
}

// Submit starts a job. The request's ids and length must suit the model.
func (s *Scheduler) Submit(r Request) (*Job, error) {
	j := newJob(s, r)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return nil, s.failure
	}
	s.arrivals = append(s.arrivals, j)
	s.signal()
	return j, nil
}

// Stats returns the figures after the last pass.
func (s *Scheduler) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats
}

// Closing is closed once Close has been called.
func (s *Scheduler) Closing() <-chan struct{} { return s.ctx.Done() }

// Close fails every job, and returns when nothing reads the weights any more.
func (s *Scheduler) Close() {
	s.stop()
	<-s.stopped
}

func (s *Scheduler) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Scheduler) run() {
	defer close(s.stopped)
	var stopBuilding context.CancelFunc
	s.building, stopBuilding = context.WithCancel(s.ctx)
	err := s.guarded()
	if s.ctx.Err() != nil {
		err = ErrClosed
	}
	stopBuilding()
	s.head.wait()
	s.runner.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range append(s.jobs, s.arrivals...) {
		j.err = err
		close(j.done)
	}
	s.failure, s.arrivals, s.jobs = err, nil, nil
	s.runner, s.cache, s.head, s.pass = nil, nil, head{}, pass{} // a closed model may be kept, but not its memory
	s.stats.Running, s.stats.Waiting, s.stats.CacheBytes = 0, 0, 0
}

// guarded turns whatever goes wrong in a pass into an error, since no caller could recover from a
// panic on this goroutine. The cache cannot be trusted afterwards, so that error is final.
func (s *Scheduler) guarded() (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("internal error: %v\n%s", r, debug.Stack())
		}
	}()
	return mmap.Guard(s.serve)
}

func (s *Scheduler) serve() error {
	for s.ctx.Err() == nil {
		s.turnOver()
		if s.plan(); len(s.pass.steps) == 0 {
			s.turnOver()
			s.sleep()
			continue
		}
		if err := s.runPass(); err != nil {
			return err
		}
		runtime.Gosched() // the workers may have every processor, and callers have tokens to take
	}
	return ErrClosed
}

// turnOver lets new jobs in, and those that are over out.
func (s *Scheduler) turnOver() {
	s.mu.Lock()
	arrivals := s.arrivals
	s.jobs, s.arrivals = append(s.jobs, arrivals...), nil
	s.mu.Unlock()
	for _, j := range arrivals {
		j.cached = s.cache.Has(j.request.Tokens[:j.request.From], s.model.Variant(j.prompt))
	}
	s.jobs = slices.DeleteFunc(s.jobs, func(j *Job) bool {
		if !j.finished && !j.cancelled.Load() {
			return false
		}
		if j.request.Once && j.sequence != nil {
			j.sequence.Discard()
			j.sequence = nil
		}
		if j.leaveCache(); s.starved == j {
			s.starved = nil
		}
		close(j.done)
		s.signal() // its room may let another start
		return true
	})
	s.publish()
}

func (s *Scheduler) publish() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats = s.counts
	s.stats.CacheBytes, s.stats.Preparing, s.stats.Profile = s.cache.Bytes(), s.head.preparing(), s.runner.Profile
	for _, j := range s.jobs {
		if j.sequence != nil {
			s.stats.Running++
		}
	}
	s.stats.Waiting = len(s.jobs) - s.stats.Running
}

// sleep waits for news, or for a stalled job to have kept its room long enough.
func (s *Scheduler) sleep() {
	var retry <-chan time.Time
	if s.pass.shortOfRoom {
		retry = time.After(patience / 4)
	}
	select {
	case <-s.wake:
	case <-retry:
	case <-s.ctx.Done():
	}
}
