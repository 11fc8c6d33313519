package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path"
	"runtime/debug"

	"github.com/tritfmt/tritfmt"
	v0 "github.com/tritfmt/tritfmt/cmd/tritc/internal/v0"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
)

func convertCommand() command {
	return command{
		name:     "convert",
		synopsis: "--input SOURCE --output FILE [flags]",
		summary:  "Convert a safetensors or GGUF checkpoint to a .trit file",
		details: "SOURCE is a checkpoint's folder, a .safetensors or .gguf file, or ORG/NAME in the\n" +
			"local Hugging Face cache. For X.trit, the tokenizer goes into X.tokenizer/, or with\n" +
			"--bundle into the file itself.",
		example: "tritc convert --input microsoft/bitnet-b1.58-2B-4T --output bitnet.trit --embed-dtype bf16",
		define: func(flags *flag.FlagSet) action {
			opts := pathFlags(flags, "the checkpoint to read, a `SOURCE` as above")
			flags.BoolVar(&opts.Bundle, "bundle", false, "put the tokenizer inside the file, and write no folder")
			conversionFlags(flags, opts)
			return writeAction(opts, runConversion)
		},
	}
}

// conversionFlags declares the flags that say how a checkpoint is converted.
// The default of --embed-dtype is auto if opts.NarrowIfExact is set.
func conversionFlags(flags *flag.FlagSet, opts *convert.Options) {
	verifyWrittenFlag(flags, opts)
	flags.BoolVar(&opts.Force, "force", false, "ternarise floats that are not marked as BitNet, which ruins an ordinary model")
	usual := "f32"
	if opts.NarrowIfExact {
		usual = "auto"
	}
	usage := "store two-dimensional dense tensors as `TYPE`: f32, bf16, or auto for bf16 where that is exact (default " + usual + ")"
	flags.Func("embed-dtype", usage, func(name string) error {
		dtype, known := map[string]tritfmt.DType{"f32": tritfmt.F32, "bf16": tritfmt.BF16, "auto": tritfmt.F32}[name]
		if !known {
			return errors.New("want f32, bf16 or auto")
		}
		opts.EmbedType, opts.NarrowIfExact = dtype, name == "auto"
		return nil
	})
	flags.Func("keep-dense", "leave the matrices that match `GLOB` unquantised; may be repeated", func(glob string) error {
		opts.KeepDense = append(opts.KeepDense, glob)
		_, err := path.Match(glob, "")
		return err
	})
}

// runConversion converts a checkpoint under a progress bar, and prints the result.
func runConversion(ctx context.Context, c *console, opts *convert.Options) error {
	// Only the tokenizer makes garbage, and with 250,000 tokens it would double the peak memory.
	defer debug.SetGCPercent(debug.SetGCPercent(25))
	opts.CanRun = func(f *tritfmt.File) error {
		_, err := model.Load(f, model.Options{})
		return err
	}
	return runWriter(ctx, c, opts, convert.Convert)
}

func upgradeCommand() command {
	return command{
		name:     "upgrade",
		synopsis: "--input OLD --output NEW [--verify]",
		summary:  "Re-encode a version 0 file as version 1",
		details:  "The trits, scales and config stay as they are. NEW may be the same file as OLD.",
		example:  "tritc upgrade --input old.trit --output new.trit",
		define: func(flags *flag.FlagSet) action {
			opts := pathFlags(flags, "the version 0 `FILE` to read")
			verifyWrittenFlag(flags, opts)
			return writeAction(opts, runUpgrade)
		},
	}
}

func runUpgrade(ctx context.Context, c *console, opts *convert.Options) error {
	return runWriter(ctx, c, opts, func(ctx context.Context, opts convert.Options) (convert.Result, error) {
		return convert.Reencode(ctx, v0.Read, opts)
	})
}

// pathFlags declares --input and --output.
func pathFlags(flags *flag.FlagSet, inputUsage string) *convert.Options {
	opts := new(convert.Options)
	flags.StringVar(&opts.Input, "input", "", inputUsage)
	flags.StringVar(&opts.Output, "output", "", "the .trit `FILE` to write")
	return opts
}

func verifyWrittenFlag(flags *flag.FlagSet, opts *convert.Options) {
	flags.BoolVar(&opts.Verify, "verify", false, "check the new file, and compare every tensor with the source")
}

func writeAction(opts *convert.Options, job func(context.Context, *console, *convert.Options) error) action {
	return func(c *console, args []string) error {
		if opts.Input == "" || opts.Output == "" {
			return usagef("--input and --output are both required")
		}
		if err := noArguments(args); err != nil {
			return err
		}
		ctx, stop := c.interruptible()
		defer stop()
		return job(ctx, c, opts)
	}
}

func runWriter(ctx context.Context, c *console, opts *convert.Options, job func(context.Context, convert.Options) (convert.Result, error)) error {
	ctx, bar := c.withBar(ctx)
	opts.Stage = bar.begin
	result, err := job(ctx, *opts)
	bar.clear()
	if err == nil {
		printResult(c, opts, result)
	}
	return err
}

func printResult(c *console, opts *convert.Options, result convert.Result) {
	for _, warning := range result.Warnings {
		c.notef("warning: %s", warning)
	}
	if result.Matrices == 0 && len(opts.KeepDense) == 0 {
		c.notef("warning: the model has no ternary projections, so every tensor is dense")
	}
	c.warnZeroMatrices(result.ZeroMatrices)
	for _, note := range result.Notes {
		c.notef("note: %s", note)
	}
	if result.DraftMatrices > 0 {
		c.notef("note: %d matrices of the draft block were rounded to nine levels, which changes no token; --keep-dense 'mtp.*' keeps them exact", result.DraftMatrices)
	}
	if result.Widened > 0 {
		c.notef("note: BF16 embeddings were widened to F32; --embed-dtype bf16 would halve them without loss, saving %s", byteCount(result.Widened))
	}
	fmt.Fprintf(c.stdout, "wrote %s: %d tensors, %d ternary%s, %s\n", printable(opts.Output), result.Tensors, result.Matrices, groupedText(result.Grouped), byteCount(result.Size))
	if result.Bundled > 0 {
		fmt.Fprintf(c.stdout, "bundled the tokenizer's %d files\n", result.Bundled)
	}
	if result.TokenizerDir != "" {
		fmt.Fprintf(c.stdout, "wrote %s\n", printable(result.TokenizerDir))
	}
	if r := result.Rounding; r.Matrices > 0 {
		total, worst := r.Errors()
		fmt.Fprintf(c.stdout, "rounded %d matrices: relative RMS error %.1f%%, at worst %.1f%% in %s\n", r.Matrices, 100*total, 100*worst, printable(r.Worst))
	}
	if opts.Verify && result.Rounding.Matrices+result.DraftMatrices > 0 {
		fmt.Fprintln(c.stdout, "verified: every tensor matches the source, once that is rounded")
	} else if opts.Verify {
		fmt.Fprintln(c.stdout, "verified: every tensor matches the source")
	}
}
