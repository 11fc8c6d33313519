package server

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/tritfmt/tritfmt/llm"
)

// This file answers Anthropic's /v1/messages.

func (s *Server) message(x *exchange, f fields) error {
	f.require("max_tokens")
	asked := s.readMessages(f)
	if err := f.firstError(); err != nil {
		return err
	}
	m := &message{exchange: x, id: "msg_" + rand.Text(), model: s.options.Name}
	answer := new(blockAnswer)
	if asked.stream {
		answer.events = m
	}
	if err := s.converse(x, asked, answer); err != nil {
		return s.wordOverflow(asked, err)
	}
	end := ending(answer.reply, asked.Stop)
	if asked.stream {
		return m.endStream(end)
	}
	content := []object{}
	for _, b := range answer.blocks {
		content = append(content, contentBlock(b))
	}
	whole := m.describe(x.usage)
	whole["content"] = content
	maps.Copy(whole, end)
	return x.reply(whole)
}

func (s *Server) countTokens(x *exchange, f fields) error {
	asked := s.readMessages(f)
	if err := f.firstError(); err != nil {
		return err
	}
	count, err := s.model.CountTokens(asked.Conversation, asked.Request)
	if err != nil {
		return asked.locate(err)
	}
	return x.reply(object{"input_tokens": count})
}

// wordOverflow says that a prompt is too long in Anthropic's words, which tell its clients to shorten the conversation.
func (s *Server) wordOverflow(asked *chatRequest, err error) error {
	var f *failure
	if !errors.As(err, &f) || f.code != codeTooLong {
		return err
	}
	count, countErr := s.model.CountTokens(asked.Conversation, asked.Request)
	limit := s.model.Info().CacheTokens
	if countErr != nil || count <= limit {
		return err
	}
	return failuref(f.status, f.code, "prompt is too long: %d tokens > %d maximum", count, limit)
}

// A message is an answer in the making. It is a blockStream.
type message struct {
	*exchange
	id    string
	model string
}

// describe returns the message without its content.
func (m *message) describe(used usage) object {
	return object{
		"id":            m.id,
		"type":          "message",
		"role":          "assistant",
		"model":         m.model,
		"content":       []object{},
		"stop_reason":   nil,
		"stop_sequence": nil,
		"usage":         anthropicUsage(used),
	}
}

// anthropicUsage leaves the cached tokens out of the input, where OpenAI counts them in.
func anthropicUsage(u usage) object {
	return object{
		"input_tokens":                u.prompt - u.cached,
		"cache_read_input_tokens":     u.cached,
		"cache_creation_input_tokens": 0,
		"output_tokens":               u.generated,
	}
}

// ending says why an answer ended. A stop string of the model's or its template's only ends the turn.
func ending(reply *llm.Reply, askedStops []string) object {
	end := object{"stop_reason": "end_turn", "stop_sequence": nil}
	switch {
	case hitLimit(reply):
		end["stop_reason"] = "max_tokens"
	case len(reply.Turn.Calls) > 0:
		end["stop_reason"] = "tool_use"
	case slices.Contains(askedStops, reply.StopString):
		end["stop_reason"] = "stop_sequence"
		end["stop_sequence"] = reply.StopString
	}
	return end
}

// signature stands where Anthropic signs a thought. Some clients drop a thought that has none.
const signature = "unsigned"

// contentBlock returns a block that is whole, or one that is still empty.
func contentBlock(b *block) object {
	text := b.text.String()
	switch b.kind {
	case thinkingBlock:
		if text == "" {
			return object{"type": "thinking", "thinking": "", "signature": ""}
		}
		return object{"type": "thinking", "thinking": text, "signature": signature}
	case textBlock:
		return object{"type": "text", "text": text}
	}
	return object{"type": "tool_use", "id": b.callID, "name": b.callName, "input": json.RawMessage(cmp.Or(text, "{}"))}
}

func (m *message) sendEvent(name string, event object) error {
	event["type"] = name
	return m.event(name, event)
}

// begin counts the whole prompt as input. The stream's end says how much of it was in the cache.
func (m *message) begin(promptTokens int) error {
	m.openStream(func(f *failure) error { return m.event("error", f.anthropicBody()) })
	return m.sendEvent("message_start", object{"message": m.describe(usage{prompt: promptTokens})})
}

func (m *message) keepAlive() error { return m.sendEvent("ping", object{}) }

func (m *message) openBlock(b *block) error {
	return m.sendEvent("content_block_start", object{"index": b.index, "content_block": contentBlock(b)})
}

func (m *message) growBlock(b *block, piece string) error {
	switch b.kind {
	case thinkingBlock:
		return m.sendDelta(b, object{"type": "thinking_delta", "thinking": piece})
	case textBlock:
		return m.sendDelta(b, object{"type": "text_delta", "text": piece})
	}
	return m.sendDelta(b, object{"type": "input_json_delta", "partial_json": piece})
}

func (m *message) sendDelta(b *block, delta object) error {
	return m.sendEvent("content_block_delta", object{"index": b.index, "delta": delta})
}

func (m *message) closeBlock(b *block) error {
	if b.kind == thinkingBlock {
		if err := m.sendDelta(b, object{"type": "signature_delta", "signature": signature}); err != nil {
			return err
		}
	}
	return m.sendEvent("content_block_stop", object{"index": b.index})
}

func (m *message) endStream(end object) error {
	if err := m.sendEvent("message_delta", object{"delta": end, "usage": anthropicUsage(m.usage)}); err != nil {
		return err
	}
	return m.sendEvent("message_stop", object{})
}
