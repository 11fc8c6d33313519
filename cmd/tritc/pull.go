package main

import (
	"context"
	"flag"

	cache "github.com/tritfmt/tritfmt/internal/checkpoint/hub"
	"github.com/tritfmt/tritfmt/internal/checkpoint/hub/download"
	"github.com/tritfmt/tritfmt/llm/hub"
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
			opts := &hub.Options{Refresh: true, EmbedType: "auto"}
			conversionFlags(flags, opts)
			flags.StringVar(&opts.Output, "output", "", "write the converted model to `FILE` instead of the cache")
			flags.StringVar(&opts.Revision, "revision", "", "the branch, tag or commit, as `REVISION` after the name (default main)")
			flags.StringVar(&opts.File, "file", "", "the `PATH` of the weights in the repository, if it has several")
			return func(c *console, args []string) error {
				if len(args) != 1 {
					return usagef("name one model, as ORG/NAME")
				}
				name, err := cache.ParseNameAt(args[0], opts.Revision)
				if err != nil {
					return usageError{err}
				}
				return c.pull(name, *opts)
			}
		},
	}
}

func (c *console) pull(name cache.Name, opts hub.Options) error {
	if err := download.AdoptAllProxy(); err != nil {
		return err
	}
	err := c.write(opts, func(ctx context.Context, opts hub.Options) error {
		_, err := hub.Pull(ctx, name.String(), opts)
		return err
	})
	if err == nil && opts.Output == "" {
		c.notef("run, chat and serve now take --model %v", name)
	}
	return err
}
