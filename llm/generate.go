package llm

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt/internal/text/answer"
	"github.com/tritfmt/tritfmt/internal/text/schema"
)

// Generate continues a prompt, and calls emit, unless that is nil, for each token as it comes.
// If ctx ends or emit returns an error, Generate returns what it has, with that error.
func (m *Model) Generate(ctx context.Context, r Request, emit func(Token) error) (Result, error) {
	start := time.Now()
	prompt, err := m.prompt(r)
	if err != nil {
		return Result{}, err
	}
	g, err := m.prepare(r, prompt, start)
	if err != nil {
		return Result{}, err
	}
	if len(r.Messages) > 0 && r.Schema != nil {
		g.planAnswer() // the value comes after any thinking
	}
	g.token = emit
	reply, err := m.run(ctx, g)
	return reply.Result, err
}

// A generation is a call of Generate or Chat that has been checked.
type generation struct {
	Request
	start   time.Time
	prompt  Prompt
	context int         // the most tokens in the prompt and its continuation
	plan    answer.Plan // without a tokenizer, only its Ends
	barred  []int       // tokens that are never chosen

	// Any of these may be nil.
	accepted func() error
	token    func(Token) error
	part     func(answer.Part) error
}

// prepare fills in what the request leaves to the model, and plans a continuation that is all content.
func (m *Model) prepare(r Request, prompt Prompt, start time.Time) (*generation, error) {
	if err := m.checkHead(); err != nil {
		return nil, err
	}
	g := &generation{Request: r, start: start, prompt: prompt, context: m.weights.Context}
	if !r.IgnoreEnd {
		g.plan.Ends = prompt.ends
	}
	t := m.text.tokenizer
	if t == nil {
		if len(r.Stop) > 0 || r.Schema != nil {
			return nil, errNoTokenizer
		}
		return g, nil
	}

	defaults := t.Generation()
	g.RepeatPenalty = cmp.Or(r.RepeatPenalty, defaults.RepetitionPenalty)
	g.plan.Stops = r.Stop
	if r.Stop == nil {
		g.plan.Stops = slices.DeleteFunc(defaults.StopStrings, func(s string) bool { return s == "" })
	}
	if !r.IgnoreEnd {
		g.plan.Stops = slices.Concat(g.plan.Stops, prompt.stops)
	}
	g.plan.Tokenizer = t
	g.plan.Decoder = t.NewDecoderAfter(prompt.IDs)
	if prompt.isChat { // an answer is a text of its own
		g.plan.Decoder = t.NewDecoder()
	}
	var err error
	g.plan.Value, err = compileSchema(r.Schema)
	return g, err
}

// compileSchema returns nil for no schema.
func compileSchema(text []byte) (*schema.Schema, error) {
	if text == nil {
		return nil, nil
	}
	compiled, err := schema.Compile(text)
	if err != nil {
		return nil, inField("Schema", err)
	}
	return compiled, nil
}

// planAnswer has the continuation's thinking told from the rest.
func (g *generation) planAnswer() {
	g.plan.ThinkOpen = g.prompt.ThinkingStart
	g.plan.ThinkClose = g.prompt.ThinkingEnd
	g.plan.InThinking = g.prompt.Thinking
	g.plan.MayThink = g.prompt.mayThink
}

// limit returns the most tokens that may follow the prompt, and the reason to give when there are that many.
func (g *generation) limit() (int, StopReason) {
	room := g.context - len(g.prompt.IDs)
	if g.MaxTokens == 0 || room < g.MaxTokens {
		return room, StopContext
	}
	return g.MaxTokens, StopMaxTokens
}

// run returns all of a Reply but its Turn.
func (m *Model) run(ctx context.Context, g *generation) (Reply, error) {
	chooser, err := m.newChooser(g)
	if err != nil {
		return Reply{}, err
	}
	reply := Reply{Result: Result{PromptIDs: g.prompt.IDs, IDs: []int{}}}
	if g.accepted != nil {
		if err := m.usable(ctx); err != nil {
			return reply, err
		}
		if err := g.accepted(); err != nil {
			return reply, err
		}
	}

	out := stream{generation: g, reply: &reply, waiting: choice{id: none}}
	var first time.Time
	job, err := follow(ctx, m, chooser.request(g.prompt.IDs, m.marks(g.prompt)), chooser.queue, func(c choice) (bool, error) {
		if first.IsZero() {
			first = c.at
			reply.Prefill = c.at.Sub(g.start)
			reply.Logits = c.logits
		}
		reply.Decode = c.at.Sub(first)
		if err := out.add(c); err != nil {
			return false, err
		}
		reply.Stop = c.stop
		reply.StopString = c.step.Stop
		return c.stop == "", nil
	})
	reply.Text = out.text.String()
	if job != nil {
		reply.Reused = job.Reused()
		reply.Drafted = min(job.Drafted(), len(reply.IDs))
	}
	if err == nil && reply.Stop == "" {
		err = badRequest("the vocabulary has no token that the schema allows after %.200q", reply.Text)
	}
	return reply, err
}

func (m *Model) checkHead() error {
	if !m.weights.HasHead() {
		return badRequest("the model has no head, so it can embed a text but not continue or score one")
	}
	return nil
}
