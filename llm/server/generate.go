package server

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tritfmt/tritfmt/llm"
)

// A generation is the calls of the model that continue one prompt, each of which gives a choice.
type generation struct {
	settings
	call func(ctx context.Context, r llm.Request, emit func(llm.Delta) error) (llm.Reply, error) // as llm.Model.Chat
}

// A listener turns a generation into one protocol's answer. Its methods run on the handler's goroutine.
type listener interface {
	// begin comes first, once the request is known to be valid. The prompt has yet to be read.
	begin(promptTokens int) error
	add(u update) error
	keepAlive() error
}

// An update is the next part of one choice.
type update struct {
	choice int
	delta  llm.Delta
	steps  []step     // the tokens since the last update, if logprobs were asked for
	reply  *llm.Reply // set when the choice has ended
	err    error
}

// choicesTogether is how many of a request's choices run at once.
const choicesTogether = 16

// generate runs a generation to its end, and counts its tokens. The calls run on goroutines
// of their own, so that they share forward passes and the client can be written to meanwhile.
func (s *Server) generate(x *exchange, g generation, l listener) error {
	ctx, cancel := context.WithCancel(x.r.Context())
	valid := make(chan struct{})
	updates := g.start(ctx, valid)
	results := make([]llm.Result, 0, g.choices)
	defer func() {
		cancel()
		for u := range updates {
			if u.reply != nil {
				results = append(results, u.reply.Result)
			}
		}
		x.usage.add(results)
	}()

	silence := time.NewTicker(s.keepAliveInterval)
	defer silence.Stop()
	begun := false
	for len(results) < g.choices {
		var err error
		select {
		case <-silence.C:
			if x.streaming() && time.Since(x.lastSent) > s.keepAliveInterval/2 {
				err = l.keepAlive()
			}
		case u := <-updates:
			if u.reply != nil {
				results = append(results, u.reply.Result)
			}
			switch {
			case u.err != nil:
				err = u.err
			case u.delta.PromptTokens == 0:
				x.noteToken()
				err = l.add(u)
			case !begun:
				begun = true
				close(valid)
				err = l.begin(u.delta.PromptTokens)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// start runs the calls. The channel is closed after the last, and must be read until then.
// All but the first wait until the request is known to be valid, so that a bad one costs no more for its n.
func (g generation) start(ctx context.Context, valid <-chan struct{}) <-chan update {
	updates := make(chan update)
	var running sync.WaitGroup
	for first := range min(g.choices, choicesTogether) {
		running.Add(1)
		go func() {
			defer running.Done()
			if first > 0 {
				select {
				case <-valid:
				case <-ctx.Done():
					return
				}
			}
			for choice := first; choice < g.choices; choice += choicesTogether {
				last := g.runChoice(ctx, choice, updates)
				updates <- last
				if last.err != nil {
					return
				}
			}
		}()
	}
	go func() {
		running.Wait()
		close(updates)
	}()
	return updates
}

// runChoice sends all the updates of a choice but the last, which it returns.
func (g generation) runChoice(ctx context.Context, choice int, updates chan<- update) (last update) {
	defer func() {
		// net/http guards only the handler's own goroutine.
		if cause := recover(); cause != nil {
			last = update{err: fmt.Errorf("internal error: %v", cause)}
		}
	}()
	var steps []step
	r := g.Request
	r.Seed += uint64(choice)
	if g.logprobs {
		r.Logprobs = func(chosen llm.Candidate, top []llm.Candidate) {
			steps = append(steps, step{chosen: chosen, top: top})
		}
	}
	reply, err := g.call(ctx, r, func(delta llm.Delta) error {
		updates <- update{choice: choice, delta: delta, steps: steps}
		steps = nil
		return nil
	})
	return update{choice: choice, steps: steps, reply: &reply, err: err}
}

// hitLimit reports whether an answer was cut short by the limit on tokens, the context or the cache.
func hitLimit(reply *llm.Reply) bool {
	return reply.Stop != llm.StopEnd && reply.Stop != llm.StopString
}
