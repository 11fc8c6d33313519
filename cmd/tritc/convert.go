package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path"

	"github.com/tritfmt/tritfmt"
	v0 "github.com/tritfmt/tritfmt/cmd/tritc/internal/v0"
	"github.com/tritfmt/tritfmt/internal/convert"
)

func convertCommand() command {
	return command{
		name:     "convert",
		synopsis: "--input SOURCE --output FILE [flags]",
		summary:  "Convert a safetensors or GGUF checkpoint to a .trit file",
		details: "SOURCE is a checkpoint's folder, a .safetensors or .gguf file, or ORG/NAME in the\n" +
			"local Hugging Face cache. For X.trit, the tokenizer goes into X.tokenizer/.",
		example: "tritc convert --input microsoft/bitnet-b1.58-2B-4T --output bitnet.trit --embed-dtype bf16",
		define: func(flags *flag.FlagSet) action {
			opts := writeFlags(flags, "the checkpoint to read, a `SOURCE` as above")
			flags.BoolVar(&opts.Force, "force", false, "ternarise floats that are not marked as BitNet, which ruins an ordinary model")
			flags.Func("embed-dtype", "store two-dimensional dense tensors as `TYPE`, f32 or bf16 (default f32)", func(name string) error {
				for _, opts.EmbedType = range []tritfmt.DType{tritfmt.F32, tritfmt.BF16} {
					if name == opts.EmbedType.String() {
						return nil
					}
				}
				return errors.New("want f32 or bf16")
			})
			flags.Func("keep-dense", "leave the projections that match `GLOB` unquantised; may be repeated", func(glob string) error {
				opts.KeepDense = append(opts.KeepDense, glob)
				_, err := path.Match(glob, "")
				return err
			})
			return writeAction(opts, convert.Convert)
		},
	}
}

func upgradeCommand() command {
	return command{
		name:     "upgrade",
		synopsis: "--input OLD --output NEW [--verify]",
		summary:  "Re-encode a version 0 file as version 1",
		details:  "The trits, scales and config stay as they are. NEW may be the same file as OLD.",
		example:  "tritc upgrade --input old.trit --output new.trit",
		define: func(flags *flag.FlagSet) action {
			return writeAction(writeFlags(flags, "the version 0 `FILE` to read"), func(ctx context.Context, opts convert.Options) (convert.Result, error) {
				return convert.Reencode(ctx, v0.Read, opts)
			})
		},
	}
}

// writeFlags declares the flags of a command that writes a model.
func writeFlags(flags *flag.FlagSet, inputUsage string) *convert.Options {
	opts := new(convert.Options)
	flags.StringVar(&opts.Input, "input", "", inputUsage)
	flags.StringVar(&opts.Output, "output", "", "the .trit `FILE` to write")
	flags.BoolVar(&opts.Verify, "verify", false, "check the new file, and compare every tensor with the source")
	return opts
}

func writeAction(opts *convert.Options, job func(context.Context, convert.Options) (convert.Result, error)) action {
	return func(c *console, args []string) error {
		if opts.Input == "" || opts.Output == "" {
			return usagef("--input and --output are both required")
		}
		if err := noArguments(args); err != nil {
			return err
		}
		ctx, stop := interruptible()
		defer stop()
		ctx, bar := c.withBar(ctx)
		opts.Stage = bar.begin
		result, err := job(ctx, *opts)
		bar.clear()
		if err == nil {
			printResult(c, opts, result)
		}
		return err
	}
}

func printResult(c *console, opts *convert.Options, result convert.Result) {
	for _, warning := range result.Warnings {
		c.notef("warning: %s", warning)
	}
	if result.Matrices == 0 && len(opts.KeepDense) == 0 {
		c.notef("warning: the model has no ternary projections, so every tensor is dense")
	}
	c.warnZeroMatrices(result.ZeroMatrices)
	if result.Widened > 0 {
		c.notef("note: BF16 embeddings were widened to F32; --embed-dtype bf16 would halve them without loss, saving %s", byteCount(result.Widened))
	}
	fmt.Fprintf(c.stdout, "wrote %s: %d tensors, %d ternary, %s\n", printable(opts.Output), result.Tensors, result.Matrices, byteCount(result.Size))
	if result.TokenizerDir != "" {
		fmt.Fprintf(c.stdout, "wrote %s\n", printable(result.TokenizerDir))
	}
	if opts.Verify {
		fmt.Fprintln(c.stdout, "verified: every tensor matches the source")
	}
}
