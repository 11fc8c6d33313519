package bench

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tritfmt/tritfmt/llm"
)

// A Phase is the speed of a prompt or of decoding, and where its passes spent their time.
type Phase struct {
	TokensPerSecond                     float64
	Projections, Attention, Head, Other time.Duration
}

// A Run times a model on made-up tokens.
type Run struct {
	Model *llm.Model
	// Choice says how to choose tokens. Only its sampling fields are used.
	Choice llm.Request

	rng     *rand.Rand
	serial  int     // makes each made-up text start differently, so that none is found in the cache
	context [][]int // what each sequence has in the cache already
}

// invent returns n tokens.
func (r *Run) invent(n int) []int {
	if r.rng == nil {
		r.rng = rand.New(rand.NewPCG(1, 2))
	}
	ids, vocab := make([]int, n), r.Model.Info().Vocab
	for i := range ids {
		ids[i] = r.rng.IntN(vocab)
	}
	if r.serial++; n > 0 {
		ids[0] = r.serial % vocab
	}
	return ids
}

// Fill starts sequences of depth tokens, which the phases after it go on from.
func (r *Run) Fill(ctx context.Context, sequences, depth int) error {
	r.context = make([][]int, sequences)
	for i := range r.context {
		if r.context[i] = r.invent(depth); depth > 0 {
			if _, err := r.Model.Generate(ctx, llm.Request{IDs: r.context[i], MaxTokens: 1}, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// WarmUp brings the weights into memory, and gives the head's screen time to be built.
func (r *Run) WarmUp(ctx context.Context, promptTokens int) error {
	info := r.Model.Info()
	if _, err := r.time(ctx, make([][]int, 1), max(1, min(promptTokens, 128, info.Context)), 1); err != nil {
		return err
	}
	if _, err := r.time(ctx, make([][]int, 1), 1, min(2, info.Context)); err != nil {
		return err
	}
	for r.Model.Stats().Preparing && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	return ctx.Err()
}

// Prompt times n tokens that come at once, after the first sequence.
func (r *Run) Prompt(ctx context.Context, n int) (Phase, error) {
	return r.time(ctx, r.context[:1], n, 1)
}

// Decode times n passes that each give every sequence a token. The speed is their total.
func (r *Run) Decode(ctx context.Context, n int) (Phase, error) { return r.time(ctx, r.context, 1, n) }

// time feeds each context some made-up tokens, and then its own choices, until it has had that many outputs.
func (r *Run) time(ctx context.Context, contexts [][]int, madeUp, outputs int) (Phase, error) {
	if madeUp == 0 || outputs == 0 {
		return Phase{}, nil
	}
	requests := make([]llm.Request, len(contexts))
	for i, ids := range contexts {
		c := r.Choice
		requests[i] = llm.Request{
			IDs: slices.Concat(ids, r.invent(madeUp)), MaxTokens: outputs, IgnoreEnd: true, Stop: []string{},
			RepeatPenalty: c.RepeatPenalty, Temperature: c.Temperature, TopK: c.TopK, TopP: c.TopP, MinP: c.MinP, Seed: uint64(i),
		}
	}
	errs, tokens := make([]error, len(requests)), make([]int, len(requests))
	before, start := r.Model.Stats(), time.Now()
	var running sync.WaitGroup
	for i := range requests {
		running.Add(1)
		go func() {
			defer running.Done()
			var result llm.Result
			result, errs[i] = r.Model.Generate(ctx, requests[i], nil)
			tokens[i] = madeUp + max(0, len(result.IDs)-1) // one fewer if it reached the end of the context
		}()
	}
	running.Wait()
	elapsed, after, total := time.Since(start), r.Model.Stats(), 0
	for _, n := range tokens {
		total += n
	}
	if err := cmp.Or(errs...); err != nil {
		return Phase{}, err
	} else if after.Tokens-before.Tokens > int64(total) {
		return Phase{}, errors.New("the cache cannot keep these sequences, so some were computed again; use fewer or shorter ones, or a larger --cache-size")
	}
	return Phase{
		Rate(float64(total), elapsed), after.Projections - before.Projections, after.Attention - before.Attention,
		after.Head - before.Head, after.Other - before.Other,
	}, nil
}
