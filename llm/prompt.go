package llm

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/chat"
	"github.com/tritfmt/tritfmt/internal/text/schema"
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

	isChat   bool
	mayThink bool   // the template leaves the model free to open its thinking
	written  string // the content of a turn that is continued
	syntax   schema.CallSyntax
	ends     []int    // the tokens that end the continuation
	stops    []string // and the text that does, for a template that has no token for that
}

// Prompt encodes a request's Prompt, Messages or IDs as Generate would, and checks the request.
func (m *Model) Prompt(r Request) (p Prompt, err error) {
	if _, err := compileSchema(r.Schema); err != nil {
		return Prompt{}, err
	}
	return m.prompt(r)
}

func (m *Model) prompt(r Request) (p Prompt, err error) {
	if err := r.check(m.weights.Vocab); err != nil {
		return p, err
	}
	hasText := r.Prompt != ""
	hasMessages := len(r.Messages) > 0
	hasIDs := len(r.IDs) > 0
	switch {
	case hasText && hasIDs, hasText && hasMessages, hasMessages && hasIDs:
		return p, badRequest("give only one of Prompt, Messages and IDs")
	case hasIDs:
		p = Prompt{IDs: slices.Clone(r.IDs), ends: m.info.EndTokens}
	case hasMessages:
		p, err = m.messagesPrompt(r)
	default:
		p, err = m.textPrompt(r.Prompt)
	}
	if err != nil {
		return Prompt{}, err
	}
	return p, m.checkIDs(p.IDs)
}

func (m *Model) textPrompt(text string) (Prompt, error) {
	if m.text.tokenizer == nil {
		return Prompt{}, errNoTokenizer
	}
	ids, err := m.text.tokenizer.EncodeAtMost(text, m.weights.Context)
	if err != nil {
		return Prompt{}, m.encodingError(fmt.Errorf("prompt: %w", err))
	}
	return Prompt{IDs: ids, ends: m.info.EndTokens}, nil
}

func (m *Model) messagesPrompt(r Request) (Prompt, error) {
	var c Conversation
	for _, message := range r.Messages {
		c.Turns = append(c.Turns, Turn{Role: message.Role, Content: message.Content})
	}
	p, err := m.conversationPrompt(c, r, m.weights.Context)
	if bad := new(FieldError); errors.As(err, &bad) {
		return p, inField(strings.Replace(bad.Field, "Turns", "Messages", 1), bad.Err)
	}
	return p, err
}

// conversationPrompt is the one place where a conversation becomes tokens. A limit of 0 is none.
func (m *Model) conversationPrompt(c Conversation, r Request, limit int) (Prompt, error) {
	if m.text.tokenizer == nil {
		return Prompt{}, errNoTokenizer
	}
	format, err := m.text.format()
	if err != nil {
		return Prompt{}, requestError{err}
	}
	options := chat.Options{
		MaxTokens: limit,
		Thinking:  r.Thinking,
		Effort:    c.Effort,
		Variables: c.Variables,
		Continue:  c.Continue,
	}
	if r.Schema != nil && r.Thinking == nil && c.Effort == "" {
		options.Thinking = new(bool) // unless thinking is asked for, the answer is JSON from its first token on
	}
	for _, tool := range c.Tools {
		options.Tools = append(options.Tools, chat.Tool(tool))
	}
	encoded, err := format.Prompt(chatMessages(c.Turns), options)
	if err != nil {
		return Prompt{}, m.encodingError(err)
	}
	p := Prompt{
		IDs:      encoded.IDs,
		Thinking: encoded.InThinking,
		Warning:  format.Warning(),
		isChat:   true,
		mayThink: encoded.MayThink,
		written:  encoded.Written,
		syntax:   format.Syntax(),
		ends:     slices.Concat(format.EndTokens(), m.info.EndTokens),
		stops:    format.StopStrings(),
	}
	p.ThinkingStart, p.ThinkingEnd = format.ThinkingMarks()
	return p, nil
}

func chatMessages(turns []Turn) []chat.Message {
	messages := make([]chat.Message, len(turns))
	for i, t := range turns {
		messages[i] = chat.Message{Role: chat.Role(t.Role), Content: t.Content, Thinking: t.Thinking, CallID: t.CallID}
		for _, call := range t.Calls {
			messages[i].Calls = append(messages[i].Calls, chat.Call(call))
		}
	}
	return messages
}

func (m *Model) encodingError(err error) error {
	if errors.Is(err, tokenizer.ErrTooLong) {
		return badRequest("the text is %w of %d tokens", ErrContextFull, m.weights.Context)
	}
	if bad := new(chat.FieldError); errors.As(err, &bad) {
		return inField(bad.Field, bad.Err)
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
