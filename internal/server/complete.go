package server

import (
	"strings"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/llm"
)

func readCompletion(f fields, defaults llm.Request) (generation, []input, error) {
	g := readGeneration(f, defaults)
	if string(f.members["logprobs"]) == "false" { // as it is written in a chat
		f.ignore("logprobs")
	}
	g.logprobs = takeWithin(f, "logprobs", &g.TopLogprobs, 0, maxTopLogprobs)
	f.only("best_of", "1")
	f.only("echo", "false")
	f.only("suffix", `""`)
	prompts := takeInputs(f, "prompt")
	f.finish()
	return g, prompts, f.firstError()
}

// encode gives every input its ids, so that a bad one is refused before any work is done.
func (s *Server) encode(inputs []input) error {
	for i, in := range inputs {
		prompt, err := s.model.Prompt(llm.Request{Prompt: in.text, IDs: in.ids})
		if err != nil {
			return err
		}
		inputs[i].ids = prompt.IDs
	}
	return nil
}

func (s *Server) complete(x *exchange, f fields) error {
	g, prompts, err := readCompletion(f, s.options.Defaults)
	if err != nil {
		return err
	}
	if err := s.encode(prompts); err != nil {
		return s.inField(x, "prompt", err)
	}
	c := s.newCompletion(x, g, "cmpl-", "text_completion")
	var choices []object
	for index, prompt := range prompts {
		choice, err := c.continuePrompt(index, prompt)
		if err != nil {
			return err
		}
		if !c.stream {
			choices = append(choices, choice)
		} else if err := c.event(c.envelope(choice)); err != nil {
			return err
		}
	}
	return c.finish(choices...)
}

// continuePrompt returns a choice, less whatever of it has been streamed.
func (c *completion) continuePrompt(index int, prompt input) (object, error) {
	var unsent []step
	offset := utf8.RuneCountInString(prompt.text)
	choice := func(reason any) object {
		var text strings.Builder
		offsets := []int{}
		for _, s := range unsent {
			text.WriteString(s.Text)
			offsets = append(offsets, offset)
			offset += utf8.RuneCountInString(s.Text)
		}
		logprobs := c.textLogprobs(unsent, offsets)
		unsent = unsent[:0]
		return object{"index": index, "text": text.String(), "logprobs": logprobs, "finish_reason": reason}
	}
	r := c.Request
	r.IDs = prompt.ids
	reason, err := c.run(r, func(s step) error {
		if unsent = append(unsent, s); !c.stream {
			return nil
		}
		return c.event(c.envelope(choice(nil)))
	})
	return choice(reason), err
}

// textLogprobs returns a choice's logprobs, or nil if they were not asked for.
func (c *completion) textLogprobs(steps []step, offsets []int) any {
	if !c.logprobs {
		return nil
	}
	tokens, logprobs, tops := []string{}, []float64{}, []object{}
	for _, s := range steps {
		top := object{}
		for _, candidate := range append(s.top, s.chosen) { // as at OpenAI, the chosen token is always there
			top[tokenText(candidate.Bytes)] = finite(candidate.Logprob)
		}
		tokens, logprobs, tops = append(tokens, tokenText(s.chosen.Bytes)), append(logprobs, finite(s.chosen.Logprob)), append(tops, top)
	}
	return object{"tokens": tokens, "token_logprobs": logprobs, "top_logprobs": tops, "text_offset": offsets}
}
