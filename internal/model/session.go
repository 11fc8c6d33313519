package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/cpu"
)

// ErrContextFull matches a sequence that is longer than the model allows.
var ErrContextFull = errors.New("over the model's context length")

// A Session is one sequence of tokens and its KV cache. Goroutines may not share it.
type Session struct {
	// Profile adds up where the time goes. The caller may reset it.
	Profile Profile

	*Model
	engine *tritfmt.Engine
	kernel cpu.Kernel
	tokens []int // those in the cache
	cache  cache
	logits []float32
	pass
}

// A Profile splits the time of forward passes by the kind of work.
type Profile struct {
	Projections, Attention, Head, Other time.Duration
}

// NewSession starts an empty sequence. It takes memory as the sequence grows.
func (m *Model) NewSession(engine *tritfmt.Engine) *Session {
	s := &Session{Model: m, engine: engine, kernel: cpu.Best(), cache: newCache(&m.config), logits: make([]float32, m.vocab)}
	s.bindTasks()
	return s
}

// Len returns the length of the sequence.
func (s *Session) Len() int { return len(s.tokens) }

// Truncate keeps the first n tokens of the sequence.
func (s *Session) Truncate(n int) { s.tokens = s.tokens[:n] }

// Set makes the sequence ids, and computes only what follows the part that
// it has in common with the present one. Its result is that of Append.
func (s *Session) Set(ctx context.Context, ids []int) ([]float32, error) {
	if err := s.checkLength(len(ids)); err != nil {
		return nil, err
	}
	common := 0
	for common < min(len(s.tokens), len(ids)-1) && s.tokens[common] == ids[common] {
		common++
	}
	s.Truncate(common)
	return s.Append(ctx, ids[common:]...)
}

// Append adds ids to the sequence and returns the logits for the token after
// them, which are valid until the next call. If ctx ends first, the sequence has
// gained only some of them.
func (s *Session) Append(ctx context.Context, ids ...int) ([]float32, error) {
	if len(ids) == 0 {
		return nil, errors.New("the prompt has no tokens")
	}
	if err := s.checkLength(len(s.tokens) + len(ids)); err != nil {
		return nil, err
	}
	for _, id := range ids {
		if id < 0 || id >= s.vocab {
			return nil, fmt.Errorf("token id %d is outside the model's vocabulary of %d; is this its tokenizer?", id, s.vocab)
		}
	}
	for len(ids) > 0 {
		n := min(len(ids), s.batchLimit())
		s.reserve(n)
		if err := s.forward(ctx, ids[:n], n == len(ids)); err != nil {
			return nil, err
		}
		s.tokens, ids = append(s.tokens, ids[:n]...), ids[n:]
	}
	return s.logits, nil
}

func (s *Session) checkLength(tokens int) error {
	if tokens > s.context {
		return fmt.Errorf("%d tokens is %w of %d", tokens, ErrContextFull, s.context)
	}
	return nil
}

// batchLimit is the most tokens in one pass. More would add memory, and hardly any speed.
func (s *Session) batchLimit() int {
	const maxTokens, maxFloats = 128, 12 << 20
	perToken := 4*s.hidden + 3*s.ffn + 8*s.heads*s.cache.slotFloats
	return max(1, min(maxTokens, maxFloats/perToken))
}

// reserve makes room for n more tokens. Between slabs it allocates nothing.
func (s *Session) reserve(n int) {
	capacity := s.cache.reserve(len(s.tokens)+n, n)
	s.tokens = slices.Grow(s.tokens, capacity-len(s.tokens))
	s.pass.reserve(&s.config, n)
}
