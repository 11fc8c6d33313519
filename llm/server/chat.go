package server

import (
	"strings"

	"github.com/tritfmt/tritfmt/llm"
)

// This file is OpenAI's /v1/chat/completions.

func (s *Server) chat(x *exchange, f fields) error {
	c := s.readChat(f)
	if err := f.finish(); err != nil {
		return err
	}
	kind := "chat.completion"
	if c.stream {
		kind = "chat.completion.chunk"
	}
	answer := &chatAnswer{
		completion: s.newCompletion(x, c.settings, "chatcmpl-", kind),
		sofar:      make([]chatChoice, c.choices),
	}
	if err := s.converse(x, c, answer); err != nil {
		return err
	}
	if !c.stream {
		for index, choice := range answer.sofar {
			if err := answer.deliver(answer.wholeChoice(index, choice)); err != nil {
				return err
			}
		}
	}
	return answer.finish()
}

func (s *Server) readChat(f fields) *chatRequest {
	c := s.newChatRequest(f, "messages")
	c.takeCompletionFields(f)
	takeLimit(f, "max_tokens", &c.MaxTokens)
	takeLimit(f, "max_completion_tokens", &c.MaxTokens)
	f.take("logprobs", &c.logprobs)
	takeWithin(f, "top_logprobs", &c.TopLogprobs, 0, maxTopLogprobs)
	if c.TopLogprobs > 0 && !c.logprobs {
		f.fail("top_logprobs", "this needs logprobs to be true")
	}
	c.boundLogprobs(f, s.model.Info().Context)
	f.only("functions", "[]")
	f.only("function_call", `"none"`, `"auto"`)
	f.only("modalities", `["text"]`)
	f.ignore("prediction", "verbosity") // hints at the answer and at its length
	c.takeEffort(f, "reasoning_effort")

	c.origins["Continue"] = "continue_final_message"
	f.take("continue_final_message", &c.Continue)
	if c.Continue { // vLLM's clients send the two together
		f.only("add_generation_prompt", "false")
	} else {
		f.only("add_generation_prompt", "true")
	}

	c.takeToolChoice(f)
	for tool := range f.takeObjects("tools") {
		c.readChatTool(tool)
	}
	for message := range f.takeObjects("messages") {
		c.readChatMessage(message)
	}
	if len(c.Turns) == 0 {
		f.fail("messages", "at least one is required")
	}
	return c
}

// readChatTool passes over strict, since every call is held to its schema.
func (c *chatRequest) readChatTool(tool fields) {
	tool.takeOneOf("type", "function")
	tool.require("function")
	c.addTool(tool.takeObject("function"), "parameters")
}

func (c *chatRequest) readChatMessage(f fields) {
	defer f.refuseRest()
	ignoreCacheHints(f)
	f.ignore("name", "refusal", "annotations", "parsed", "provider_specific_fields") // a client may send back an answer as it came
	role := f.takeOneOf("role", "system", "developer", "user", "assistant", "tool")
	if role != "assistant" {
		f.require("content")
		f.only("tool_calls", "[]")
		f.ignore("reasoning_content", "reasoning")
	}
	content := strings.Join(takeParts(f, "content", "text"), "")
	if role == "tool" {
		c.addResult(f, "tool_call_id", content)
		return
	}
	turn := llm.Turn{Role: role, Content: content}
	for _, name := range []string{"reasoning", "reasoning_content"} {
		if f.isString(name) {
			turn.Thinking = f.takeString(name)
		}
		f.ignore(name)
	}
	c.addTurn(f, turn)
	for call := range f.takeObjects("tool_calls") {
		call.only("type", `"function"`)
		call.require("function")
		c.addCall(call.takeObject("function"), call.takeString("id"), "arguments")
	}
}

// A chatAnswer is the listener for a chat completion.
type chatAnswer struct {
	*completion
	sofar []chatChoice
}

type chatChoice struct {
	steps []step // that have not been sent
	calls int    // that have begun
	reply *llm.Reply
}

func (a *chatAnswer) begin(int) error {
	if !a.stream {
		return nil
	}
	a.open()
	for index := range a.sofar {
		if err := a.sendChunk(index, object{"role": "assistant", "content": ""}, nil, nil); err != nil {
			return err
		}
	}
	return nil
}

func (a *chatAnswer) add(u update) error {
	choice := &a.sofar[u.choice]
	choice.reply = u.reply
	if !a.stream {
		choice.steps = append(choice.steps, u.steps...)
		return nil
	}

	// A token's logprobs come before its text, and wait to share a chunk with it. A mark has none to wait for.
	tokenIsOver := len(u.steps) > 0 || u.reply != nil
	if tokenIsOver && len(choice.steps) > 0 {
		if err := a.sendDelta(u.choice, object{}); err != nil {
			return err
		}
	}
	choice.steps = append(choice.steps, u.steps...)
	if u.reply != nil {
		return a.sendChunk(u.choice, object{}, nil, finishReason(u.reply))
	}
	if delta := choice.describe(u.delta); len(delta) > 0 {
		return a.sendDelta(u.choice, delta)
	}
	return nil
}

// sendDelta sends a delta with the logprobs that are waiting.
func (a *chatAnswer) sendDelta(index int, delta object) error {
	logprobs := a.logprobsOf(a.sofar[index].steps)
	a.sofar[index].steps = nil
	return a.sendChunk(index, delta, logprobs, nil)
}

// describe returns a chunk's delta. Only a call's first names it, since clients join whatever is repeated.
func (c *chatChoice) describe(d llm.Delta) object {
	switch {
	case d.Thinking != "":
		return object{"reasoning_content": d.Thinking}
	case d.Content != "":
		return object{"content": d.Content}
	case d.CallID != "":
		call := chatCall(llm.Call{ID: d.CallID, Name: d.CallName})
		call["index"] = c.calls
		c.calls++
		return object{"tool_calls": []object{call}}
	case d.Arguments != "":
		return object{"tool_calls": []object{{"index": c.calls - 1, "function": object{"arguments": d.Arguments}}}}
	}
	return object{}
}

func (a *chatAnswer) sendChunk(index int, delta object, logprobs, reason any) error {
	return a.deliver(object{"index": index, "delta": delta, "logprobs": logprobs, "finish_reason": reason})
}

func (a *chatAnswer) wholeChoice(index int, c chatChoice) object {
	turn := c.reply.Turn
	message := object{"role": "assistant", "content": turn.Content, "refusal": nil}
	if turn.Thinking != "" {
		message["reasoning_content"] = turn.Thinking
	}
	var calls []object
	for _, call := range turn.Calls {
		calls = append(calls, chatCall(call))
	}
	if len(calls) > 0 {
		message["tool_calls"] = calls
		message["content"] = orNull(turn.Content)
	}
	return object{"index": index, "message": message, "logprobs": a.logprobsOf(c.steps), "finish_reason": finishReason(c.reply)}
}

func chatCall(c llm.Call) object {
	return object{"id": c.ID, "type": "function", "function": object{"name": c.Name, "arguments": string(c.Arguments)}}
}

func (a *chatAnswer) logprobsOf(steps []step) any {
	if !a.logprobs {
		return nil
	}
	return chatLogprobs(steps)
}
