package llm

import (
	"context"

	"github.com/tritfmt/tritfmt/internal/runtime/scheduler"
)

// A queue carries a job's results from the scheduler, which never waits, to the caller.
// While it is full the job sits forward passes out.
type queue[T any] chan T

// Room implements half of scheduler.Client.
func (q queue[T]) Room() int { return cap(q) - len(q) }

// follow submits a request whose client fills q, and passes each item to use, until use
// wants no more or the job is over. However it returns, panics included, the job ends.
func follow[T any](ctx context.Context, m *Model, r scheduler.Request, q queue[T], use func(T) (more bool, err error)) (*scheduler.Job, error) {
	if err := m.usable(ctx); err != nil {
		return nil, err
	}
	job, err := m.scheduler.Submit(r)
	if err != nil {
		return nil, m.source.explain(err)
	}
	defer job.Cancel()
	for {
		var item T
		select {
		case item = <-q:
		case <-ctx.Done():
			return job, ctx.Err()
		case <-job.Done():
			if len(q) == 0 {
				return job, m.failure(job)
			}
			item = <-q
		}
		job.Wake()
		if err := m.usable(ctx); err != nil {
			return job, err
		}
		more, err := use(item)
		if !more || err != nil {
			return job, err
		}
	}
}

// failure returns why a job that is done failed, or nil.
func (m *Model) failure(job *scheduler.Job) error {
	if job.Err() == nil {
		return nil
	}
	return m.source.explain(job.Err())
}

// usable returns nil if a call may go on, and may trust what has been computed so far.
func (m *Model) usable(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case <-m.scheduler.Closing():
		return ErrClosed
	default:
		return m.source.check()
	}
}
