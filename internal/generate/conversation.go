package generate

import (
	"context"
	"io"
	"strings"

	"github.com/tritfmt/tritfmt/internal/chat"
)

// A Conversation is a chat with a Generator's model. Each turn encodes the whole
// history, as the template would, and computes only what the cache lacks.
type Conversation struct {
	generator *Generator
	format    *chat.Format
	messages  []chat.Message
	opening   int // how many messages Clear keeps
}

// Converse starts a conversation, with a system message unless that is empty.
// From then on the Generator also stops at the format's end tokens.
func (g *Generator) Converse(format *chat.Format, system string) *Conversation {
	g.endTokens = append(g.endTokens, format.EndTokens()...)
	c := &Conversation{generator: g, format: format}
	if system != "" {
		c.messages, c.opening = []chat.Message{{Role: chat.System, Content: system}}, 1
	}
	return c
}

// Say writes the answer to a message to out. An answer that was interrupted stays
// in the history as far as it got. A turn that failed, or was interrupted before
// any answer, is forgotten.
func (c *Conversation) Say(ctx context.Context, message string, out io.Writer) (Result, error) {
	before := len(c.messages)
	c.messages = append(c.messages, chat.Message{Role: chat.User, Content: message})
	var result Result
	var answer strings.Builder
	prompt, err := c.format.Encode(c.messages)
	if err == nil {
		result, err = c.generator.Continue(ctx, prompt, io.MultiWriter(out, &answer))
	}
	if err != nil || result.Stop == StopInterrupted && answer.Len() == 0 {
		c.messages = c.messages[:before]
	} else {
		c.messages = append(c.messages, chat.Message{Role: chat.Assistant, Content: answer.String()})
	}
	return result, err
}

// Clear forgets everything but the system message.
func (c *Conversation) Clear() { c.messages = c.messages[:c.opening] }
