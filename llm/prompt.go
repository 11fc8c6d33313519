package llm

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt/internal/text/chat"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// A Prompt is where a request starts.
type Prompt struct {
	IDs []int

	// For Messages, the marks that the chat template puts around a model's thinking, or ""
	// if it has none, and whether the prompt ends between them.
	ThinkingStart, ThinkingEnd string
	Thinking                   bool

	// Warning is what a person should know about the chat template, or "".
	Warning string

	ends  []int    // the tokens that end the continuation
	stops []string // and the text that does, for a template that has no token for that
}

// Prompt encodes a request's Prompt, Messages or IDs as Generate would, and checks the request.
func (m *Model) Prompt(r Request) (p Prompt, err error) {
	if err := r.check(m.weights.Vocab); err != nil {
		return p, err
	}
	t := m.text.tokenizer
	hasText := r.Prompt != ""
	hasMessages := len(r.Messages) > 0
	hasIDs := len(r.IDs) > 0
	switch {
	case hasText && hasIDs, hasText && hasMessages, hasMessages && hasIDs:
		return p, badRequest("give only one of Prompt, Messages and IDs")
	case hasIDs:
		p.IDs = slices.Clone(r.IDs)
	case t == nil:
		return p, errNoTokenizer
	case hasMessages:
		p, err = m.chatPrompt(r)
	default:
		p.IDs, err = t.EncodeAtMost(r.Prompt, m.weights.Context)
		if err != nil {
			err = fmt.Errorf("prompt: %w", err)
		}
	}
	if err != nil {
		return Prompt{}, m.encodingError(err)
	}
	p.ends = append(p.ends, m.weights.EndTokens...)
	if t != nil {
		p.ends = append(p.ends, t.EndTokens()...)
	}
	return p, m.checkIDs(p.IDs)
}

func (m *Model) chatPrompt(r Request) (p Prompt, err error) {
	format, err := m.text.format()
	if err != nil {
		return p, err
	}
	messages := make([]chat.Message, len(r.Messages))
	for i, message := range r.Messages {
		messages[i] = chat.Message{Role: chat.Role(message.Role), Content: message.Content}
	}
	options := chat.Options{Now: time.Now(), Thinking: r.Thinking, MaxTokens: m.weights.Context}
	if r.Thinking == nil && r.Schema != nil {
		options.Thinking = new(bool) // the answer is JSON from its first token on
	}
	p.IDs, err = format.Prompt(messages, options)
	if err != nil {
		return p, err
	}
	p.Warning = format.Warning()
	p.ends = format.EndTokens()
	p.stops = format.StopStrings()
	p.ThinkingStart, p.ThinkingEnd, p.Thinking = format.Thinking(p.IDs)
	return p, nil
}

func (m *Model) encodingError(err error) error {
	if errors.Is(err, tokenizer.ErrTooLong) {
		return badRequest("the text is %w of %d tokens", ErrContextFull, m.weights.Context)
	}
	return requestError{err}
}

func (m *Model) checkIDs(ids []int) error {
	w := m.weights
	outside := slices.IndexFunc(ids, func(id int) bool { return id < 0 || id >= w.Vocab })
	switch {
	case len(ids) == 0:
		return badRequest("the prompt has no tokens")
	case len(ids) > w.Context:
		return badRequest("%d tokens is %w of %d", len(ids), ErrContextFull, w.Context)
	case outside >= 0:
		return badRequest("token id %d is outside the model's vocabulary of %d; is this its tokenizer?", ids[outside], w.Vocab)
	}
	return nil
}
