package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/hub"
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
	path := flags.String("model", "", "the .trit `FILE`, or a name that was pulled; it may also be a plain argument")
	return func(args []string) (string, error) {
		if *path != "" {
			args = append(slices.Clip(args), *path)
		}
		if len(args) != 1 {
			return "", usagef("name one .trit file, with --model or as an argument")
		}
		return modelPath(args[0]), nil
	}
}

// modelPath returns the file that pull made for a model's name, unless a file has that name.
func modelPath(name string) string {
	if _, err := os.Lstat(name); err != nil {
		if path, ok := hub.Converted(name); ok {
			return path
		}
	}
	return name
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
		return advise(path, err)
	}
	return cmp.Or(use(f), f.Close())
}

// A count is a flag that takes a whole number, zero or more.
type count int

func (c *count) String() string { return strconv.Itoa(int(*c)) }

func (c *count) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return errors.New("want a whole number, 0 or more")
	}
	*c = count(n)
	return nil
}

// wasSet reports whether the command line gave the flag.
func wasSet(flags *flag.FlagSet, name string) (set bool) {
	flags.Visit(func(f *flag.Flag) { set = set || f.Name == name })
	return set
}

// advise adds what to do if a path that did not open is a checkpoint, or a model's name.
func advise(path string, err error) error {
	_, notName := hub.ParseName(path)
	_, noConfig := os.Stat(filepath.Join(path, "config.json"))
	switch ext := filepath.Ext(path); {
	case noConfig == nil, errors.Is(err, tritfmt.ErrFormat) && (ext == ".gguf" || ext == ".safetensors"):
		return fmt.Errorf("%w; make a .trit file from it with 'tritc convert'", err)
	case errors.Is(err, fs.ErrNotExist) && notName == nil && strings.Contains(path, "/") && ext != ".trit":
		return fmt.Errorf("%w; if that is a model's name, run 'tritc pull %s' first", err, path)
	}
	return err
}
