package main

import (
	"cmp"
	"context"
	"flag"
	"strings"
)

// textFlags say where a command's texts come from: the arguments after the model, a file, or standard input.
type textFlags struct {
	flags *flag.FlagSet
	file  string
}

func declareTextFlags(flags *flag.FlagSet) *textFlags {
	t := &textFlags{flags: flags}
	flags.StringVar(&t.file, "file", "", "read the text at `PATH`, in UTF-8; - is standard input")
	return t
}

// split parts the plain arguments into the model, unless --model names it, and the texts.
func (t *textFlags) split(args []string) (model, texts []string) {
	if len(args) == 0 || wasSet(t.flags, "model") {
		return nil, args
	}
	return args[:1], args[1:]
}

// read returns the given texts, or if there are none, the input: whole, or as its lines.
func (t *textFlags) read(ctx context.Context, c *console, given []string, eachLine bool) (texts []string, err error) {
	if len(given) > 0 && t.file != "" {
		return nil, usagef("give the text as an argument or with --file, not both")
	}
	for _, text := range given {
		if err := checkUTF8(text); err != nil {
			return nil, err
		}
	}
	if len(given) > 0 {
		return given, nil
	}
	input, err := c.readText(ctx, cmp.Or(t.file, "-"), maxTextBytes)
	input = withPlainLineEnds(input)
	if !eachLine {
		return []string{input}, err
	}
	for line := range strings.Lines(input) {
		texts = append(texts, strings.TrimSuffix(line, "\n"))
	}
	return texts, err
}
