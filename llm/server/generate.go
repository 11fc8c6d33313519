package server

import (
	"crypto/rand"
	"time"

	"github.com/tritfmt/tritfmt/llm"
)

// usage counts a request's tokens.
type usage struct {
	prompt    int
	cached    int // of the prompt's
	generated int
}

func (u *usage) add(result llm.Result) {
	u.prompt += len(result.PromptIDs)
	u.cached += result.Reused
	u.generated += len(result.IDs)
}

// A completion is an answer of either kind in the making.
type completion struct {
	*exchange
	settings
	server *Server
	id     string
	kind   string
}

func (s *Server) newCompletion(x *exchange, asked settings, idPrefix, kind string) *completion {
	return &completion{exchange: x, settings: asked, server: s, id: idPrefix + rand.Text(), kind: kind}
}

// run generates one choice, and returns its finish_reason.
func (c *completion) run(r llm.Request, use func(step) error) (string, error) {
	var next step
	if c.logprobs {
		r.Logprobs = func(chosen llm.Candidate, top []llm.Candidate) { next = step{chosen: chosen, top: top} }
	}
	result, err := c.server.model.Generate(c.r.Context(), r, func(t llm.Token) error {
		if c.firstToken == 0 {
			c.firstToken = time.Since(c.began)
		}
		next.text = t.Text
		return use(next)
	})
	c.usage.add(result)
	if result.Stop == llm.StopMaxTokens || result.Stop == llm.StopContext {
		return "length", err
	}
	return "stop", err
}

func (c *completion) envelope(choices ...object) object {
	e := object{
		"id":      c.id,
		"object":  c.kind,
		"created": c.began.Unix(),
		"model":   c.server.options.Name,
		"choices": append([]object{}, choices...),
	}
	if c.stream && c.streamUsage {
		e["usage"] = nil
	}
	return e
}

// finish sends the choices, or ends the stream that has had them.
func (c *completion) finish(choices ...object) error {
	last := c.envelope(choices...)
	last["usage"] = object{
		"prompt_tokens":         c.usage.prompt,
		"completion_tokens":     c.usage.generated,
		"total_tokens":          c.usage.prompt + c.usage.generated,
		"prompt_tokens_details": object{"cached_tokens": c.usage.cached},
	}
	if !c.stream {
		return c.reply(last)
	}
	if c.streamUsage {
		if err := c.event(last); err != nil {
			return err
		}
	}
	return c.send([]byte("data: [DONE]\n\n"))
}
