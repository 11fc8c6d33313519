package draft

import (
	"context"

	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/runtime/sample"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
)

// A Model is a smaller model with the same vocabulary.
type Model struct {
	Weights *model.Model
	Runner  *model.Runner
	Cache   *kv.Cache

	// Logits is the head, for one output of the runner. It returns nil if they are not finite.
	Logits func(output []float32, needs sample.Needs) []float32
}

// A modelSource guesses with a draft model, in a sequence of its own. The forward passes for
// one draft are left uncommitted until the next, by when the text shows which of them were right.
type modelSource struct {
	*Model
	sequence   *kv.Sequence // nil until it is needed
	committed  int
	computed   []int // the tokens that follow those
	canRetreat bool
	broken     bool // its weights are bad, or its file has shrunk
}

// maxPending is the most tokens that the forward pass for a first guess takes along: a whole draft, and the token after it.
const maxPending = MaxTokens + 1

func (m *modelSource) unread(text *Text) int {
	m.settle(text.Tokens)
	known := m.committed
	if m.sequence == nil {
		known = m.Cache.Has(text.Tokens[:len(text.Tokens)-1], m.variant(text))
	}
	if pending := len(text.Tokens) - known; pending > maxPending {
		return pending - 1
	}
	return 0
}

func (m *modelSource) read(ctx context.Context, text *Text) int {
	if !m.reserve(text, len(text.Tokens)) {
		return 0
	}
	start := m.committed
	end := min(len(text.Tokens)-1, start+m.Runner.MaxTokens())
	for _, mark := range text.Marks {
		if start < mark && mark <= end && m.sequence.Recurrent() {
			m.sequence.Bookmark(mark)
			end = mark
		}
	}
	err := mmap.Guard(func() error {
		_, err := m.forward(ctx, text.Tokens[start:end], 0)
		return err
	})
	if err != nil {
		m.giveUp()
		return 0
	}
	m.settle(text.Tokens)
	return end - start
}

func (m *modelSource) guess(ctx context.Context, text *Text, draft []int) (guess, bool) {
	length := len(text.Tokens) + len(draft)
	if !m.reserve(text, length) {
		return guess{}, false
	}
	var pending []int
	switch {
	case len(draft) == 0:
		m.settle(text.Tokens)
		m.canRetreat = m.sequence.AllowRetreat(length)
		pending = text.Tokens[m.committed:]
	case m.canRetreat:
		pending = draft[len(draft)-1:]
	default:
		return guess{}, false
	}

	needs := text.Sampler.Needs(draft)
	if needs.Top == 1 {
		needs.Top = 2 // for the margin
	}
	var logits []float32
	err := mmap.Guard(func() error {
		output, err := m.forward(ctx, pending, 1)
		if err == nil {
			logits = m.Logits(output, needs)
		}
		return err
	})
	if err != nil || logits == nil {
		m.giveUp()
		return guess{}, false
	}
	return foresee(text, logits, draft)
}

// foresee chooses as the text's sampler will, with the same random number. So the closer a source's
// logits are to the model's, the more often it is right, at any temperature.
func foresee(text *Text, logits []float32, draft []int) (guess, bool) {
	token, margin := text.Sampler.Foresee(logits, draft)
	return guess{token, gradeOf(margin)}, token >= 0
}

func (m *modelSource) variant(text *Text) int { return m.Weights.Variant(len(text.Tokens)) }

// reserve reports whether the source has a sequence with room for that many tokens.
func (m *modelSource) reserve(text *Text, length int) bool {
	if m.broken || length > m.Weights.Context {
		return false
	}
	if m.sequence == nil {
		m.sequence = m.Cache.Open(text.Tokens, len(text.Tokens)-1, m.variant(text))
		if m.sequence == nil {
			return false
		}
		m.committed = m.sequence.Len()
	}
	return m.sequence.Reserve(length)
}

func (m *modelSource) forward(ctx context.Context, tokens []int, outputs int) ([]float32, error) {
	output, err := m.Runner.Forward(ctx, []model.Span{{Sequence: m.sequence, Tokens: tokens, Outputs: outputs}})
	if err != nil {
		return nil, err
	}
	m.sequence.Advance(len(tokens))
	m.computed = append(m.computed, tokens...)
	return output, nil
}

// settle keeps the computed tokens that the text went on to have, short of its last, whose output the next guess needs.
func (m *modelSource) settle(tokens []int) {
	if len(m.computed) == 0 {
		return
	}
	right := commonPrefix(m.computed, tokens[m.committed:len(tokens)-1])
	m.sequence.Commit(m.computed, right)
	m.committed = m.sequence.Len()
	m.computed = m.computed[:0]
}

// giveUp ends the source's guesses, and leaves the text to go on without them.
func (m *modelSource) giveUp() {
	m.sequence.Commit(nil, 0)
	m.sequence.Discard()
	*m = modelSource{Model: m.Model, broken: true}
}

func (m *modelSource) close(text *Text) {
	if m.sequence == nil {
		return
	}
	// The text may not have grown since the last draft, so its last token counts too.
	right := commonPrefix(m.computed, text.Tokens[m.committed:])
	m.sequence.Commit(m.computed, right)
	m.sequence.Close()
}
