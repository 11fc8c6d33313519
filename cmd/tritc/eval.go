package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/measure/bench"
	"github.com/tritfmt/tritfmt/internal/measure/eval"
	"github.com/tritfmt/tritfmt/internal/sys/progress"
	"github.com/tritfmt/tritfmt/internal/sys/regular"
	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
	"github.com/tritfmt/tritfmt/llm"
)

const (
	maxEvalBytes  = 256 << 20
	bytesToEncode = 64 // of memory for each byte of text, at worst
	defaultWindow = 8192
)

func evalCommand() command {
	return command{
		name:     "eval",
		synopsis: "--model FILE --file TEXT [--against OTHER] [flags]",
		summary:  "Measure how well a model predicts a text",
		details:  "Every token after the first is scored once. A long text goes in windows, each from an empty context.",
		example:  "tritc eval --model ternary.trit --file book.txt --against dense.trit",
		define: func(flags *flag.FlagSet) action {
			e := &evaluation{model: declareModelFlags(flags), asJSON: jsonFlag(flags)}
			flags.StringVar(&e.file, "file", "", "the `TEXT` file to score, in UTF-8; - is standard input")
			flags.StringVar(&e.against, "against", "", "also compare with the model `OTHER`, which runs with the default --kv and --activations")
			flags.Var((*count)(&e.window), "window", "give a model at most `N` tokens at once; 0 is its context, up to 8192")
			return e.run
		},
	}
}

type evaluation struct {
	model         *modelFlags
	file, against string
	window        int
	asJSON        *bool
}

func (e *evaluation) run(c *console, args []string) error {
	if e.file == "" {
		return usagef("--file is required")
	}
	ctx := c.abortable()
	return e.model.with(c, args, func(m *llm.Model) error {
		text, err := c.readText(ctx, e.file, min(maxEvalBytes, cmp.Or(sysmem.Limit()/bytesToEncode, maxEvalBytes)))
		if err != nil {
			return err
		}
		text = withPlainLineEnds(text)
		if e.against == "" {
			return e.score(ctx, c, text, m, nil)
		}
		other := modelFlags{verify: e.model.verify, options: e.model.options}
		other.options.HalfCache = false
		other.options.Int8Cache = false
		other.options.BlockActivations = false
		return withFile(modelPath(e.against), func(f *tritfmt.File) error {
			return other.withLoaded(c, f, func(reference *llm.Model) error { return e.score(ctx, c, text, m, reference) })
		})
	})
}

// tokens encodes the text, as both models must.
func (e *evaluation) tokens(text string, m, reference *llm.Model) (t eval.Text, err error) {
	if t.IDs, err = m.Encode(text); err != nil {
		return t, regular.InFile(e.file, err)
	}
	if empty, _ := m.Encode(""); len(empty) > 0 && len(t.IDs) > 0 && empty[0] == t.IDs[0] {
		t.Start = empty[:1]
	}
	context := m.Info().Context
	if reference != nil {
		if ids, _ := reference.Encode(text); !slices.Equal(ids, t.IDs) {
			return t, fmt.Errorf("%s splits the text into other tokens, so the models cannot be compared", e.against)
		}
		context = min(context, reference.Info().Context)
	}
	if t.Window = e.window; t.Window == 0 {
		t.Window = min(context, defaultWindow)
	} else if t.Window > context {
		return t, fmt.Errorf("--window %d is %w of %d", t.Window, llm.ErrContextFull, context)
	}
	return t, nil
}

func (e *evaluation) score(ctx context.Context, c *console, text string, m, reference *llm.Model) error {
	t, err := e.tokens(text, m, reference)
	if err != nil {
		return err
	}
	ctx, bar := c.withBar(ctx)
	bar.begin("scoring")
	draw, bytes := progress.From(ctx), int64(len(text))
	ctx = progress.With(ctx, func(done, total int64) { draw(bytes*done/total, bytes) }) // the bar counts bytes
	start := time.Now()
	s, err := eval.Score(ctx, m, reference, t)
	if bar.clear(); err != nil {
		return err
	}
	perplexity := func(loss float64) float64 { return min(math.Exp(loss), math.MaxFloat64) }
	speed := bench.Rate(float64(len(t.IDs)-1), time.Since(start))

	if *e.asJSON {
		object := map[string]any{"tokens": len(t.IDs), "window": t.Window, "mean_nll": s.Loss, "perplexity": perplexity(s.Loss), "tokens_per_second": speed}
		if reference != nil {
			object["kl"], object["top1_agreement"] = s.Divergence, s.SameTop
			object["against_mean_nll"], object["against_perplexity"] = s.ReferenceLoss, perplexity(s.ReferenceLoss)
		}
		fmt.Fprintln(c.stdout, toJSON(object))
		return nil
	}
	fmt.Fprintf(c.stdout, "tokens          %d, in windows of %d, at %.1f a second\n", len(t.IDs), t.Window, speed)
	fmt.Fprintf(c.stdout, "mean_nll        %.4f\nperplexity      %.5g\n", s.Loss, perplexity(s.Loss))
	if reference != nil {
		fmt.Fprintf(c.stdout, "against         mean_nll %.4f, perplexity %.5g\n", s.ReferenceLoss, perplexity(s.ReferenceLoss))
		fmt.Fprintf(c.stdout, "kl              %.3g\ntop1_agreement  %.2f%%\n", s.Divergence, 100*s.SameTop)
	}
	return nil
}
