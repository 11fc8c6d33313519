package llm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tritfmt/tritfmt/internal/runtime/sample"
	"github.com/tritfmt/tritfmt/internal/runtime/scheduler"
)

// Score returns, for each continuation, the natural logarithm of the probability that it follows the
// prompt: the sum over its tokens, so longer ones tend to score lower. The prompt is read once,
// or taken from the cache. Texts are encoded as by [Model.Encode].
//
// Most tokenizers join a space to the word after it, so spaces at the end of the prompt count
// as the start of each continuation.
func (m *Model) Score(ctx context.Context, prompt string, continuations []string) ([]float64, error) {
	if err := m.checkHead(); err != nil {
		return nil, err
	}
	promptIDs, tails, err := m.encodeContinuations(ctx, prompt, continuations)
	if err != nil {
		return nil, err
	}
	scores := make([]float64, len(tails))
	var longer []int // the continuations with more than one token
	for i, tail := range tails {
		if len(tail) > 1 {
			longer = append(longer, i)
		}
	}

	// The prompt's last logits score every first token, and leave the prompt in the cache.
	err = m.runTogether(ctx, min(1, len(tails)), 0, func(int) scheduler.Request {
		client := m.withSoftmax(func(probabilities *sample.Softmax) {
			for i, tail := range tails {
				if len(tail) > 0 {
					scores[i] = probabilities.Log(tail[0])
				}
			}
		})
		return scheduler.Request{Tokens: promptIDs, From: len(promptIDs) - 1, Outputs: 1, Client: client}
	})
	if err != nil {
		return nil, err
	}

	err = m.runTogether(ctx, len(longer), len(promptIDs), func(n int) scheduler.Request {
		i := longer[n]
		tokens := slices.Concat(promptIDs, tails[i][:len(tails[i])-1])
		unscored := tails[i][1:]
		client := m.withSoftmax(func(probabilities *sample.Softmax) {
			scores[i] += probabilities.Log(unscored[0])
			unscored = unscored[1:]
		})
		return scheduler.Request{Tokens: tokens, From: len(promptIDs), Outputs: len(unscored), Once: true, Client: client}
	})
	if err != nil {
		return nil, err
	}
	return scores, nil
}

// encodeContinuations returns the prompt's tokens, and those that each continuation adds to them.
func (m *Model) encodeContinuations(ctx context.Context, prompt string, continuations []string) (promptIDs []int, tails [][]int, err error) {
	trimmed := cmp.Or(strings.TrimRight(prompt, " "), prompt)
	p, err := m.prompt(Request{Prompt: trimmed})
	if err != nil {
		return nil, nil, err
	}
	for i, continuation := range continuations {
		if err := ctx.Err(); err != nil {
			return nil, nil, err
		}
		tail, err := m.encodeAfter(p.IDs, trimmed, prompt[len(trimmed):]+continuation)
		if err != nil {
			return nil, nil, fmt.Errorf("continuation %d: %w", i, err)
		}
		tails = append(tails, tail)
	}
	return p.IDs, tails, nil
}

// encodeAfter returns a text's tokens as they are after a prompt. If the two
// would share a token there, the prompt keeps its own, and the text is encoded alone.
func (m *Model) encodeAfter(promptIDs []int, prompt, text string) ([]int, error) {
	whole, err := m.prompt(Request{Prompt: prompt + text})
	if err != nil {
		return nil, err
	}
	shared := min(len(promptIDs), len(whole.IDs))
	if slices.Equal(whole.IDs[:shared], promptIDs) {
		return slices.Clone(whole.IDs[shared:]), nil
	}
	tail, err := m.EncodeBare(text)
	if err != nil {
		return nil, err
	}
	return tail, m.checkIDs(slices.Concat(promptIDs, tail))
}

// softmaxes are as large as the vocabulary, and only a few are in use at a time.
var softmaxes = sync.Pool{New: func() any { return new(sample.Softmax) }}

// withSoftmax returns a client that lends each output to use as probabilities.
func (m *Model) withSoftmax(use func(*sample.Softmax)) taker {
	return func(logits []float32) {
		probabilities := softmaxes.Get().(*sample.Softmax)
		defer softmaxes.Put(probabilities)
		probabilities.Set(m.kernel, logits)
		use(probabilities)
	}
}
