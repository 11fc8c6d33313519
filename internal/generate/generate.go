// Package generate joins a model, its tokenizer and a sampler to continue a
// prompt or hold a conversation.
package generate

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt/internal/model"
	"github.com/tritfmt/tritfmt/internal/tokenizer"
)

// Options control every continuation of a Generator.
type Options struct {
	Sampling
	MaxTokens  int
	IgnoreEnd  bool // treat end tokens like any other
	KeepLogits bool // fill in Result.Logits
}

// A Stop is the reason that a continuation ended.
type Stop string

// The reasons to stop.
const (
	StopEnd         Stop = "end"
	StopMaxTokens   Stop = "max_tokens"
	StopContext     Stop = "context"
	StopInterrupted Stop = "interrupted"
)

// A Result describes one continuation.
type Result struct {
	IDs    []int     // without the end token that stopped it
	Logits []float32 // after the prompt's last token
	Stop   Stop

	Prefill, Decode time.Duration
	Steps           int // forward passes in Decode; the first token comes with the prompt
}

// A Generator keeps its KV cache from one prompt to the next. Goroutines may not share it.
type Generator struct {
	opts      Options
	session   *model.Session
	tokenizer *tokenizer.Tokenizer
	sampler   *sampler
	endTokens []int
}

// New returns a Generator that stops at the end tokens of both the model and the tokenizer.
func New(session *model.Session, t *tokenizer.Tokenizer, opts Options) *Generator {
	return &Generator{opts, session, t, newSampler(opts.Sampling, session.Vocab()), slices.Concat(session.EndTokens(), t.EndTokens())}
}

// Continue writes the prompt's continuation to out as it comes, in whole
// characters. The end of ctx is not an error, but a reason to stop.
func (g *Generator) Continue(ctx context.Context, prompt []int, out io.Writer) (Result, error) {
	var r Result
	decoder := g.tokenizer.NewDecoder()
	err := g.run(ctx, prompt, decoder, out, &r)
	if err != nil && ctx.Err() != nil {
		r.Stop, err = StopInterrupted, nil
	}
	if err == nil {
		_, err = out.Write(decoder.Flush(nil))
	}
	return r, err
}

func (g *Generator) run(ctx context.Context, prompt []int, decoder *tokenizer.Decoder, out io.Writer, r *Result) error {
	start := time.Now()
	logits, err := g.session.Set(ctx, prompt)
	if err != nil {
		return err
	}
	r.Prefill = time.Since(start)
	if err := checkFinite(logits); err != nil {
		return err
	}
	if g.opts.KeepLogits {
		r.Logits = slices.Clone(logits)
	}
	start = time.Now()
	defer func() { r.Decode = time.Since(start) }()

	limit := g.opts.MaxTokens
	r.Stop = StopMaxTokens
	if room := g.session.Context() - len(prompt); room < limit {
		limit, r.Stop = room, StopContext
	}
	r.IDs = make([]int, 0, min(limit, 4096))
	text := make([]byte, 0, 256)
	for len(r.IDs) < limit {
		if len(r.IDs) > 0 {
			if logits, err = g.session.Append(ctx, r.IDs[len(r.IDs)-1]); err != nil {
				return err
			}
			if err := checkFinite(logits); err != nil {
				return err
			}
			r.Steps++
		}
		id := g.sampler.choose(logits)
		if !g.opts.IgnoreEnd && slices.Contains(g.endTokens, id) {
			r.Stop = StopEnd
			break
		}
		r.IDs, text = append(r.IDs, id), decoder.Append(text[:0], id)
		if _, err := out.Write(text); err != nil {
			return err
		}
	}
	return nil
}
