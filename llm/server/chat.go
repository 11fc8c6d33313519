package server

import (
	"math"
	"strings"

	"github.com/tritfmt/tritfmt/llm"
)

func readChat(f fields, defaults llm.Request) (settings, error) {
	defaults.MaxTokens = 0
	g := takeCompletionSettings(f, defaults)
	takeWithin(f, "max_completion_tokens", &g.MaxTokens, 1, math.MaxInt32)
	f.take("logprobs", &g.logprobs)
	takeWithin(f, "top_logprobs", &g.TopLogprobs, 0, maxTopLogprobs)
	if g.TopLogprobs > 0 && !g.logprobs {
		f.fail("top_logprobs", "this needs logprobs to be true")
	}
	f.only("tools", "[]")
	f.only("functions", "[]")
	f.only("tool_choice", `"none"`, `"auto"`)
	f.only("function_call", `"none"`, `"auto"`)
	f.only("modalities", `["text"]`)
	f.ignore("parallel_tool_calls", "prediction") // a prediction only hints at the answer, for speed
	g.Thinking = takeThinking(f)
	g.Messages = takeMessages(f)
	return g, f.finish()
}

func (s *Server) chat(x *exchange, f fields) error {
	g, err := readChat(f, s.options.Defaults)
	if err != nil {
		return err
	}
	prompt, err := s.model.Prompt(g.Request)
	if err != nil {
		return inField("messages", err)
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
		text.WriteString(s.text)
		if c.logprobs {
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
	reason, err := c.run(c.Request, func(s step) error { return send(s.text, false, s) })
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
	return chatLogprobs(steps)
}

func takeMessages(f fields) (messages []llm.Message) {
	for message := range f.takeObjects("messages") {
		messages = append(messages, readMessage(message))
	}
	if len(messages) == 0 {
		f.fail("messages", "at least one is required")
	}
	return messages
}

func readMessage(f fields) llm.Message {
	role := f.takeString("role")
	switch role {
	case "system", "user", "assistant":
	case "developer":
		role = "system"
	default:
		f.fail("role", "%.80q is not implemented; system, developer, user and assistant are", role)
	}
	// A client may send back an answer as it came. Chat templates leave out earlier thinking, and names.
	f.ignore("name", "reasoning_content", "reasoning", "refusal", "annotations", "parsed")
	f.only("tool_calls", "[]")
	if role != "assistant" {
		f.require("content")
	}
	content := takeText(f, "content")
	f.refuseRest()
	return llm.Message{Role: role, Content: content}
}

// takeText reads a string, or a list of text parts.
func takeText(f fields, name string) string {
	if !f.isList(name) {
		return f.takeString(name)
	}
	var joined strings.Builder
	for part := range f.takeObjects(name) {
		if kind := part.takeString("type"); kind != "text" {
			part.fail("type", "%.80q is not implemented; text is", kind)
		}
		part.require("text")
		joined.WriteString(part.takeString("text"))
		part.ignore("cache_control")
		part.refuseRest()
	}
	return joined.String()
}

// takeThinking reads the switch for thinking, under either of its names. nil leaves it to the template.
func takeThinking(f fields) (thinking *bool) {
	if f.has("reasoning_effort") {
		f.only("reasoning_effort", `"none"`)
		thinking = new(bool)
	}
	variables := f.takeObject("chat_template_kwargs")
	variables.take("enable_thinking", &thinking)
	variables.refuseRest()
	return thinking
}
