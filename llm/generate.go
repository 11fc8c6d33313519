package llm

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt/internal/runtime/scheduler"
)

// Generate continues a prompt, and calls emit, unless that is nil, for each token as it comes.
// If ctx ends or emit returns an error, Generate returns what it has, with that error.
func (m *Model) Generate(ctx context.Context, r Request, emit func(Token) error) (Result, error) {
	start := time.Now()
	if err := m.addDefaults(&r); err != nil {
		return Result{}, err
	}
	if err := m.checkHead(); err != nil {
		return Result{}, err
	}
	prompt, err := m.Prompt(r)
	if err != nil {
		return Result{}, err
	}
	if !r.IgnoreEnd && r.Schema == nil {
		r.Stop = slices.Concat(r.Stop, prompt.stops)
	}
	limit, atLimit := m.limit(r.MaxTokens, len(prompt.IDs))
	chooser, err := m.newChooser(&r, prompt, limit, atLimit)
	if err != nil {
		return Result{}, err
	}

	result := Result{PromptIDs: prompt.IDs, IDs: []int{}}
	out := m.newStream(&r, prompt.IDs, emit)
	var first time.Time
	job, err := follow(ctx, m, chooser.request(prompt.IDs, m.marks(prompt)), chooser.queue, func(c choice) (bool, error) {
		if first.IsZero() {
			first = c.at
			result.Prefill = c.at.Sub(start)
			result.Logits = c.logits
		}
		result.Decode = c.at.Sub(first)
		stop, err := out.add(c)
		if err == nil {
			result.Stop = stop
		}
		return stop == "", err
	})
	result.IDs = append(result.IDs, out.ids...)
	result.Text = out.text.String()
	if job != nil {
		result.Reused = job.Reused()
		result.Drafted = min(job.Drafted(), len(result.IDs))
	}
	if err == nil && result.Stop == "" {
		err = badRequest("the vocabulary has no token that the schema allows after %.200q", result.Text)
	}
	return result, err
}

// addDefaults fills in what the request leaves to the model's generation_config.json.
func (m *Model) addDefaults(r *Request) error {
	if m.text.tokenizer == nil {
		if len(r.Stop) > 0 || r.Schema != nil {
			return errNoTokenizer
		}
		return nil
	}
	defaults := m.text.tokenizer.Generation()
	r.RepeatPenalty = cmp.Or(r.RepeatPenalty, defaults.RepetitionPenalty)
	if r.Stop == nil && r.Schema == nil {
		r.Stop = slices.DeleteFunc(defaults.StopStrings, func(s string) bool { return s == "" })
	}
	return nil
}

// limit returns the most tokens that may follow a prompt, and the reason to give when there are that many.
func (m *Model) limit(maxTokens, promptTokens int) (int, StopReason) {
	room := m.weights.Context - promptTokens
	if maxTokens == 0 || room < maxTokens {
		return room, StopContext
	}
	return maxTokens, StopMaxTokens
}

func (m *Model) checkHead() error {
	if !m.weights.HasHead() {
		return badRequest("the model has no head, so it can embed a text but not continue or score one")
	}
	return nil
}

// request describes the chooser's job.
func (c *chooser) request(prompt, marks []int) scheduler.Request {
	return scheduler.Request{
		Tokens:    prompt,
		From:      len(prompt) - 1,
		Outputs:   max(1, c.left),
		Client:    c,
		Marks:     marks,
		Sampler:   c.sampler,
		AllLogits: func() bool { return c.keepLogits || c.topLogprobs >= 0 || c.matcher != nil },
	}
}
