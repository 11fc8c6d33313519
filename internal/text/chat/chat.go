// Package chat turns a conversation into token ids by running the tokenizer's own chat template, so the ids are
// those of transformers' apply_chat_template. It learns a template's conventions from what it writes for samples.
package chat

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tritfmt/tritfmt/internal/text/chat/jinja"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// A Role says who wrote a message.
type Role string

// The roles that a message may have.
const (
	System    Role = "system"
	User      Role = "user"
	Assistant Role = "assistant"
)

// A Message is one turn. An assistant's Content leaves out the end token.
type Message struct {
	Role    Role
	Content string
}

// Options are the settings of one prompt.
type Options struct {
	Now       time.Time // the date for a template that writes one; the zero value is today
	Thinking  *bool     // the template's enable_thinking; nil leaves it undefined
	MaxTokens int       // more ids than this are an error that matches tokenizer.ErrTooLong; 0 is no limit
}

// A Format encodes conversations for one model. Goroutines may share it.
type Format struct {
	tokenizer *tokenizer.Tokenizer
	template  *jinja.Template

	controls              map[int]bool // the added tokens that a message may not hold
	bos                   []int        // BOS, if the model has one and the template omits it
	ends                  []int
	stops                 []string
	thinkOpen, thinkClose string
	dropsSystem           bool
	warning               string
}

// New returns the Format of a tokenizer's chat template.
func New(t *tokenizer.Tokenizer) (*Format, error) {
	if t.ChatTemplate() == "" {
		return nil, errors.New("the tokenizer has no chat template, so the model may not be tuned for chat")
	}
	template, err := jinja.Parse(t.ChatTemplate())
	if err != nil {
		return nil, fmt.Errorf("chat template: %w", err)
	}
	f := &Format{tokenizer: t, template: template}
	if err := f.learn(); err != nil {
		return nil, err
	}
	return f, nil
}

// Warning is what a person should know about this template before chatting, or "".
func (f *Format) Warning() string { return f.warning }

// EndTokens returns every id that ends an answer, in ascending order.
func (f *Format) EndTokens() []int { return slices.Clone(f.ends) }

// StopStrings returns the text that ends an answer, such as "\n\nUser:", for a template that has no token for that.
func (f *Format) StopStrings() []string { return slices.Clone(f.stops) }

// Thinking returns the text that opens and closes the model's thinking, such as <think> and </think>, or "" if it has
// none. inside says that the prompt has opened a block, so that the answer starts with thinking and no opening text.
func (f *Format) Thinking(prompt []int) (opening, closing string, inside bool) {
	const enough = 64 // tokens, for the opening text and the white space after it
	tail := strings.TrimSpace(f.tokenizer.Decode(prompt[max(0, len(prompt)-enough):]))
	return f.thinkOpen, f.thinkClose, f.thinkOpen != "" && strings.HasSuffix(tail, f.thinkOpen)
}

// Prompt returns the ids of the whole conversation, followed by the prompt for the assistant's answer. They start with
// one BOS if the model has one. Control tokens in a message stay text, except those around the assistant's thinking.
func (f *Format) Prompt(messages []Message, o Options) ([]int, error) {
	if len(messages) == 0 {
		return nil, errors.New("the conversation is empty")
	}
	for _, m := range messages {
		if m.Role != System && m.Role != User && m.Role != Assistant {
			return nil, fmt.Errorf("unknown role %q", m.Role)
		}
		if m.Role == System && f.dropsSystem {
			return nil, errors.New("this chat template has no place for a system message")
		}
	}
	text, err := f.render(f.list(messages...), true, o)
	if err != nil {
		return nil, err
	}
	if o.MaxTokens == 0 {
		o.MaxTokens = math.MaxInt
	}
	return f.tokenizer.AppendIDs(slices.Clone(f.bos), text.String(), func(token tokenizer.Added, start, end int) bool {
		return f.controls[token.ID] && text.AnyTyped(start, end)
	}, o.MaxTokens)
}

func (f *Format) message(m Message) *jinja.Dict {
	var trusted []string
	if m.Role == Assistant {
		trusted = []string{f.thinkOpen, f.thinkClose}
	}
	return new(jinja.Dict).With("role", jinja.Literal(string(m.Role))).With("content", jinja.Typed(m.Content, trusted...))
}

func (f *Format) list(messages ...Message) (list jinja.List) {
	for _, m := range messages {
		list = append(list, f.message(m))
	}
	return list
}

// render runs the template. answerNext is its add_generation_prompt.
func (f *Format) render(messages jinja.List, answerNext bool, o Options) (jinja.Text, error) {
	variables := map[string]jinja.Value{"messages": messages, "add_generation_prompt": answerNext, "tools": nil, "documents": nil}
	for key, text := range f.tokenizer.NamedTokens() {
		if _, taken := variables[key]; !taken {
			variables[key] = jinja.Literal(text)
		}
	}
	if o.Thinking != nil {
		variables["enable_thinking"] = *o.Thinking
	}
	if o.Now.IsZero() {
		o.Now = time.Now()
	}
	text, err := f.template.Render(variables, o.Now)
	if err != nil {
		return text, fmt.Errorf("chat template: %w", err)
	}
	return text, nil
}
