package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/measure/bench"
	"github.com/tritfmt/tritfmt/internal/sys/regular"
	"github.com/tritfmt/tritfmt/llm"
)

func benchCommand() command {
	return command{
		name:     "bench",
		synopsis: "[--model FILE] [--prompt-tokens P] [--max-tokens G] [--sequences N] [--depth D] [flags]",
		summary:  "Check and time the kernels, or time a whole model",
		details: "Without a file, it makes one layer of BitNet 2B4T's shape. With a flag for tokens, sequences or depth, it\n" +
			"times the file's model instead of its matrices, choosing tokens as run does, without drafts.",
		example: "tritc bench --model bitnet.trit --threads 2 --prompt-tokens 128 --max-tokens 64",
		define: func(flags *flag.FlagSet) action {
			model, asJSON := declareRuntimeFlags(flags), jsonFlag(flags)
			work := workload{promptTokens: defaultPromptTokens, decodeTokens: 64, sequences: 1}
			flags.Var((*count)(&work.promptTokens), "prompt-tokens", "time a prompt of `P` tokens")
			flags.Var((*count)(&work.decodeTokens), "max-tokens", "time decoding `G` tokens")
			flags.Var((*count)(&work.sequences), "sequences", "decode `N` sequences together, and report their total")
			flags.Var((*count)(&work.depth), "depth", "start the prompt, and each sequence that decodes, with `D` tokens in its context")
			return func(c *console, args []string) error {
				b := benchmark{c, model.options.Workers, *asJSON}
				if work.sequences < 1 || work.sequences > maxBenchSequences {
					return usagef("--sequences must be from 1 to %d", maxBenchSequences)
				}
				isSet := func(name string) bool { return wasSet(flags, name) }
				if slices.ContainsFunc([]string{"prompt-tokens", "max-tokens", "sequences", "depth"}, isSet) {
					ctx := c.abortable()
					model.options.NoTokenizer, model.options.NoDrafts = true, true
					return model.with(c, args, func(m *llm.Model) error { return b.model(ctx, m, work) })
				}
				ctx, stop := c.interruptible()
				defer stop()
				if len(args) == 0 && !isSet("model") {
					return b.oneLayer(ctx)
				}
				path, err := model.path(args)
				if err != nil {
					return err
				}
				return withFile(path, func(f *tritfmt.File) error { return regular.InFile(path, b.kernels(ctx, printable(path), f)) })
			}
		},
	}
}

// maxBenchSequences is as many as share a pass with a vocabulary of a quarter of a million.
const maxBenchSequences = 56

// defaultPromptTokens is too few to slow the decoding of a token that follows them.
const defaultPromptTokens = 128

// A workload is what to time a whole model on.
type workload struct{ promptTokens, decodeTokens, sequences, depth int }

type benchmark struct {
	*console
	threads int
	asJSON  bool
}

func (b benchmark) oneLayer(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "tritc-bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	shape, path := bench.BitNet2B4T(), filepath.Join(dir, "layer.trit")
	shape.Layers, shape.Vocab = 1, 0
	if err := shape.Write(ctx, path); err != nil {
		return err
	}
	return withFile(path, func(f *tritfmt.File) error { return b.kernels(ctx, "One layer of BitNet 2B4T's shape", f) })
}

func (b benchmark) kernels(ctx context.Context, title string, f *tritfmt.File) error {
	r, err := bench.Kernels(ctx, f, b.threads, 250*time.Millisecond)
	if err != nil {
		return err
	}
	if b.asJSON {
		fmt.Fprintln(b.stdout, toJSON(r))
		return nil
	}
	fmt.Fprintf(b.stdout, "%s: %d matrices, %s, mapped and verified.\n", title, r.Matrices, byteCount(r.Bytes))
	fmt.Fprint(b.stdout, "Every kernel agrees with generic. Speeds are in billions of weights a second.\n\n")
	fmt.Fprintf(b.stdout, "%-11s %9s %7s %11s %12s\n", "kernel", "1 thread", "GB/s", fmt.Sprint(r.Threads, " threads"), fmt.Sprint("batch of ", r.Batch))
	for _, k := range r.Kernels {
		fmt.Fprintf(b.stdout, "%-11s %9.1f %7.1f %11.1f %12.1f\n", k.Name, k.Single/1e9, k.Bytes/1e9, k.Threaded/1e9, k.Batch/1e9)
	}
	return nil
}

func (w workload) time(ctx context.Context, m *llm.Model) (prefill, decode bench.Phase, err error) {
	run := bench.Run{Model: m, Choice: defaultRequest()}
	if longest, limit := max(w.promptTokens, w.decodeTokens), m.Info().Context; longest > limit-w.depth {
		return prefill, decode, fmt.Errorf("%d tokens after %d is %w of %d", longest, w.depth, llm.ErrContextFull, limit)
	}
	if err = run.WarmUp(ctx, w.promptTokens); err == nil {
		err = run.Fill(ctx, w.sequences, w.depth)
	}
	if err == nil {
		prefill, err = run.Prompt(ctx, w.promptTokens)
	}
	if err == nil {
		decode, err = run.Decode(ctx, w.decodeTokens)
	}
	return prefill, decode, err
}

func (b benchmark) model(ctx context.Context, m *llm.Model, w workload) error {
	prefill, decode, err := w.time(ctx, m)
	if err != nil {
		return err
	}
	kernel, threads := m.Info().Kernel, m.Info().Workers
	if b.asJSON {
		seconds := func(p bench.Phase) map[string]float64 {
			return map[string]float64{
				"projections": p.Projections.Seconds(), "attention": p.Attention.Seconds(), "head": p.Head.Seconds(), "other": p.Other.Seconds(),
			}
		}
		fmt.Fprintln(b.stdout, toJSON(map[string]any{
			"kernel": kernel, "threads": threads, "prompt_tokens": w.promptTokens, "max_tokens": w.decodeTokens,
			"sequences": w.sequences, "depth": w.depth,
			"prefill_tokens_per_second": prefill.TokensPerSecond, "prefill_seconds": seconds(prefill),
			"decode_tokens_per_second": decode.TokensPerSecond, "decode_seconds": seconds(decode),
		}))
		return nil
	}
	fmt.Fprintf(b.stdout, "kernel %s, %d threads, %d decoding together\n\n", kernel, threads, w.sequences)
	fmt.Fprintf(b.stdout, "%-8s %7s %11s %9s %12s %10s %6s %6s\n", "", "tokens", "from depth", "tokens/s", "projections", "attention", "head", "other")
	row := func(name string, tokens int, p bench.Phase) {
		percent := 100 / float64(max(1, p.Projections+p.Attention+p.Head+p.Other))
		fmt.Fprintf(b.stdout, "%-8s %7d %11d %9.1f %11.0f%% %9.0f%% %5.0f%% %5.0f%%\n", name, tokens, w.depth, p.TokensPerSecond,
			percent*float64(p.Projections), percent*float64(p.Attention), percent*float64(p.Head), percent*float64(p.Other))
	}
	row("prefill", w.promptTokens, prefill)
	row("decode", w.sequences*w.decodeTokens, decode)
	if w.promptTokens > defaultPromptTokens && w.decodeTokens > 0 {
		fmt.Fprintf(b.stdout, "\nDecoding started at depth %d, not after the prompt. --depth %d times it there.\n", w.depth, w.depth+w.promptTokens)
	}
	return nil
}
