package main

import (
	"cmp"
	"flag"
	"slices"

	"github.com/tritfmt/tritfmt"
)

// parseAnywhere parses flags before and after the plain arguments, which it
// returns. Everything after "--" is plain.
func parseAnywhere(flags *flag.FlagSet, args []string) (plain []string, err error) {
	for {
		if err := flags.Parse(args); err != nil {
			return nil, err
		}
		rest := flags.Args()
		if parsed := args[:len(args)-len(rest)]; len(rest) == 0 || len(parsed) > 0 && parsed[len(parsed)-1] == "--" {
			return append(plain, rest...), nil
		}
		plain, args = append(plain, rest[0]), rest[1:]
	}
}

// modelFlag declares --model. The function it returns gives the one file that
// was named, by the flag or as a plain argument.
func modelFlag(flags *flag.FlagSet) func(args []string) (string, error) {
	path := flags.String("model", "", "the .trit `FILE`, which may also be a plain argument")
	return func(args []string) (string, error) {
		if *path != "" {
			args = append(slices.Clip(args), *path)
		}
		if len(args) != 1 {
			return "", usagef("name one .trit file, with --model or as an argument")
		}
		return args[0], nil
	}
}

func jsonFlag(flags *flag.FlagSet) *bool {
	return flags.Bool("json", false, "print one JSON object")
}

func noArguments(args []string) error {
	if len(args) > 0 {
		return usagef("unexpected argument %q", args[0])
	}
	return nil
}

// modelAction declares --model, and returns an action that lends the open file to use.
func modelAction(flags *flag.FlagSet, use func(c *console, path string, f *tritfmt.File) error) action {
	model := modelFlag(flags)
	return func(c *console, args []string) error {
		path, err := model(args)
		if err != nil {
			return err
		}
		return withFile(path, func(f *tritfmt.File) error { return use(c, path, f) })
	}
}

func withFile(path string, use func(*tritfmt.File) error) error {
	f, err := tritfmt.Open(path)
	if err != nil {
		return err
	}
	return cmp.Or(use(f), f.Close())
}
