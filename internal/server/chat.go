package server

import (
	"math"
	"strings"

	"github.com/tritfmt/tritfmt/llm"
)

func readChat(f fields, defaults llm.Request) (generation, error) {
	defaults.MaxTokens = 0
	g := readGeneration(f, defaults)
	takeWithin(f, "max_completion_tokens", &g.MaxTokens, 1, math.MaxInt32)
	f.take("logprobs", &g.logprobs)
	if takeWithin(f, "top_logprobs", &g.TopLogprobs, 0, maxTopLogprobs); g.TopLogprobs > 0 && !g.logprobs {
		f.fail("top_logprobs", "this needs logprobs to be true")
	}
	f.only("tools", "[]")
	f.only("functions", "[]")
	f.only("tool_choice", `"none"`, `"auto"`)
	f.only("function_call", `"none"`, `"auto"`)
	f.only("modalities", `["text"]`)
	f.ignore("parallel_tool_calls", "prediction") // a prediction only hints at the answer, for speed
	g.Thinking, g.Messages = takeThinking(f), takeMessages(f)
	f.finish()
	return g, f.firstError()
}

func (s *Server) chat(x *exchange, f fields) error {
	g, err := readChat(f, s.options.Defaults)
	if err != nil {
		return err
	}
	prompt, err := s.model.Prompt(g.Request)
	if err != nil {
		return s.inField(x, "messages", err)
	}
	thoughts := newThoughts(prompt)
	if g.stream {
		return s.newCompletion(x, g, "chatcmpl-", "chat.completion.chunk").streamChat(thoughts)
	}
	return s.newCompletion(x, g, "chatcmpl-", "chat.completion").wholeChat(thoughts)
}

func (c *completion) wholeChat(thoughts *thoughts) error {
	var text strings.Builder
	var steps []step
	reason, err := c.run(c.Request, func(s step) error {
		if text.WriteString(s.Text); c.logprobs {
			steps = append(steps, s)
		}
		return nil
	})
	if err != nil {
		return err
	}
	thinking, content := thoughts.split(text.String(), true)
	message := object{"role": "assistant", "content": content, "refusal": nil}
	if thinking != "" {
		message["reasoning_content"] = thinking
	}
	return c.finish(object{"index": 0, "message": message, "finish_reason": reason, "logprobs": c.chatLogprobs(steps...)})
}

func (c *completion) streamChat(thoughts *thoughts) error {
	chunk := func(delta object, logprobs, reason any) error {
		return c.event(c.envelope(object{"index": 0, "delta": delta, "logprobs": logprobs, "finish_reason": reason}))
	}
	// The role waits for the first token, so that a request which fails before then gets a status that says so.
	send := func(text string, last bool, steps ...step) error {
		if !c.streaming {
			if err := chunk(object{"role": "assistant", "content": ""}, nil, nil); err != nil {
				return err
			}
		}
		delta := object{}
		thinking, content := thoughts.split(text, last)
		if thinking != "" {
			delta["reasoning_content"] = thinking
		}
		if content != "" {
			delta["content"] = content
		}
		if len(delta) == 0 && (last || !c.logprobs) {
			return nil
		}
		return chunk(delta, c.chatLogprobs(steps...), nil)
	}
	reason, err := c.run(c.Request, func(s step) error { return send(s.Text, false, s) })
	if err == nil {
		err = send("", true)
	}
	if err == nil {
		err = chunk(object{}, nil, reason)
	}
	if err != nil {
		return err
	}
	return c.finish()
}

// chatLogprobs returns a choice's logprobs, or nil if they were not asked for.
func (c *completion) chatLogprobs(steps ...step) any {
	if !c.logprobs {
		return nil
	}
	describe := func(candidate llm.Candidate) object {
		numbers := make([]int, len(candidate.Bytes)) // bytes would be written in base64
		for i, b := range candidate.Bytes {
			numbers[i] = int(b)
		}
		return object{"token": tokenText(candidate.Bytes), "logprob": finite(candidate.Logprob), "bytes": numbers}
	}
	content := []object{}
	for _, s := range steps {
		entry, top := describe(s.chosen), []object{}
		for _, candidate := range s.top {
			top = append(top, describe(candidate))
		}
		entry["top_logprobs"] = top
		content = append(content, entry)
	}
	return object{"content": content, "refusal": nil}
}
