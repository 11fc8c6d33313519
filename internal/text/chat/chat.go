// Package chat turns a conversation into token ids by running the tokenizer's own chat template, so the ids are
// those of transformers' apply_chat_template. It learns a template's conventions from what it writes for samples.
package chat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tritfmt/tritfmt/internal/text/chat/jinja"
	"github.com/tritfmt/tritfmt/internal/text/schema"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// Options are the settings of one prompt.
type Options struct {
	Now       time.Time // the date for a template that writes one; the zero value is today
	MaxTokens int       // more ids than this are an error that matches tokenizer.ErrTooLong; 0 is no limit

	Tools     []Tool
	Thinking  *bool                      // the template's enable_thinking; nil leaves it to Effort, and then undefined
	Effort    string                     // "none", one of efforts, or ""
	Variables map[string]json.RawMessage // for the template; they override Thinking and Effort
	Continue  bool                       // leave the last message open, instead of starting an answer
}

// A Format encodes conversations for one model. Goroutines may share it.
type Format struct {
	tokenizer *tokenizer.Tokenizer
	template  *jinja.Template

	controls map[int]bool // the added tokens that a message may not hold
	bos      []int        // BOS, if the model has one and the template omits it
	ends     []int
	stops    []string
	warning  string

	thinkOpen, thinkClose string
	takesThinking         bool     // it prints reasoning_content
	efforts               []string // those that it takes

	dropsSystem bool // without a word
	takesSystem bool // as the first message
	takesLater  bool // a system message anywhere, which it leaves in place

	syntax     schema.CallSyntax
	takesTools bool              // it describes tools, and prints calls and results, in that syntax
	needsTools bool              // it prints calls and results only if there are tools
	plainTags  *strings.Replacer // disarms the markup that has no token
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

// Syntax returns how the model writes calls.
func (f *Format) Syntax() schema.CallSyntax { return f.syntax }

// TakesTools reports whether the template itself describes tools. If not, Prompt does.
func (f *Format) TakesTools() bool { return f.takesTools }

// ThinkingMarks returns the text that opens and closes the model's thinking, such as <think> and </think>,
// or "" if it has none.
func (f *Format) ThinkingMarks() (opening, closing string) { return f.thinkOpen, f.thinkClose }

// A Prompt is a conversation as the model reads it.
type Prompt struct {
	IDs        []int
	InThinking bool   // it has opened a block, so the answer starts with thinking and no opening mark
	MayThink   bool   // it leaves the model free to open one
	Written    string // with Continue, the last turn's content after any thinking
}

// Prompt encodes the whole conversation, followed by the prompt for the assistant's answer. The ids start with one BOS
// if the model has one. Control tokens in a message stay text, except those around the assistant's thinking.
func (f *Format) Prompt(messages []Message, o Options) (Prompt, error) {
	text, p, err := f.write(messages, o)
	if err != nil {
		return Prompt{}, err
	}
	staysText := func(token tokenizer.Added, start, end int) bool {
		return f.controls[token.ID] && text.AnyTyped(start, end)
	}
	p.IDs, err = f.tokenizer.AppendIDs(slices.Clone(f.bos), text.String(), staysText, cmp.Or(o.MaxTokens, math.MaxInt))
	return p, err
}

// write returns the prompt's text, and all of the Prompt but its ids.
func (f *Format) write(messages []Message, o Options) (text jinja.Text, p Prompt, err error) {
	given, err := f.variables(o)
	if err != nil {
		return text, p, err
	}
	var at progress
	if o.Continue {
		messages, at, err = f.reopen(messages)
		if err != nil {
			return text, p, err
		}
	}
	turns, err := f.fit(messages, o.Tools, given)
	if err != nil {
		return text, p, err
	}
	if o.Continue {
		text, err = f.renderOpen(turns, given, at, o.Now)
		return text, Prompt{InThinking: at.inThinking, Written: at.written}, err
	}
	text, err = f.render(turns, given, true, o.Now)
	if f.thinkOpen != "" {
		p.InThinking = endsWith(text, f.thinkOpen)
		p.MayThink = !p.InThinking && !endsWith(text, f.thinkClose) && given["enable_thinking"] != false
	}
	return text, p, err
}

// endsWith reports whether the template ended with a mark, apart from white space.
func endsWith(text jinja.Text, mark string) bool {
	written := strings.TrimRightFunc(text.String(), unicode.IsSpace)
	return strings.HasSuffix(written, mark) && !text.AnyTyped(len(written)-len(mark), len(written))
}

// fit checks a conversation, and returns it as turns that the template can print.
// If the template takes the tools itself, they are added to its variables.
func (f *Format) fit(messages []Message, tools []Tool, given variables) ([]turn, error) {
	described, err := readTools(tools)
	if err != nil {
		return nil, err
	}
	turns, err := f.readTurns(messages, len(tools) > 0)
	if err != nil {
		return nil, err
	}
	byTemplate := f.takesTools && (len(tools) > 0 || !f.needsTools)
	if byTemplate && len(tools) > 0 {
		given["tools"] = described
	}
	if byTemplate && f.syntax == schema.BareJSON {
		turns = oneCallEach(turns)
	}
	if !byTemplate {
		turns, err = f.spellOut(turns, described)
	}
	if !f.takesLater {
		turns = withoutLaterSystem(turns)
	}
	return turns, err
}

// render runs the template. answerNext is its add_generation_prompt.
func (f *Format) render(turns []turn, given variables, answerNext bool, now time.Time) (jinja.Text, error) {
	all := variables{"tools": nil, "documents": nil}
	for key, text := range f.tokenizer.NamedTokens() {
		if _, taken := all[key]; !taken {
			all[key] = jinja.Literal(text)
		}
	}
	maps.Copy(all, given)
	messages := make(jinja.List, len(turns))
	for i, t := range turns {
		messages[i] = t.value(f.syntax)
	}
	all["messages"] = messages
	all["add_generation_prompt"] = answerNext
	if now.IsZero() {
		now = time.Now()
	}
	text, err := f.template.Render(all, now)
	if err != nil {
		return text, fmt.Errorf("chat template: %w", err)
	}
	return text, nil
}

// A FieldError is a fault in one part of a conversation, which it names as package llm does.
type FieldError struct {
	Field string
	Err   error
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Err.Error() }

func inField(field, format string, args ...any) *FieldError {
	return &FieldError{field, fmt.Errorf(format, args...)}
}
