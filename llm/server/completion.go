package server

import (
	"crypto/rand"

	"github.com/tritfmt/tritfmt/llm"
)

// A completion is what the answers of /v1/chat/completions and /v1/completions share: choices in an envelope.
type completion struct {
	*exchange
	settings
	id    string
	kind  string
	model string
	whole *listReply // of the choices, unless they are streamed
}

func (s *Server) newCompletion(x *exchange, asked settings, idPrefix, kind string) *completion {
	return &completion{
		exchange: x,
		settings: asked,
		id:       idPrefix + rand.Text(),
		kind:     kind,
		model:    s.options.Name,
		whole:    x.newListReply("choices"),
	}
}

// open starts a stream. One that fails ends with the error in place of [DONE].
func (c *completion) open() {
	c.openStream(func(f *failure) error { return c.event("", f.openAIBody()) })
}

func (c *completion) keepAlive() error { return c.send([]byte(": keep-alive\n\n")) }

func (c *completion) envelope() object {
	return object{"id": c.id, "object": c.kind, "created": c.began.Unix(), "model": c.model}
}

// deliver sends a part of a streamed choice, or adds a whole one to the answer.
func (c *completion) deliver(choice object) error {
	if !c.stream {
		return c.whole.add(choice)
	}
	chunk := c.envelope()
	chunk["choices"] = []object{choice}
	if c.streamUsage {
		chunk["usage"] = nil
	}
	return c.event("", chunk)
}

// finish ends the answer, with its usage.
func (c *completion) finish() error {
	last := c.envelope()
	last["usage"] = object{
		"prompt_tokens":         c.usage.prompt,
		"completion_tokens":     c.usage.generated,
		"total_tokens":          c.usage.prompt + c.usage.generated,
		"prompt_tokens_details": object{"cached_tokens": c.usage.cached},
	}
	if !c.stream {
		return c.whole.finish(last)
	}
	if c.streamUsage {
		last["choices"] = []object{}
		if err := c.event("", last); err != nil {
			return err
		}
	}
	return c.send([]byte("data: [DONE]\n\n"))
}

func finishReason(reply *llm.Reply) string {
	switch {
	case hitLimit(reply):
		return "length"
	case len(reply.Turn.Calls) > 0:
		return "tool_calls"
	}
	return "stop"
}
