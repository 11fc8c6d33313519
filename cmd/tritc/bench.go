package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/bench"
	"github.com/tritfmt/tritfmt/internal/model"
	"github.com/tritfmt/tritfmt/internal/pool"
)

func benchCommand() command {
	return command{
		name:     "bench",
		synopsis: "[--model FILE] [--prompt-tokens P] [--max-tokens G] [flags]",
		summary:  "Check and time the kernels, or time a whole model",
		details: "Without a file, it makes one layer of BitNet 2B4T's shape. With either token\n" +
			"flag, it times the file's model on made-up tokens instead of its matrices.",
		example: "tritc bench --model bitnet.trit --threads 2 --prompt-tokens 128 --max-tokens 64",
		define: func(flags *flag.FlagSet) action {
			modelPath, threads, asJSON := modelFlag(flags), threadsFlag(flags), jsonFlag(flags)
			promptTokens := countFlag(flags, "prompt-tokens", 128, "time a prompt of `P` tokens")
			decodeTokens := countFlag(flags, "max-tokens", 64, "time decoding `G` tokens from an empty context")
			return func(c *console, args []string) error {
				ctx, stop := interruptible()
				defer stop()
				b := benchmark{c, *threads, *asJSON}
				wholeModel := wasSet(flags, "prompt-tokens") || wasSet(flags, "max-tokens")
				if len(args) == 0 && !wasSet(flags, "model") && !wholeModel {
					return b.oneLayer(ctx)
				}
				path, err := modelPath(args)
				if err != nil {
					return err
				}
				return withFile(path, func(f *tritfmt.File) error {
					if !wholeModel {
						return inFile(path, b.kernels(ctx, printable(path), f))
					}
					return withSession(path, f, *threads, func(s *model.Session) error {
						return b.model(ctx, s, *promptTokens, *decodeTokens)
					})
				})
			}
		},
	}
}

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

func (b benchmark) model(ctx context.Context, s *model.Session, promptTokens, decodeTokens int) error {
	prefill, decode, err := bench.Model(ctx, s, promptTokens, decodeTokens)
	if err != nil {
		return err
	}
	kernel, threads := tritfmt.Kernels()[0], pool.Size(b.threads)
	if b.asJSON {
		seconds := func(p bench.Phase) map[string]float64 {
			return map[string]float64{
				"projections": p.Projections.Seconds(), "attention": p.Attention.Seconds(), "head": p.Head.Seconds(), "other": p.Other.Seconds(),
			}
		}
		fmt.Fprintln(b.stdout, toJSON(map[string]any{
			"kernel": kernel, "threads": threads, "prompt_tokens": promptTokens, "max_tokens": decodeTokens,
			"prefill_tokens_per_second": prefill.TokensPerSecond, "prefill_seconds": seconds(prefill),
			"decode_tokens_per_second": decode.TokensPerSecond, "decode_seconds": seconds(decode),
		}))
		return nil
	}
	fmt.Fprintf(b.stdout, "kernel %s, %d threads\n\n", kernel, threads)
	fmt.Fprintf(b.stdout, "%-8s %7s %9s %12s %10s %6s %6s\n", "", "tokens", "tokens/s", "projections", "attention", "head", "other")
	row := func(name string, tokens int, p bench.Phase) {
		percent := 100 / float64(max(1, p.Projections+p.Attention+p.Head+p.Other))
		fmt.Fprintf(b.stdout, "%-8s %7d %9.1f %11.0f%% %9.0f%% %5.0f%% %5.0f%%\n", name, tokens, p.TokensPerSecond,
			percent*float64(p.Projections), percent*float64(p.Attention), percent*float64(p.Head), percent*float64(p.Other))
	}
	row("prefill", promptTokens, prefill)
	row("decode", decodeTokens, decode)
	return nil
}
