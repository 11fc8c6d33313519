// Package chat turns a conversation into token ids by running the tokenizer's own chat template, so the ids are
// those of transformers' apply_chat_template. Templates outside the known families are refused.
package chat

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tritfmt/tritfmt/internal/chat/jinja"
	"github.com/tritfmt/tritfmt/internal/tokenizer"
)

// A Role says who wrote a message.
type Role string

// The roles that every family has.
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

// A Format encodes conversations for one model. Goroutines may share it.
type Format struct {
	tokenizer   *tokenizer.Tokenizer
	template    *jinja.Template
	now         time.Time // fixed, so that a dated header does not void the KV cache at midnight
	family      family
	dropsSystem bool
	bos         []int // BOS, if the model has one and the template omits it
	ends        []int
}

// New returns the Format of a tokenizer's chat template.
func New(t *tokenizer.Tokenizer) (*Format, error) { return newAt(t, time.Now()) }

func newAt(t *tokenizer.Tokenizer, now time.Time) (*Format, error) {
	if t.ChatTemplate() == "" {
		return nil, errors.New("the tokenizer has no chat template, so the model may not be tuned for chat")
	}
	template, err := jinja.Parse(t.ChatTemplate())
	if err != nil {
		return nil, fmt.Errorf("chat template: %w", err)
	}
	f := &Format{tokenizer: t, template: template, now: now}

	const question, instruction = "{question}", "{instruction}"
	prompt, err := f.render([]Message{{User, question}}, Options{})
	if err != nil {
		return nil, err
	}
	var known bool
	if f.family, known = recognise(prompt.String(), question); !known {
		return nil, fmt.Errorf("the chat template is not BitNet, Llama 3, Falcon or ChatML: it writes %.200q", prompt)
	}
	// A template that raises an error for a system message gets to do so in Encode.
	if instructed, err := f.render([]Message{{System, instruction}, {User, question}}, Options{}); err == nil {
		f.dropsSystem = !strings.Contains(instructed.String(), instruction)
	}
	f.bos = f.missingBOS(prompt.String())
	if f.ends = f.findEnds(); len(f.ends) == 0 {
		return nil, fmt.Errorf("the tokenizer has no token that ends a %s turn", f.family.name)
	}
	return f, nil
}

func (f *Format) missingBOS(prompt string) []int {
	bos, ok := f.tokenizer.BOS()
	if !ok && f.family.needsBOS {
		bos, ok = f.tokenizer.AddedToken(f.tokenizer.NamedTokens()["bos_token"])
	}
	if !ok || strings.HasPrefix(strings.TrimSpace(prompt), f.tokenizer.Decode([]int{bos})) {
		return nil
	}
	return []int{bos}
}

func (f *Format) findEnds() []int {
	ends := f.tokenizer.EndTokens()
	for _, text := range f.family.ends {
		if id, ok := f.tokenizer.AddedToken(text); ok {
			ends = append(ends, id)
		}
	}
	slices.Sort(ends)
	return slices.Compact(ends)
}

// Name is the template's family, such as "ChatML".
func (f *Format) Name() string { return f.family.name }

// Warning is what a person should know about this template before chatting, or "".
func (f *Format) Warning() string { return f.family.warning }

// EndTokens returns every id that ends an answer, in ascending order.
func (f *Format) EndTokens() []int { return slices.Clone(f.ends) }

// Options are the settings of one prompt.
type Options struct {
	Now       time.Time // the date for a template that writes one; the zero value is today
	Thinking  *bool     // the template's enable_thinking; nil leaves it undefined
	MaxTokens int       // more ids than this are an error that matches tokenizer.ErrTooLong; 0 is no limit
}

// Encode is Prompt on the date when the Format was made.
func (f *Format) Encode(messages []Message) ([]int, error) {
	return f.Prompt(messages, Options{Now: f.now})
}

// Prompt returns the ids of the whole conversation, followed by the prompt for the assistant's answer.
// They start with one BOS if the model has one. Special tokens in a message stay text.
func (f *Format) Prompt(messages []Message, o Options) ([]int, error) {
	if len(messages) == 0 {
		return nil, errors.New("the conversation is empty")
	}
	for _, m := range messages {
		if m.Role != System && m.Role != User && m.Role != Assistant {
			return nil, fmt.Errorf("unknown role %q", m.Role)
		}
		if m.Role == System && f.dropsSystem {
			return nil, fmt.Errorf("this %s chat template has no place for a system message", f.family.name)
		}
	}
	text, err := f.render(messages, o)
	if err != nil {
		return nil, err
	}
	ids, err := f.tokenizer.EncodeBare(text.String(), func(token tokenizer.Added, start, end int) bool {
		return token.Special && text.AnyTyped(start, end)
	})
	if err != nil {
		return nil, err
	}
	if o.MaxTokens > 0 && len(f.bos)+len(ids) > o.MaxTokens {
		return nil, tokenizer.ErrTooLong
	}
	return slices.Concat(f.bos, ids), nil
}

func (f *Format) render(messages []Message, o Options) (jinja.Text, error) {
	list := make(jinja.List, len(messages))
	for i, m := range messages {
		list[i] = jinja.Dict{"role": jinja.Literal(string(m.Role)), "content": jinja.Typed(m.Content)}
	}
	variables := jinja.Dict{"messages": list, "add_generation_prompt": true, "tools": nil, "documents": nil}
	for key, text := range f.tokenizer.NamedTokens() {
		variables[key] = jinja.Literal(text)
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
