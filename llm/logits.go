package llm

import (
	"cmp"
	"context"

	"github.com/tritfmt/tritfmt/internal/runtime/scheduler"
)

// Logits calls each for every position of ids in order, with the logits for the token after it.
// They are valid until each returns. An error from each ends the call, and is returned.
func (m *Model) Logits(ctx context.Context, ids []int, each func(position int, logits []float32) error) error {
	if each == nil {
		return badRequest("Logits needs a callback")
	}
	if err := cmp.Or(m.checkIDs(ids), m.checkHead()); err != nil {
		return err
	}
	c := newCopier(m.weights.MaxOutputs())
	r := scheduler.Request{Tokens: ids, Outputs: len(ids), Once: true, Client: c}
	position := 0
	_, err := follow(ctx, m, r, c.queue, func(logits []float32) (bool, error) {
		err := each(position, logits)
		position++
		c.free <- logits
		return true, err
	})
	return err
}

// A copier passes copies of a job's outputs to the caller, who gives their memory back. It may be some outputs ahead.
type copier struct {
	queue[[]float32]
	free chan []float32
}

func newCopier(ahead int) copier {
	return copier{
		queue: make(queue[[]float32], ahead),
		free:  make(chan []float32, ahead+2), // and one that each side has in hand
	}
}

// Room waits for the caller to take everything, since small batches are slow ones.
func (c copier) Room() int {
	if len(c.queue) > 0 {
		return 0
	}
	return cap(c.queue)
}

// Take implements scheduler.Client.
func (c copier) Take(output []float32) (next int, more bool) {
	var buffer []float32
	select {
	case buffer = <-c.free:
	default:
	}
	c.queue <- append(buffer[:0], output...)
	return none, true
}
