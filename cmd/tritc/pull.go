package main

import (
	"context"
	"flag"
	"os"
	"path/filepath"

	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/checkpoint/hub"
	"github.com/tritfmt/tritfmt/internal/checkpoint/hub/download"
)

func pullCommand() command {
	return command{
		name:     "pull",
		synopsis: "ORG/NAME[@REVISION] [flags]",
		summary:  "Download a model from the Hugging Face Hub, and convert it",
		details: "The download and one bundled .trit file go into the Hugging Face cache. From then\n" +
			"on, run, chat and serve take the name. HF_ENDPOINT, HF_TOKEN and HTTPS_PROXY apply.",
		example: "tritc pull microsoft/bitnet-b1.58-2B-4T",
		define: func(flags *flag.FlagSet) action {
			opts := &convert.Options{Bundle: true, NarrowIfExact: true}
			conversionFlags(flags, opts)
			flags.StringVar(&opts.Output, "output", "", "write the converted model to `FILE` instead of the cache")
			revision := flags.String("revision", "", "the branch, tag or commit, as `REVISION` after the name (default main)")
			file := flags.String("file", "", "the `PATH` of the weights in the repository, if it has several")
			return func(c *console, args []string) error {
				if len(args) != 1 {
					return usagef("name one model, as ORG/NAME")
				}
				name, err := hub.ParseName(args[0])
				if err == nil && *revision != "" {
					if name.Revision != hub.Main && name.Revision != *revision {
						return usagef("the name and --revision give different revisions")
					}
					name, err = hub.ParseName(name.Repo + "@" + *revision)
				}
				if err != nil {
					return usageError{err}
				}
				return c.pull(name, *file, opts)
			}
		},
	}
}

func (c *console) pull(name hub.Name, file string, opts *convert.Options) (err error) {
	ctx, stop := c.interruptible()
	defer stop()
	if opts.Input, err = c.download(ctx, name, file); err != nil {
		return err
	}
	if opts.Output != "" {
		return runConversion(ctx, c, opts)
	}
	opts.Output = name.ConvertedPath()
	if err := os.MkdirAll(filepath.Dir(opts.Output), 0o777); err != nil {
		return err
	}
	if err := runConversion(ctx, c, opts); err != nil {
		return err
	}
	c.notef("run, chat and serve now take --model %v", name)
	return nil
}

func (c *console) download(ctx context.Context, name hub.Name, file string) (path string, err error) {
	client, err := download.FromEnvironment()
	if err != nil {
		return "", err
	}
	defer client.Close()
	ctx, bar := c.withBar(ctx)
	defer bar.clear()
	client.Note = func(message string) {
		bar.clear()
		c.notef("%s", message)
	}
	client.Begin = func(file string, size, present int64) {
		bar.clear()
		if present > 0 {
			c.notef("resuming %s at %s of %s", file, byteCount(present), byteCount(size))
		} else {
			c.notef("downloading %s, %s", file, byteCount(size))
		}
		bar.begin("download")
	}
	return client.Model(ctx, name, file)
}
