package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/tritfmt/tritfmt/internal/bench"
	"github.com/tritfmt/tritfmt/internal/generate"
	"github.com/tritfmt/tritfmt/internal/tokenizer"
)

// maxPromptBytes is far more text than any context holds.
const maxPromptBytes = 16 << 20

func runCommand() command {
	return command{
		name:     "run",
		synopsis: "--model FILE [--prompt TEXT] [flags]",
		summary:  "Continue a prompt",
		details:  "The continuation streams to standard output, and the speeds follow on standard error.",
		example:  `tritc run --model bitnet.trit --prompt "The capital of France is" --temperature 0`,
		define: func(flags *flag.FlagSet) action {
			g, asJSON := declareGenerateFlags(flags, 256), jsonFlag(flags)
			prompt := flags.String("prompt", "", "the `TEXT` to continue; without it, standard input")
			flags.BoolVar(&g.opts.IgnoreEnd, "ignore-eos", false, "go on past end tokens")
			flags.BoolVar(&g.opts.KeepLogits, "logits", false, "with --json, add the logits after the prompt's last token")
			return func(c *console, args []string) error {
				if g.opts.KeepLogits && !*asJSON {
					return usagef("--logits needs --json")
				}
				return g.withGenerator(c, args, func(gen *generate.Generator, t *tokenizer.Tokenizer) (err error) {
					if !wasSet(flags, "prompt") {
						if *prompt, err = c.readPrompt(); err != nil {
							return err
						}
					}
					ids, err := t.Encode(*prompt)
					if err != nil {
						return fmt.Errorf("prompt: %w", err)
					}
					return continuePrompt(c, gen, ids, *asJSON)
				})
			}
		},
	}
}

func (c *console) readPrompt() (string, error) {
	if isTerminal(c.stdin) {
		c.notef("type the prompt, then Ctrl-D")
	}
	text, err := io.ReadAll(io.LimitReader(c.stdin, maxPromptBytes+1))
	if len(text) > maxPromptBytes {
		return "", fmt.Errorf("the prompt is over %s, and so over any context length", byteCount(maxPromptBytes))
	}
	return strings.TrimPrefix(string(text), "\ufeff"), err
}

func continuePrompt(c *console, gen *generate.Generator, prompt []int, asJSON bool) error {
	ctx, stop := interruptible()
	defer stop()
	var text strings.Builder
	out := c.modelText()
	if asJSON {
		out = &text
	}
	r, err := gen.Continue(ctx, prompt, out)
	if !asJSON && len(r.IDs) > 0 {
		fmt.Fprintln(c.stdout)
	}
	switch {
	case err != nil:
		return err
	case r.Stop == generate.StopInterrupted:
		return context.Canceled
	case asJSON:
		object := map[string]any{"prompt_ids": prompt, "ids": r.IDs, "text": text.String(), "stop": r.Stop}
		if r.Logits != nil {
			object["logits"] = r.Logits
		}
		fmt.Fprintln(c.stdout, toJSON(object))
	}
	if r.Stop == generate.StopContext {
		c.notef("stopped at the model's context length")
	}
	c.notef("prompt: %d tokens, %.1f tokens/s; generated: %d tokens, %.1f tokens/s",
		len(prompt), bench.Rate(float64(len(prompt)), r.Prefill), len(r.IDs), bench.Rate(float64(r.Steps), r.Decode))
	return nil
}
