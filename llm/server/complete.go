package server

import (
	"strings"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/llm"
)

func readCompletion(f fields, defaults llm.Request) (settings, []input, error) {
	s := takeCompletionSettings(f, defaults)
	if string(f.members["logprobs"]) == "false" { // as it is written in a chat
		f.ignore("logprobs")
	}
	s.logprobs = f.has("logprobs")
	takeWithin(f, "logprobs", &s.TopLogprobs, 0, maxTopLogprobs)
	f.only("best_of", "1")
	f.only("echo", "false")
	f.only("suffix", `""`)
	prompts := takeInputs(f, "prompt")
	return s, prompts, f.finish()
}

func (s *Server) complete(x *exchange, f fields) error {
	asked, prompts, err := readCompletion(f, s.options.Defaults)
	if err != nil {
		return err
	}
	if err := s.encode(prompts); err != nil {
		return inField("prompt", err)
	}
	c := s.newCompletion(x, asked, "cmpl-", "text_completion")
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
	takeUnsent := func(reason any) object {
		var text strings.Builder
		for _, s := range unsent {
			text.WriteString(s.text)
		}
		choice := object{"index": index, "text": text.String(), "logprobs": nil, "finish_reason": reason}
		if c.logprobs {
			choice["logprobs"] = textLogprobs(unsent, offset)
		}
		offset += utf8.RuneCountInString(text.String())
		unsent = unsent[:0]
		return choice
	}
	r := c.Request
	r.IDs = prompt.ids
	reason, err := c.run(r, func(s step) error {
		unsent = append(unsent, s)
		if !c.stream {
			return nil
		}
		return c.event(c.envelope(takeUnsent(nil)))
	})
	return takeUnsent(reason), err
}
