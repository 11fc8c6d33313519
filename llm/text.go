package llm

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
	"github.com/tritfmt/tritfmt/internal/text/chat"
	"github.com/tritfmt/tritfmt/internal/text/schema"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// text is what turns a model's text into tokens and back.
type text struct {
	tokenizer *tokenizer.Tokenizer // nil with Options.NoTokenizer

	// These are made when they are first needed.
	format     func() (*chat.Format, error)
	vocabulary func() *schema.Vocabulary
}

var errNoTokenizer = badRequest("the model was loaded without a tokenizer, so it takes only token ids")

func (t *text) load(f *tritfmt.File, files fs.FS, o Options, vocab int) (err error) {
	if o.NoTokenizer {
		return nil
	}
	switch {
	case files != nil:
	case o.Tokenizer != "":
		files, err = tokenizer.FS(o.Tokenizer)
	default:
		files, err = bundle.Find(f)
	}
	if err != nil {
		return err
	}
	t.tokenizer, err = tokenizer.LoadFS(files)
	// A template that cannot be used is no reason to refuse a plain prompt.
	t.format = sync.OnceValues(func() (*chat.Format, error) { return chat.New(t.tokenizer) })
	t.vocabulary = sync.OnceValue(func() *schema.Vocabulary { return schema.NewVocabulary(t.tokenizer, vocab) })
	return err
}

// Encode returns the ids of a text, with BOS if the tokenizer adds one. Special tokens
// that the text spells out are recognised, so put a user's words in a [Message] instead.
func (m *Model) Encode(text string) ([]int, error) {
	if m.text.tokenizer == nil {
		return nil, errNoTokenizer
	}
	ids, err := m.text.tokenizer.Encode(text)
	if err != nil {
		return nil, requestError{err}
	}
	return ids, nil
}

// Decode returns the text of ids, as valid UTF-8. An id that the tokenizer lacks gives none.
func (m *Model) Decode(ids []int) string {
	if m.text.tokenizer == nil {
		return ""
	}
	return m.text.tokenizer.Decode(ids)
}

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
	if err := r.check(); err != nil {
		return p, err
	}
	t := m.text.tokenizer
	switch {
	case len(r.IDs) > 0 && r.Prompt != "", len(r.Messages) > 0 && (len(r.IDs) > 0 || r.Prompt != ""):
		return p, badRequest("give only one of Prompt, Messages and IDs")
	case len(r.IDs) > 0:
		p.IDs = slices.Clone(r.IDs)
	case t == nil:
		return p, errNoTokenizer
	case len(r.Messages) > 0:
		p, err = m.chatPrompt(r)
	default:
		if p.IDs, err = t.EncodeAtMost(r.Prompt, m.weights.Context); err != nil {
			err = fmt.Errorf("prompt: %w", err)
		}
	}
	if err != nil {
		return Prompt{}, m.encodingError(err)
	}
	if p.ends = append(p.ends, m.weights.EndTokens...); t != nil {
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
	if p.IDs, err = format.Prompt(messages, options); err != nil {
		return p, err
	}
	p.Warning, p.ends, p.stops = format.Warning(), format.EndTokens(), format.StopStrings()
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
	switch i := slices.IndexFunc(ids, func(id int) bool { return id < 0 || id >= w.Vocab }); {
	case len(ids) == 0:
		return badRequest("the prompt has no tokens")
	case len(ids) > w.Context:
		return badRequest("%d tokens is %w of %d", len(ids), ErrContextFull, w.Context)
	case i >= 0:
		return badRequest("token id %d is outside the model's vocabulary of %d; is this its tokenizer?", ids[i], w.Vocab)
	}
	return nil
}
