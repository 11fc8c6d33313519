package main

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/cmd/tritc/internal/export"
	"github.com/tritfmt/tritfmt/internal/sys/regular"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

func exportCommand() command {
	return command{
		name:     "export",
		synopsis: "--model FILE --output X.gguf|FOLDER",
		summary:  "Write a model for llama.cpp or for transformers",
		details: "A name that ends in .gguf gives one GGUF file. Any other gives a new folder with\n" +
			"safetensors. A model that the target would run wrongly is refused.",
		example: "tritc export --model bonsai.trit --output bonsai.gguf",
		define: func(flags *flag.FlagSet) action {
			output := flags.String("output", "", "the .gguf file or the folder to write, at `PATH`")
			named := flags.String("tokenizer", "", "a tokenizer's file or folder, to use that `PATH` in place of the model's own")
			bare := flags.Bool("no-tokenizer", false, "write the weights alone, for a program that brings token ids")
			withModel := modelAction(flags, func(c *console, path string, f *tritfmt.File) error {
				if *bare {
					return c.export(path, f, nil, *output)
				}
				files, err := tokenizerFiles(f, *named)
				if errors.Is(err, fs.ErrNotExist) && *named == "" {
					c.notef("warning: the model has no tokenizer, so the export has none; --tokenizer can name one")
				} else if err != nil {
					return err
				}
				return c.export(path, f, files, *output)
			})
			return func(c *console, args []string) error {
				switch strings.ToLower(filepath.Ext(*output)) {
				case ".safetensors", ".trit":
					return usagef("--output names a .gguf file, or the folder for safetensors")
				}
				if *output == "" {
					return usagef("--output is required")
				} else if *bare && *named != "" {
					return usagef("give --tokenizer or --no-tokenizer, not both")
				}
				return withModel(c, args)
			}
		},
	}
}

func tokenizerFiles(f *tritfmt.File, named string) (fs.FS, error) {
	if named != "" {
		return tokenizer.FS(named)
	}
	return bundle.Find(f)
}

func (c *console) export(path string, f *tritfmt.File, tokenizerFiles fs.FS, output string) error {
	_, model := f.Source()
	if old, err := os.Stat(output); err == nil && os.SameFile(old, model) {
		return fmt.Errorf("%s: the output is the model itself", output)
	}
	// Neither format has a hash, so damage would go unnoticed from here on.
	if _, err := c.verify(f); err != nil {
		return err
	}
	write := export.Folder
	if strings.EqualFold(filepath.Ext(output), ".gguf") {
		write = export.GGUF
	}
	ctx, stop := c.interruptible()
	defer stop()
	ctx, bar := c.withBar(ctx)
	bar.begin("writing")
	result, err := write(ctx, f, tokenizerFiles, output)
	if bar.clear(); err != nil {
		return regular.InFile(path, err)
	}
	for _, note := range result.Notes {
		c.notef("note: %s", note)
	}
	fmt.Fprintf(c.stdout, "wrote %s: %d tensors, %s\n", printable(output), result.Tensors, byteCount(result.Size))
	return nil
}
