package server

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tritfmt/tritfmt/llm"
)

// This file is OpenAI's /v1/completions.

func (s *Server) complete(x *exchange, f fields) error {
	asked, prompts := s.readCompletion(f)
	if err := f.finish(); err != nil {
		return err
	}
	if err := s.encode(prompts); err != nil {
		return inField("prompt", err)
	}
	if err := s.checkRequest(asked.Request, prompts[0].ids); err != nil {
		return asked.locateSchema(err)
	}
	c := s.newCompletion(x, asked, "cmpl-", "text_completion")
	for i, prompt := range prompts {
		if err := s.continuePrompt(c, i, prompt); err != nil {
			return err
		}
	}
	return c.finish()
}

// checkRequest finds what Generate would refuse, before a stream starts. A call that is already cancelled does only that.
func (s *Server) checkRequest(r llm.Request, prompt []int) error {
	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	r.IDs = prompt
	if _, err := s.model.Generate(cancelled, r, nil); !errors.Is(err, context.Canceled) {
		return err
	}
	return s.model.Err()
}

func (s *Server) readCompletion(f fields) (settings, []input) {
	asked := s.takeSettings(f)
	asked.takeCompletionFields(f)
	f.take("echo", &asked.echo)
	if asked.echo && string(f.members["max_tokens"]) == "0" {
		f.ignore("max_tokens")
		asked.echoOnly = true
		asked.MaxTokens = 1 // the fewest that package llm takes
	}
	takeLimit(f, "max_tokens", &asked.MaxTokens)
	if string(f.members["logprobs"]) == "false" { // as it is written in a chat
		f.ignore("logprobs")
	}
	asked.logprobs = f.has("logprobs")
	asked.AllLogprobs = asked.echo && asked.logprobs
	takeWithin(f, "logprobs", &asked.TopLogprobs, 0, maxTopLogprobs)
	asked.boundLogprobs(f, s.model.Info().Context)
	f.only("best_of", "1")
	f.only("suffix", `""`)
	return asked, takeInputs(f, "prompt")
}

// continuePrompt delivers the choices for one of a request's prompts.
func (s *Server) continuePrompt(c *completion, promptIndex int, prompt input) error {
	answer := &textAnswer{completion: c, firstIndex: promptIndex * c.choices, sofar: make([]textChoice, c.choices)}
	for i := range answer.sofar {
		answer.sofar[i].offset = characters(prompt.text)
	}
	g := generation{c.settings, s.generateText}
	g.IDs = prompt.ids
	if c.echo {
		answer.echo = &echo{
			text:   cmp.Or(prompt.text, s.model.Decode(prompt.ids)),
			first:  llm.Candidate{ID: prompt.ids[0], Bytes: s.model.TokenBytes(prompt.ids[0])},
			tokens: len(prompt.ids),
		}
	}
	generatedBefore := c.usage.generated
	if err := s.generate(c.exchange, g, answer); err != nil {
		return err
	}
	if c.echoOnly {
		c.usage.generated = generatedBefore
	}
	if c.stream {
		return nil
	}
	for i := range answer.sofar {
		if err := answer.flush(i); err != nil {
			return err
		}
	}
	return nil
}

// generateText is llm.Model.Generate in the shape of Chat, for a request that has been checked.
func (s *Server) generateText(ctx context.Context, r llm.Request, emit func(llm.Delta) error) (llm.Reply, error) {
	if err := emit(llm.Delta{PromptTokens: len(r.IDs)}); err != nil {
		return llm.Reply{}, err
	}
	// As in a chat, an answer that fills the cache has reached a limit, and has not failed.
	info := s.model.Info()
	room := max(1, info.CacheTokens-len(r.IDs))
	if info.CacheTokens < info.Context && (r.MaxTokens == 0 || r.MaxTokens > room) {
		r.MaxTokens = room
	}
	result, err := s.model.Generate(ctx, r, func(t llm.Token) error { return emit(llm.Delta{Text: t.Text}) })
	return llm.Reply{Result: result}, err
}

// A textAnswer is the listener for one prompt of a completion.
type textAnswer struct {
	*completion
	firstIndex int   // of its choices, among those of all the prompts
	echo       *echo // nil unless the prompt is to be repeated
	sofar      []textChoice
}

// A textChoice is the part of a choice that has not been delivered.
type textChoice struct {
	steps  []step
	offset int // the characters before them, from the start of the prompt
	echoed bool
	reason any // nil until it ends
}

func (a *textAnswer) begin(int) error {
	if !a.stream || a.streaming() {
		return nil
	}
	a.open()
	return a.keepAlive() // which takes the headers with it
}

func (a *textAnswer) add(u update) error {
	choice := &a.sofar[u.choice]
	steps := u.steps
	if a.echo != nil && !choice.echoed {
		choice.steps, steps = a.echo.split(steps)
		choice.offset = 0
		choice.echoed = true
	}
	switch {
	case a.echoOnly && u.reply != nil:
		choice.reason = "length"
	case a.echoOnly:
	case u.reply != nil:
		choice.steps = append(choice.steps, steps...) // an end token's, if anything
		choice.reason = finishReason(u.reply)
	case a.logprobs:
		steps[0].text = u.delta.Text
		choice.steps = append(choice.steps, steps...)
	default:
		choice.steps = append(choice.steps, step{text: u.delta.Text})
	}
	if a.stream {
		return a.flush(u.choice)
	}
	return nil
}

// flush delivers what a choice has so far.
func (a *textAnswer) flush(i int) error {
	choice := &a.sofar[i]
	text := textOf(choice.steps)
	part := object{"index": a.firstIndex + i, "text": text, "logprobs": nil, "finish_reason": choice.reason}
	if a.logprobs {
		part["logprobs"] = textLogprobs(choice.steps, choice.offset)
	}
	choice.offset += characters(text)
	choice.steps = nil
	return a.deliver(part)
}

// An echo is a prompt that each choice starts with.
type echo struct {
	text   string
	first  llm.Candidate // which nothing predicts, so package llm does not report it
	tokens int
}

// split makes the prompt's steps from a choice's first ones, and returns the others too.
func (e *echo) split(steps []step) (prompt, others []step) {
	if len(steps) < e.tokens-1 { // no logprobs were asked for
		return []step{{text: e.text}}, steps
	}
	prompt = slices.Concat([]step{{chosen: e.first, unscored: true}}, steps[:e.tokens-1])
	shareText(prompt, e.text)
	return prompt, steps[e.tokens-1:]
}
