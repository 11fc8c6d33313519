// Package eval measures how well a model predicts a text, and how far two models are apart.
package eval

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/runtime/sample"
	"github.com/tritfmt/tritfmt/internal/sys/progress"
	"github.com/tritfmt/tritfmt/llm"
)

// A Text is tokens to score, in windows that each start with an empty context.
type Text struct {
	IDs    []int
	Window int   // the most tokens that a model is given at once, Start included
	Start  []int // what begins every window after the first: BOS, if the tokenizer adds one
}

// Scores are means over every token after the first, in nats.
type Scores struct {
	Loss float64

	// The rest compare the model with a reference.
	ReferenceLoss float64
	Divergence    float64 // Kullback-Leibler, of the model from the reference
	SameTop       float64 // the share of positions at which they have the same likeliest token
}

// Score runs a text through a model, and through a reference unless that is nil.
// It reports the tokens that are done to the context's progress callback.
func Score(ctx context.Context, model, reference *llm.Model, text Text) (s Scores, err error) {
	switch {
	case len(text.IDs) < 2:
		return s, errors.New("the text has fewer than two tokens, so there is nothing to predict")
	case text.Window <= len(text.Start):
		return s, fmt.Errorf("a window of %d leaves no room for the text", text.Window)
	case reference != nil && reference.Info().Vocab != model.Info().Vocab:
		return s, fmt.Errorf("the models have vocabularies of %d and %d tokens, so they cannot be compared", model.Info().Vocab, reference.Info().Vocab)
	case slices.Max(text.IDs) >= model.Info().Vocab:
		return s, fmt.Errorf("token id %d is outside the model's vocabulary of %d; is this its tokenizer?", slices.Max(text.IDs), model.Info().Vocab)
	}
	nextReference, stop := iter.Pull2(text.logits(ctx, reference))
	defer stop()
	var ours, theirs sample.Softmax
	targets, done, report := text.IDs[1:], 0, progress.From(ctx)
	for logits, err := range text.logits(ctx, model) {
		if err != nil {
			return s, err
		}
		ours.Set(cpu.Best(), logits)
		s.Loss -= ours.Log(targets[done])
		if reference != nil {
			if logits, err, _ = nextReference(); err != nil {
				return s, err
			}
			theirs.Set(cpu.Best(), logits)
			s.ReferenceLoss -= theirs.Log(targets[done])
			s.Divergence += theirs.Divergence(&ours)
			if ours.Likeliest(1)[0] == theirs.Likeliest(1)[0] {
				s.SameTop++
			}
		}
		done++
		report(int64(done), int64(len(targets)))
	}
	n := float64(len(targets))
	return Scores{s.Loss / n, s.ReferenceLoss / n, s.Divergence / n, s.SameTop / n}, nil
}

// logits yields those after each token but the last, or an error and then nothing.
func (t Text) logits(ctx context.Context, m *llm.Model) iter.Seq2[[]float32, error] {
	return func(yield func([]float32, error) bool) {
		stopped := errors.New("the loop has ended")
		for rest, start := t.IDs[:len(t.IDs)-1], []int(nil); len(rest) > 0; start = t.Start {
			n := min(len(rest), t.Window-len(start))
			err := m.Logits(ctx, slices.Concat(start, rest[:n]), func(position int, logits []float32) error {
				if position >= len(start) && !yield(logits, nil) {
					return stopped
				}
				return nil
			})
			if err != nil {
				if !errors.Is(err, stopped) {
					yield(nil, err)
				}
				return
			}
			rest = rest[n:]
		}
	}
}
