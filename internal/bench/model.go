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

// Prefill times a prompt of n made-up tokens from an empty context.
func Prefill(ctx context.Context, s *model.Session, n int) (Phase, error) {
	s.Truncate(0)
	return feed(ctx, s, n, n)
}

// Decode times n made-up tokens, one at a time, after the first depth tokens of the session.
func Decode(ctx context.Context, s *model.Session, depth, n int) (Phase, error) {
	s.Truncate(depth)
	return feed(ctx, s, n, 1)
}

func feed(ctx context.Context, s *model.Session, n, batch int) (Phase, error) {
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
	const warmUpTokens = 128
	if _, err = Prefill(ctx, s, max(1, min(promptTokens, warmUpTokens, s.Context()))); err != nil {
		return prefill, decode, err
	}
	if prefill, err = Prefill(ctx, s, promptTokens); err != nil {
		return prefill, decode, err
	}
	decode, err = Decode(ctx, s, 0, decodeTokens)
	return prefill, decode, err
}
