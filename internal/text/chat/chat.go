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

// ThinkingMarks returns the text that opens and closes the model's thinking, such as <think> and </think>,
// or "" if it has none.
func (f *Format) ThinkingMarks() (opening, closing string) { return f.thinkOpen, f.thinkClose }

// A Prompt is a conversation as the model reads it.
type Prompt struct {
	IDs        []int
	InThinking bool // it has opened a block, so the answer starts with thinking and no opening mark
	MayThink   bool // it leaves the model free to open one
}

// Prompt encodes the whole conversation, followed by the prompt for the assistant's answer. The ids start with one BOS
// if the model has one. Control tokens in a message stay text, except those around the assistant's thinking.
func (f *Format) Prompt(messages []Message, o Options) (Prompt, error) {
	variables, err := f.variables(o)
	if err != nil {
		return Prompt{}, err
	}
	tools, err := readTools(o.Tools)
	if err != nil {
		return Prompt{}, err
	}
	turns, err := f.readTurns(messages, o)
	if err != nil {
		return Prompt{}, err
	}
	text, err := f.write(turns, tools, variables, o)
	if err != nil {
		return Prompt{}, err
	}
	staysText := func(token tokenizer.Added, start, end int) bool {
		return f.controls[token.ID] && text.AnyTyped(start, end)
	}
	ids, err := f.tokenizer.AppendIDs(slices.Clone(f.bos), text.String(), staysText, cmp.Or(o.MaxTokens, math.MaxInt))
	if err != nil {
		return Prompt{}, err
	}

	p := Prompt{IDs: ids}
	switch {
	case f.thinkOpen == "":
	case o.Continue:
		p.InThinking = turns[len(turns)-1].stillThinking(f)
	default:
		p.InThinking = endsWith(text, f.thinkOpen)
		p.MayThink = !p.InThinking && !endsWith(text, f.thinkClose) && variables["enable_thinking"] != false
	}
	return p, nil
}

// endsWith reports whether the template ended with a mark, apart from white space.
func endsWith(text jinja.Text, mark string) bool {
	written := strings.TrimRightFunc(text.String(), unicode.IsSpace)
	return strings.HasSuffix(written, mark) && !text.AnyTyped(len(written)-len(mark), len(written))
}

// write fits a conversation to the template, and runs that.
func (f *Format) write(turns []turn, tools jinja.List, variables variables, o Options) (jinja.Text, error) {
	byTemplate := f.takesTools && (len(tools) > 0 || !f.needsTools)
	if !byTemplate {
		spelled, err := f.spellOut(turns, tools)
		if err != nil {
			return jinja.Text{}, err
		}
		turns = spelled
	} else if len(tools) > 0 {
		variables["tools"] = tools
	}
	if byTemplate && f.syntax == schema.BareJSON {
		turns = oneCallEach(turns)
	}
	if !f.takesLater {
		turns = withoutLaterSystem(turns)
	}
	if !o.Continue {
		return f.render(turns, variables, true, o.Now)
	}

	// The template closes every turn, so mark where the last one's text ends, and cut there.
	const mark = "zq9qz"
	last := &turns[len(turns)-1]
	open := &last.content
	if last.onlyThinking() {
		open = &last.thinking
	}
	*open = jinja.Concat(*open, jinja.Literal(mark))
	text, err := f.render(turns, variables, false, o.Now)
	if err != nil {
		return text, err
	}
	text, found := text.Before(mark)
	if !found {
		return text, inField("Continue", "the chat template leaves out what is to be continued")
	}
	return text, nil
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
