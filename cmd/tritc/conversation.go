package main

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/tritfmt/tritfmt/llm"
)

// A conversation is a chat's history. Each answer is given all of it, and the model's cache has most of that.
type conversation struct {
	model   *llm.Model
	request llm.Request
	system  string
	history []llm.Turn // questions and their answers, in pairs
}

// check makes sure that the model could be given a first message, and returns its template's warning.
func (c *conversation) check(message string) (warning string, err error) {
	r := c.request
	for _, turn := range c.asking(message, len(c.history)/2).Turns {
		r.Messages = append(r.Messages, llm.Message{Role: turn.Role, Content: turn.Content})
	}
	p, err := c.model.Prompt(r)
	return p.Warning, err
}

// newConversation fails unless the model's template can be used, and passes on its warning.
func (c *console) newConversation(m *llm.Model, r llm.Request, system string) (*conversation, error) {
	talk := &conversation{model: m, request: r, system: system}
	warning, err := talk.check("Hello")
	if warning != "" {
		c.notef("warning: %s", warning)
	}
	return talk, err
}

// asking returns the conversation that ends with a message, with some of the oldest turns left out.
func (c *conversation) asking(message string, forgotten int) llm.Conversation {
	var opening []llm.Turn
	if c.system != "" {
		opening = []llm.Turn{{Role: "system", Content: c.system}}
	}
	question := []llm.Turn{{Role: "user", Content: message}}
	return llm.Conversation{Turns: slices.Concat(opening, c.history[2*forgotten:], question)}
}

// makeRoom forgets the fewest turns that let a message and a fair answer fit the context, and returns how many.
// If the message would not fit anyway, it forgets nothing.
func (c *conversation) makeRoom(message string) (forgotten int, err error) {
	if _, err := c.check(message); err != nil {
		return 0, err
	}
	context := c.model.Info().CacheTokens
	fairAnswer := min(c.request.MaxTokens, context/4)
	for ; forgotten < len(c.history)/2; forgotten++ {
		tokens, err := c.model.CountTokens(c.asking(message, forgotten), c.request)
		if err != nil {
			return 0, err
		}
		if tokens+fairAnswer <= context {
			break
		}
	}
	c.history = c.history[2*forgotten:]
	return forgotten, nil
}

// say writes the answer to a message, as the model spells it. An answer that was interrupted stays in the
// history as far as it got. A turn that failed, or was interrupted before any answer, is forgotten.
func (c *conversation) say(ctx context.Context, message string, out io.Writer) (llm.Result, error) {
	var turn llm.Turn
	result, err := generate(c.request, out, func(r llm.Request, write func(string) error) (llm.Result, error) {
		reply, err := c.model.Chat(ctx, c.asking(message, 0), r, func(d llm.Delta) error { return write(d.Text) })
		turn = reply.Turn
		return reply.Result, err
	})
	if c.request.MaxTokens == 0 {
		turn = llm.Turn{Role: "assistant"}
	}
	c.request.SeedOffset += len(result.IDs)
	if result.Stop == llm.StopEnd {
		c.request.SeedOffset++
	}
	if err == nil || errors.Is(err, context.Canceled) && result.Text != "" {
		c.history = append(c.history, llm.Turn{Role: "user", Content: message}, turn)
	}
	return result, err
}

func (c *conversation) clear() { c.history = nil }
