package llm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tritfmt/tritfmt/internal/text/answer"
	"github.com/tritfmt/tritfmt/internal/text/schema"
)

// Chat answers a conversation through the model's chat template, and calls emit, unless that is nil, for each
// piece of the answer as it comes. The Request gives the sampling and the limits, and has no prompt of its own.
// If ctx ends or emit returns an error, Chat returns what it has, with that error.
//
// Thinking and content run free. A call always names one of the tools, and fits its parameters. With a Schema,
// the content is an instance of it. Stop strings count only in other content. An answer that
// outgrows Options.CacheBytes ends with StopContext.
func (m *Model) Chat(ctx context.Context, c Conversation, r Request, emit func(Delta) error) (Reply, error) {
	g, err := m.prepareChat(c, r)
	if err != nil {
		return Reply{}, err
	}
	if emit == nil {
		emit = func(Delta) error { return nil }
	}
	turn := turnBuilder{emit: emit}
	g.accepted = func() error { return emit(Delta{PromptTokens: len(g.prompt.IDs)}) }
	g.token = func(t Token) error { return emit(Delta{Text: t.Text}) }
	g.part = turn.add
	reply, err := m.run(ctx, g)
	reply.Turn = Turn{Role: "assistant", Content: turn.content.String(), Thinking: turn.thinking.String(), Calls: turn.calls}
	return reply, err
}

// CountTokens returns the length of the prompt that [Model.Chat] would read, even if the context could not hold it.
func (m *Model) CountTokens(c Conversation, r Request) (int, error) {
	p, err := m.conversationPrompt(c, r, 0)
	return len(p.IDs), err
}

func (m *Model) prepareChat(c Conversation, r Request) (*generation, error) {
	start := time.Now()
	if r.Prompt != "" || len(r.Messages) > 0 || len(r.IDs) > 0 {
		return nil, badRequest("the Request of a chat has no Prompt, Messages or IDs")
	}
	if err := r.check(m.weights.Vocab); err != nil {
		return nil, err
	}
	prompt, err := m.conversationPrompt(c, r, m.weights.Context)
	if err != nil {
		return nil, err
	}
	if err := m.checkIDs(prompt.IDs); err != nil {
		return nil, err
	}
	g, err := m.prepare(r, prompt, start)
	if err != nil {
		return nil, err
	}
	if len(prompt.IDs) > m.info.CacheTokens {
		return nil, fmt.Errorf("a prompt of %d tokens is %w, which holds %d", len(prompt.IDs), ErrCacheFull, m.info.CacheTokens)
	}
	g.context = m.info.CacheTokens
	g.planAnswer()
	if c.Continue {
		g.plan.Decoder = m.text.tokenizer.NewDecoderAfter(prompt.IDs)
		g.plan.Continues = true
		g.plan.Written = prompt.written
	}
	return g, m.planCalls(g, c)
}

// planCalls lets the answer call the tools that the conversation's choice allows.
func (m *Model) planCalls(g *generation, c Conversation) error {
	named := slices.IndexFunc(c.Tools, func(t Tool) bool { return t.Name == c.ToolName })
	switch {
	case !slices.Contains([]ToolChoice{"", ToolsAuto, ToolsNone, ToolsRequired}, c.ToolChoice):
		return inField("ToolChoice", fmt.Errorf("%.40q is not auto, none or required", c.ToolChoice))
	case c.ToolName != "" && c.ToolChoice == ToolsNone:
		return inField("ToolName", errors.New("a tool is named, but the choice is none"))
	case c.ToolName != "" && named < 0:
		return inField("ToolName", fmt.Errorf("no tool is called %.80q", c.ToolName))
	case len(c.Tools) == 0 && c.ToolChoice == ToolsRequired:
		return inField("ToolChoice", errors.New("a call is required, but there are no tools"))
	case len(c.Tools) == 0:
		return nil
	case c.ToolChoice == ToolsNone:
		if id, ok := m.text.tokenizer.AddedToken(answer.CallOpen); ok && id < m.weights.Vocab {
			g.barred = []int{id}
		}
		return nil
	}

	first := max(named, 0)
	var tools []schema.Tool
	for _, t := range c.Tools[first:] {
		tools = append(tools, schema.Tool{Name: t.Name, Parameters: t.Parameters})
	}
	if named >= 0 {
		tools = tools[:1]
	}
	calls, err := schema.CompileCalls(g.prompt.syntax, tools)
	if bad := new(schema.ToolError); errors.As(err, &bad) {
		return inField(fmt.Sprintf("Tools[%d].Parameters", first+bad.Index), bad.Err)
	}
	if err != nil {
		return inField("Tools", err)
	}
	g.plan.Calls = calls
	g.plan.Syntax = g.prompt.syntax
	g.plan.Required = named >= 0 || c.ToolChoice == ToolsRequired
	g.plan.OneCall = named >= 0 || c.OneCall
	return nil
}

// A turnBuilder gathers an answer's parts, and passes each on as a Delta.
type turnBuilder struct {
	emit              func(Delta) error
	thinking, content strings.Builder
	calls             []Call // those that are whole
	open              Call
}

func (b *turnBuilder) add(p answer.Part) error {
	switch p.Kind {
	case answer.Thinking:
		b.thinking.WriteString(p.Text)
		return b.emit(Delta{Thinking: p.Text})
	case answer.Content:
		b.content.WriteString(p.Text)
		return b.emit(Delta{Content: p.Text})
	case answer.CallName:
		b.open = Call{ID: "call_" + rand.Text(), Name: p.Text} // clients pair results by id, across turns too
		return b.emit(Delta{CallID: b.open.ID, CallName: p.Text})
	case answer.Arguments:
		b.open.Arguments = append(b.open.Arguments, p.Text...)
		return b.emit(Delta{Arguments: p.Text})
	case answer.CallEnd:
		b.calls = append(b.calls, b.open)
	}
	return nil
}
