// Package scheduler lets many callers share each forward pass of a model.
//
// One goroutine owns the runner and the cache, and never waits for a caller. It repeats these steps:
//
//  1. Let new jobs in, and those that are over out (this file).
//  2. Deal the jobs' next tokens into a batch (plan.go), finding them room in the cache (room.go)
//     and what it (share.go) or the disk (disk.go) has of their prompts, and add drafts (drafts.go).
//  3. Run the forward pass (batch.go) and the head (head.go).
//  4. Hand each output to its job's client, which chooses the next token (batch.go).
package scheduler

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tritfmt/tritfmt/internal/runtime/disk"
	"github.com/tritfmt/tritfmt/internal/runtime/draft"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
)

// Options change only the speed.
type Options struct {
	Draft    *DraftModel // nil if there is none
	Disk     *disk.Store // likewise
	NoDrafts bool
	NoScreen bool

	clock func() time.Time // stands in for time.Now in tests
}

// Stats describes a scheduler as it was between two forward passes.
type Stats struct {
	Running    int // jobs with room in the cache
	Waiting    int // jobs without
	CacheBytes int64
	Preparing  bool // the screen is being built

	// The rest add up from the start.
	Passes   int64
	Tokens   int64
	Screened int64 // outputs that did not take the full head
	Guessed  int64 // tokens of drafts that went through the model
	Drafted  int64 // those that were kept
	Profile  model.Profile
}

// A Scheduler runs jobs. Goroutines may share it.
type Scheduler struct {
	ctx     context.Context // ends at Close
	stop    context.CancelFunc
	wake    chan struct{}
	stopped chan struct{}
	drafted atomic.Int64 // counted as they are delivered, so that a caller who has a token finds it counted

	mu        sync.Mutex
	arrivals  []*Job
	failure   error // once set, no job is taken
	published Stats

	// The rest belongs to the scheduler's goroutine.
	options Options
	model   *model.Model
	runner  *model.Runner
	cache   *kv.Cache
	head    *head
	batch   batch
	stats   Stats
	now     func() time.Time
	ticks   int64

	drafter   *draft.Drafter
	draftHead *head // nil without a draft model

	jobs        []*Job // oldest first
	starved     *Job   // the oldest job that has found no room in the cache
	nextDecoder int    // where in jobs the next batch starts to look for decoders

	unsaved []text // that have yet to go to the disk, oldest first

	deliverTask func(step int) // bound once, because making a method value allocates
}

// New starts a scheduler, which takes over the runner, the cache and the disk.
func New(m *model.Model, runner *model.Runner, cache *kv.Cache, o Options) *Scheduler {
	s := &Scheduler{
		wake:    make(chan struct{}, 1),
		stopped: make(chan struct{}),
		options: o,
		now:     time.Now,
		model:   m,
		runner:  runner,
		cache:   cache,
		head:    newHead(m, runner, !o.NoScreen),
		batch:   batch{maxTokens: runner.MaxTokens(), maxOutputs: m.MaxOutputs()},
	}
	if o.clock != nil {
		s.now = o.clock
	}
	s.startDrafter()
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.deliverTask = s.deliver
	go s.run()
	return s
}

// Submit starts a job. The request's ids and length must suit the model.
func (s *Scheduler) Submit(r Request) (*Job, error) {
	j := newJob(s, r)
	s.findStored(j)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return nil, s.failure
	}
	s.arrivals = append(s.arrivals, j)
	s.signal()
	return j, nil
}

// Stats returns the figures after the last forward pass.
func (s *Scheduler) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.published
	stats.Drafted = s.drafted.Load()
	return stats
}

// Err returns why the scheduler takes no more jobs, or nil if it does.
func (s *Scheduler) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

// Closing is closed once Close has been called.
func (s *Scheduler) Closing() <-chan struct{} { return s.ctx.Done() }

// Close fails every job, and returns when nothing reads the weights any more and the disk has been written.
func (s *Scheduler) Close() {
	s.stop()
	<-s.stopped
}

