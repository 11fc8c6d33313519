package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path"
	"runtime/debug"
	"slices"

	v0 "github.com/tritfmt/tritfmt/cmd/tritc/internal/v0"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/sys/progress"
	"github.com/tritfmt/tritfmt/llm/hub"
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
			opts := &hub.Options{EmbedType: "f32"}
			input := pathFlags(flags, opts, "the checkpoint to read, a `SOURCE` as above")
			bundle := flags.Bool("bundle", false, "put the tokenizer inside the file, and write no folder")
			conversionFlags(flags, opts)
			return writeAction(input, opts, func(ctx context.Context, opts hub.Options) error {
				opts.NoBundle = !*bundle
				_, err := hub.Convert(ctx, *input, opts)
				return err
			})
		},
	}
}

// conversionFlags declares the flags that say how a checkpoint is converted.
func conversionFlags(flags *flag.FlagSet, opts *hub.Options) {
	verifyWrittenFlag(flags, opts)
	flags.BoolVar(&opts.Force, "force", false, "ternarise floats that are not marked as BitNet, which ruins an ordinary model")
	usage := "store two-dimensional dense tensors as `TYPE`: f32, bf16, or auto for bf16 where that is exact (default " + opts.EmbedType + ")"
	flags.Func("embed-dtype", usage, func(name string) error {
		if !slices.Contains([]string{"f32", "bf16", "auto"}, name) {
			return errors.New("want f32, bf16 or auto")
		}
		opts.EmbedType = name
		return nil
	})
	flags.Func("keep-dense", "leave the matrices that match `GLOB` unquantised; may be repeated", func(glob string) error {
		opts.KeepDense = append(opts.KeepDense, glob)
		_, err := path.Match(glob, "")
		return err
	})
}

func upgradeCommand() command {
	return command{
		name:     "upgrade",
		synopsis: "--input OLD --output NEW [--verify]",
		summary:  "Re-encode a version 0 file as version 1",
		details:  "The trits, scales and config stay as they are. NEW may be the same file as OLD.",
		example:  "tritc upgrade --input old.trit --output new.trit",
		define: func(flags *flag.FlagSet) action {
			opts := new(hub.Options)
			input := pathFlags(flags, opts, "the version 0 `FILE` to read")
			verifyWrittenFlag(flags, opts)
			return writeAction(input, opts, func(ctx context.Context, opts hub.Options) error { return upgrade(ctx, *input, opts) })
		},
	}
}

func upgrade(ctx context.Context, input string, opts hub.Options) error {
	ctx, begin := progress.WithStages(ctx, opts.Progress)
	job := convert.Options{Input: input, Output: opts.Output, Verify: opts.Verify, Stage: begin}
	result, err := convert.Reencode(ctx, v0.Read, job)
	if err == nil {
		result.Report(job, opts.Note, opts.Summary)
	}
	return err
}

// pathFlags declares --input and --output.
func pathFlags(flags *flag.FlagSet, opts *hub.Options, inputUsage string) (input *string) {
	flags.StringVar(&opts.Output, "output", "", "the .trit `FILE` to write")
	return flags.String("input", "", inputUsage)
}

func verifyWrittenFlag(flags *flag.FlagSet, opts *hub.Options) {
	flags.BoolVar(&opts.Verify, "verify", false, "check the new file, and compare every tensor with the source")
}

// A writeJob writes a .trit file, and reports through the options' callbacks.
type writeJob func(ctx context.Context, opts hub.Options) error

func writeAction(input *string, opts *hub.Options, job writeJob) action {
	return func(c *console, args []string) error {
		if *input == "" || opts.Output == "" {
			return usagef("--input and --output are both required")
		}
		if err := noArguments(args); err != nil {
			return err
		}
		return c.write(*opts, job)
	}
}

// write runs a job under a progress bar, and prints what it reports.
func (c *console) write(opts hub.Options, job writeJob) error {
	ctx, stop := c.interruptible()
	defer stop()
	// Only the tokenizer makes garbage, and with 250,000 tokens it would double the peak memory.
	defer debug.SetGCPercent(debug.SetGCPercent(25))
	// With very many experts, the tables of one pass must go back to the system before the next makes its own.
	const softLimit = 200 << 20
	usersLimit := debug.SetMemoryLimit(-1) // which only reads it
	debug.SetMemoryLimit(min(usersLimit, softLimit))
	defer debug.SetMemoryLimit(usersLimit)

	bar := c.newBar()
	defer bar.clear()
	opts.Progress = bar.show
	opts.Note = func(message string) {
		bar.clear()
		c.notef("%s", message)
	}
	opts.Summary = func(line string) {
		bar.clear()
		fmt.Fprintln(c.stdout, printable(line))
	}
	return job(ctx, opts)
}
