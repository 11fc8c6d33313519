package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"strconv"
	"strings"

	"github.com/tritfmt/tritfmt/llm"
)

func embedCommand() command {
	return command{
		name:     "embed",
		synopsis: "MODEL [TEXT]... [flags]",
		summary:  "Turn texts into vectors",
		details: "Each TEXT gives a vector of length 1, as a line of numbers. Without any, the text is\n" +
			"--file, or else standard input.",
		example: `tritc embed embedder.trit "a first text" "a second" --json`,
		define: func(flags *flag.FlagSet) action {
			model, asJSON := declareModelFlags(flags), jsonFlag(flags)
			input := declareTextFlags(flags)
			eachLine := flags.Bool("lines", false, "take each line of --file or standard input as a text")
			return func(c *console, args []string) error {
				ctx := c.abortable()
				modelArgs, texts := input.split(args)
				return model.with(c, modelArgs, func(m *llm.Model) error {
					texts, err := input.read(ctx, c, texts, *eachLine)
					if err != nil {
						return err
					}
					return c.embed(ctx, m, texts, *asJSON)
				})
			}
		},
	}
}

func (c *console) embed(ctx context.Context, m *llm.Model, texts []string, asJSON bool) error {
	vectors, err := m.EmbedAll(ctx, texts)
	if err != nil {
		return err
	}
	if asJSON {
		fmt.Fprintln(c.stdout, toJSON(map[string]any{"embeddings": vectors}))
		return nil
	}
	out := bufio.NewWriter(c.stdout)
	for _, vector := range vectors {
		numbers := make([]string, len(vector))
		for i, v := range vector {
			numbers[i] = strconv.FormatFloat(float64(v), 'g', -1, 32)
		}
		fmt.Fprintln(out, strings.Join(numbers, " "))
	}
	return out.Flush()
}