// signal ends the scheduler's sleep, or its next one.
func (s *Scheduler) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// run is the scheduler's goroutine.
func (s *Scheduler) run() {
	defer close(s.stopped)
	err := s.serveGuarded()
	if s.ctx.Err() != nil {
		err = ErrClosed
	}
	s.head.close()
	if s.draftHead != nil {
		s.draftHead.close()
	}
	s.runner.Close()
	s.failAll(err)
	if s.options.Disk != nil {
		s.options.Disk.Close()
	}

	// A closed model may be kept, but not its memory.
	s.runner = nil
	s.cache = nil
	s.head = nil
	s.drafter = nil
	s.draftHead = nil
	s.options.Draft = nil
	s.batch = batch{}
}

// serveGuarded turns a panic or a fault into an error, since no caller could recover from one
// on this goroutine. The cache cannot be trusted afterwards, so that error is final.
func (s *Scheduler) serveGuarded() (err error) {
	defer catchPanic(&err)
	return mmap.Guard(s.serve)
}

// catchPanic, when deferred, stores a panic in err.
func catchPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("internal error: %v\n%s", cause, debug.Stack())
	}
}

func (s *Scheduler) serve() error {
	for s.ctx.Err() == nil {
		s.takeArrivals()
		s.finishLoads()
		s.retireJobs()
		s.plan()
		if len(s.batch.steps) == 0 {
			s.retireJobs() // planning may have failed some
			s.sleep()
			continue
		}
		if err := s.runBatch(); err != nil {
			s.failBatch(err)
		}
		runtime.Gosched() // the workers may have every processor, and callers have tokens to take
	}
	s.saveAll()
	return ErrClosed
}

func (s *Scheduler) takeArrivals() {
	s.mu.Lock()
	arrivals := s.arrivals
	s.arrivals = nil
	s.mu.Unlock()

	for _, j := range arrivals {
		j.arrivedAt = s.tick()
		j.waitingSince = j.arrivedAt
		j.cached = s.cachedTokens(j)
	}
	s.jobs = append(s.jobs, arrivals...)
}

// tick returns a larger number each time, to put events in order.
func (s *Scheduler) tick() int64 {
	s.ticks++
	return s.ticks
}

// retireJobs lets go of the jobs that are finished or cancelled.
func (s *Scheduler) retireJobs() {
	s.jobs = slices.DeleteFunc(s.jobs, func(j *Job) bool {
		over := j.finished || j.cancelled.Load()
		if over {
			s.retire(j)
		}
		return over
	})
	s.saveSome()
	s.publishStats()
}

func (s *Scheduler) retire(j *Job) {
	if j.request.Once {
		j.discardSequence()
	} else {
		s.noteUnsaved(j)
		j.closeSequence()
	}
	if s.starved == j {
		s.starved = nil
	}
	close(j.done)
	s.signal() // its room may let another start
}

// failAll ends every job with an error, and every later one too.
func (s *Scheduler) failAll(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = err
	for _, j := range slices.Concat(s.jobs, s.arrivals) {
		j.err = err
		close(j.done)
	}
	s.jobs = nil
	s.arrivals = nil
	s.published.Running = 0
	s.published.Waiting = 0
	s.published.CacheBytes = 0
}

func (s *Scheduler) publishStats() {
	s.stats.Running = 0
	for _, j := range s.jobs {
		if j.running() {
			s.stats.Running++
		}
	}
	s.stats.Waiting = len(s.jobs) - s.stats.Running
	s.stats.CacheBytes = s.cache.Bytes()
	s.stats.Preparing = s.head.building()
	if s.options.Draft != nil {
		s.stats.CacheBytes += s.options.Draft.Cache.Bytes()
		s.stats.Preparing = s.stats.Preparing || s.draftHead.building()
	}
	s.stats.Profile = s.runner.Profile

	s.mu.Lock()
	defer s.mu.Unlock()
	s.published = s.stats
}

// sleep waits for news, or for a paused job to have kept its room long enough.
func (s *Scheduler) sleep() {
	var retry <-chan time.Time
	if s.batch.shortOfRoom {
		retry = time.After(patience / 4)
	}
	select {
	case <-s.wake:
	case <-retry:
	case <-s.ctx.Done():
	}
}
