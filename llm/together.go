package llm

import (
	"context"
	"math"

	"github.com/tritfmt/tritfmt/internal/runtime/scheduler"
)

// Of a call's many requests, enough are under way to fill a few batches. More would
// only take room in the cache, and stand in the way of other calls.
const (
	togetherTokens   = 1024
	togetherRequests = 64
)

// runTogether runs n requests in shared batches, and returns when all are done or one has
// failed. Their clients must always have room, and may be read only if it succeeds.
// cached is how many of each one's first tokens are expected in the cache.
func (m *Model) runTogether(ctx context.Context, n, cached int, request func(i int) scheduler.Request) error {
	type underWay struct {
		job    *scheduler.Job
		tokens int // that it has to compute
	}
	var window []underWay
	defer func() {
		for _, w := range window {
			w.job.Cancel()
		}
	}()
	submitted, tokens := 0, 0
	for submitted < n || len(window) > 0 {
		if err := m.usable(ctx); err != nil {
			return err
		}
		hasRoom := len(window) < togetherRequests && tokens < togetherTokens
		if submitted < n && hasRoom {
			r := request(submitted)
			job, err := m.scheduler.Submit(r)
			if err != nil {
				return m.source.explain(err)
			}
			window = append(window, underWay{job, len(r.Tokens) - cached})
			tokens += len(r.Tokens) - cached
			submitted++
			continue
		}
		oldest := window[0]
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-oldest.job.Done():
		}
		if err := m.failure(oldest.job); err != nil {
			return err
		}
		window = window[1:]
		tokens -= oldest.tokens
	}
	return m.usable(ctx)
}

// A taker is a client that needs no queue: it uses each output where it is made.
type taker func(output []float32)

// Room implements scheduler.Client.
func (taker) Room() int { return math.MaxInt32 }

// Take implements scheduler.Client.
func (t taker) Take(output []float32) (next int, more bool) {
	t(output)
	return none, true
}
