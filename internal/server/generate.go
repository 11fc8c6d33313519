package server

import (
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/llm"
)

// usage counts a request's tokens.
type usage struct{ prompt, cached, generated int }

func (u usage) object() object {
	return object{
		"prompt_tokens": u.prompt, "completion_tokens": u.generated, "total_tokens": u.prompt + u.generated,
		"prompt_tokens_details": object{"cached_tokens": u.cached},
	}
}

// A step is a generated token, with its probability and its rivals if they were asked for.
type step struct {
	llm.Token
	chosen llm.Candidate
	top    []llm.Candidate
}

// A completion is an answer of either kind in the making.
type completion struct {
	*exchange
	generation
	server   *Server
	id, kind string
	usage    usage
}

func (s *Server) newCompletion(x *exchange, g generation, idPrefix, kind string) *completion {
	return &completion{exchange: x, generation: g, server: s, id: idPrefix + rand.Text(), kind: kind}
}

// run generates one choice, and returns its finish_reason.
func (c *completion) run(r llm.Request, use func(step) error) (string, error) {
	var next step
	if c.logprobs {
		r.Logprobs = func(chosen llm.Candidate, top []llm.Candidate) { next.chosen, next.top = chosen, top }
	}
	m, first := &c.server.metrics, c.usage == usage{}
	result, err := c.server.model.Generate(c.r.Context(), r, func(t llm.Token) error {
		if first {
			first = false
			m.observe(&m.firstToken, c.began)
		}
		next.Token = t
		return use(next)
	})
	used := usage{len(result.PromptIDs), result.Reused, len(result.IDs)}
	m.countTokens(used)
	c.usage = usage{c.usage.prompt + used.prompt, c.usage.cached + used.cached, c.usage.generated + used.generated}
	if result.Stop == llm.StopMaxTokens || result.Stop == llm.StopContext {
		return "length", err
	}
	return "stop", err
}

func (c *completion) envelope(choices ...object) object {
	e := object{"id": c.id, "object": c.kind, "created": c.began.Unix(), "model": c.server.options.Name, "choices": append([]object{}, choices...)}
	if c.stream && c.streamUsage {
		e["usage"] = nil
	}
	return e
}

// finish sends the choices, or ends the stream that has had them.
func (c *completion) finish(choices ...object) error {
	c.server.metrics.observe(&c.server.metrics.duration, c.began)
	last := c.envelope(choices...)
	last["usage"] = c.usage.object()
	if !c.stream {
		return c.reply(last)
	}
	if c.streamUsage {
		if err := c.event(last); err != nil {
			return err
		}
	}
	return c.endEvents()
}

// inField makes an error of package llm name the field that caused it.
func (s *Server) inField(x *exchange, name string, err error) error {
	if !errors.Is(err, llm.ErrRequest) {
		return err
	}
	f := badField(name, "%v", err)
	f.code = s.explain(x.r.Context(), err).code
	return f
}

// tokenText spells a token for logprobs. One that is part of a character is written as OpenAI does.
func tokenText(raw []byte) string {
	if utf8.Valid(raw) {
		return string(raw)
	}
	text := "bytes:"
	for _, b := range raw {
		text += fmt.Sprintf(`\x%02x`, b)
	}
	return text
}

// finite stands OpenAI's -9999 in for the logarithm of 0, which JSON cannot hold.
func finite(logprob float64) float64 { return math.Max(logprob, -9999) }
