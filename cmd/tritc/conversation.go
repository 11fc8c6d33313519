package main

import (
	"context"
	"errors"
	"slices"

	"github.com/tritfmt/tritfmt/llm"
)

// A conversation is a request whose Messages grow. Each turn sends them all, and the model's cache has most of them.
type conversation struct {
	model   *llm.Model
	request llm.Request
	opening int // how many messages are never forgotten
}

// opening returns the messages that a conversation starts with.
func opening(system string) []llm.Message {
	if system == "" {
		return nil
	}
	return []llm.Message{{Role: "system", Content: system}}
}

// checkTemplate makes sure that the model can be given the request's messages, and passes on its template's warning.
func (c *console) checkTemplate(m *llm.Model, r llm.Request) error {
	p, err := m.Prompt(r)
	if p.Warning != "" {
		c.notef("warning: %s", p.Warning)
	}
	return err
}

// asking returns the request for a message, with some of the oldest turns left out.
func (c *conversation) asking(message string, forgotten int) llm.Request {
	r, history := c.request, c.request.Messages
	r.Messages = slices.Concat(history[:c.opening], history[c.opening+2*forgotten:], []llm.Message{{Role: "user", Content: message}})
	return r
}

// makeRoom forgets the fewest turns that let a message and a fair answer fit the context, and returns how many.
// If the message would not fit anyway, it forgets nothing.
func (c *conversation) makeRoom(message string) (forgotten int, err error) {
	context, turns := c.model.Info().CacheTokens, (len(c.request.Messages)-c.opening)/2
	for ; ; forgotten++ {
		r := c.asking(message, forgotten)
		p, err := c.model.Prompt(r)
		switch {
		case err == nil && (forgotten == turns || context-len(p.IDs) >= min(r.MaxTokens, context/4)):
			c.request.Messages = r.Messages[:len(r.Messages)-1]
			return forgotten, nil
		case err != nil && (forgotten == turns || !errors.Is(err, llm.ErrContextFull)):
			return 0, err
		}
	}
}

// say answers a message. An answer that was interrupted stays in the history as far as
// it got. A turn that failed, or was interrupted before any answer, is forgotten.
func (c *conversation) say(ctx context.Context, message string, emit func(llm.Token) error) (llm.Result, error) {
	r := c.asking(message, 0)
	result, err := generate(ctx, c.model, r, emit)
	if c.request.SeedOffset += len(result.IDs); result.Stop == llm.StopEnd {
		c.request.SeedOffset++
	}
	if err == nil || errors.Is(err, context.Canceled) && result.Text != "" {
		c.request.Messages = slices.Concat(r.Messages, []llm.Message{{Role: "assistant", Content: result.Text}})
	}
	return result, err
}

func (c *conversation) clear() { c.request.Messages = c.request.Messages[:c.opening] }
