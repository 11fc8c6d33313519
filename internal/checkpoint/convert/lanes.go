package convert

import (
	"cmp"
	"context"
	"sync"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/sys/progress"
)

// laneCount is how many tensors a pass works on at once.
const laneCount = 8

// inLanes runs a job for each index below count, a few at a time. It returns
// the error of the first that fails, so a message does not depend on timing.
func inLanes(ctx context.Context, count int, job func(e *encoder, i int) error) error {
	var (
		mu           sync.Mutex
		next, failed = 0, count
		failure      error
		running      sync.WaitGroup
	)
	// advance records how a job ended, and returns the next one.
	advance := func(finished int, err error) (i int, ok bool) {
		mu.Lock()
		defer mu.Unlock()
		if err != nil && finished < failed {
			failed, failure = finished, err
		}
		next++
		return next - 1, next <= failed && ctx.Err() == nil
	}
	for range laneCount {
		running.Add(1)
		go func() {
			defer running.Done()
			e := newEncoder(ctx)
			for i, ok := advance(0, nil); ok; {
				i, ok = advance(i, job(e, i))
			}
		}()
	}
	running.Wait()
	return cmp.Or(failure, ctx.Err())
}

// A meter reports progress through a model in bytes of its source.
// Goroutines may share it.
type meter struct {
	mu          sync.Mutex
	report      progress.Func
	done, total int64
}

func newMeter(ctx context.Context, entries []entry) *meter {
	m := &meter{report: progress.From(ctx)}
	for _, e := range entries {
		m.total += e.source.StoredSize()
	}
	return m
}

func (m *meter) add(t *checkpoint.Tensor, values int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done = min(m.done+t.Values.Storage().Encoding.Size(values), m.total)
	m.report(m.done, m.total)
}
