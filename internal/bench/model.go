package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tritfmt/tritfmt/internal/model"
)

// A Phase is the speed of a prompt or of decoding, and where its time went.
type Phase struct {
	TokensPerSecond float64
	model.Profile
}

// Feed keeps the first depth tokens of the session, and times n made-up ones
// after them, in batches of a size that divides n.
func Feed(ctx context.Context, s *model.Session, depth, n, batch int) (Phase, error) {
	s.Truncate(depth)
	if n > s.Context()-s.Len() {
		return Phase{}, fmt.Errorf("%d tokens is %w of %d", n, model.ErrContextFull, s.Context())
	}
	ids, rng := make([]int, n), rand.New(rand.NewPCG(1, 2))
	for i := range ids {
		ids[i] = rng.IntN(s.Vocab())
	}
	s.Profile = model.Profile{}
	start := time.Now()
	for ; len(ids) > 0; ids = ids[batch:] {
		if _, err := s.Append(ctx, ids[:batch]...); err != nil {
			return Phase{}, err
		}
	}
	return Phase{Rate(float64(n), time.Since(start)), s.Profile}, nil
}

// Model warms up, then times a prompt and decoding, each from an empty context as llama-bench does.
func Model(ctx context.Context, s *model.Session, promptTokens, decodeTokens int) (prefill, decode Phase, err error) {
	warmUp := max(1, min(promptTokens, 128, s.Context()))
	if _, err = Feed(ctx, s, 0, warmUp, warmUp); err != nil {
		return prefill, decode, err
	}
	if prefill, err = Feed(ctx, s, 0, promptTokens, promptTokens); err != nil {
		return prefill, decode, err
	}
	decode, err = Feed(ctx, s, 0, decodeTokens, 1)
	return prefill, decode, err
}
