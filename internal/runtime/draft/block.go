package draft

import (
	"context"

	"github.com/tritfmt/tritfmt/internal/runtime/model"
)

// A blockSource guesses with the model's own draft block. Every forward pass keeps that up to date,
// in the model's own sequence, so there is nothing to read and nothing to take back.
type blockSource struct {
	runner *model.Runner
	output []float32 // the block's, for the draft's last token
}

func (b *blockSource) guess(ctx context.Context, text *Text, draft []int) (guess, bool) {
	length := len(text.Tokens) + len(draft)
	if !text.Sequence.Reserve(length) {
		return guess{}, false
	}
	last := model.Guess{Sequence: text.Sequence, Position: length - 1}
	if len(draft) == 0 {
		last.Token = text.Tokens[length-1]
		last.State = text.LastOutput
	} else {
		last.Token = draft[len(draft)-1]
		last.State = b.output
	}
	output, err := b.runner.Guess(ctx, []model.Guess{last})
	if err != nil {
		return guess{}, false
	}
	b.output = append(b.output[:0], output...)
	return foresee(text, b.runner.GuessLogits(b.output), draft)
}

func (*blockSource) close(*Text) {}
