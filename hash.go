package tritfmt

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/fnv"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
)

// The format's first writer has one zero more in its multiplier than FNV does.
const (
	referenceMultiplier = 1<<44 + 0x1b3
	standardMultiplier  = 1<<40 + 0x1b3
)

// A hashCheck compares a payload with a stored hash. A hash is one serial chain, but its steps
// can be undone. So one goroutine hashes from the start, another rewinds the stored hash
// from the end, and they must agree wherever they meet.
type hashCheck struct {
	payload   []byte
	forward   *fnv.Hash
	backward  *fnv.Rewinder
	hashed    int          // the bytes that forward has taken
	unclaimed atomic.Int64 // bytes between the two; each takes verifyStep at a time
}

func newHashCheck(payload []byte, multiplier, stored uint64) *hashCheck {
	return &hashCheck{
		payload:  payload,
		forward:  fnv.New(cpu.Best(), multiplier),
		backward: fnv.NewRewinder(cpu.Best(), multiplier, stored),
	}
}

// claim returns how many more bytes the caller is to take, which is 0 once the two have met.
func (c *hashCheck) claim() int {
	before := c.unclaimed.Add(-verifyStep) + verifyStep
	return int(max(0, min(verifyStep, before)))
}

// run reports whether the hash is right. The second goroutine begins with
// the job first, unless that is nil, and an error from it comes before any other.
func (c *hashCheck) run(ctx context.Context, tell func(done, total int64), first func() error) (bool, error) {
	total := int64(len(c.payload))
	c.unclaimed.Store(total)
	n := c.claim() // before the other can take everything, so that there is progress to tell
	backwardDone := make(chan error, 1)
	go func() {
		err := mmap.Guard(func() error { return c.rewind(ctx, first) })
		if err != nil {
			c.unclaimed.Store(0)
		}
		backwardDone <- err
	}()
	err := mmap.Guard(func() error {
		for ; n > 0; n = c.claim() {
			c.forward.Add(c.payload[c.hashed:][:n])
			c.hashed += n
			tell(total-max(0, c.unclaimed.Load()), total)
			if err := ctx.Err(); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		c.unclaimed.Store(0)
	}
	if err := cmp.Or(<-backwardDone, err); err != nil {
		return false, err
	}
	tell(total, total)
	return c.forward.Sum() == c.backward.Sum(), nil
}

func (c *hashCheck) rewind(ctx context.Context, first func() error) error {
	if first != nil {
		if err := first(); err != nil {
			return err
		}
	}
	for end := len(c.payload); ctx.Err() == nil; {
		n := c.claim()
		if n == 0 {
			return nil
		}
		c.backward.Remove(c.payload[end-n : end])
		end -= n
	}
	return ctx.Err()
}

// finish takes forward on to the end of the payload.
func (c *hashCheck) finish(ctx context.Context) error {
	for chunk := range slices.Chunk(c.payload[c.hashed:], verifyStep) {
		if err := ctx.Err(); err != nil {
			return err
		}
		c.forward.Add(chunk)
	}
	return nil
}
