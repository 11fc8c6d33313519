package main

import (
	"bufio"
	"flag"
	"fmt"
	"io/fs"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

func tokenizeCommand() command {
	return command{
		name:     "tokenize",
		synopsis: "MODEL [TEXT] [flags]",
		summary:  "Show the tokens of a text",
		details:  "Each line is a token's id and its spelling. Without TEXT, the text is --file, or else standard input.",
		example:  `tritc tokenize bitnet.trit "The capital of France is"`,
		define: func(flags *flag.FlagSet) action {
			model, asJSON := modelFlag(flags), jsonFlag(flags)
			input := declareTextFlags(flags)
			other := flags.String("tokenizer", "", "a tokenizer's file or folder, to use that `PATH` in place of the model's own")
			bare := flags.Bool("no-bos", false, "leave out BOS, and any other token that the tokenizer adds around a text")
			return func(c *console, args []string) error {
				modelArgs, texts := input.split(args)
				path, err := model(modelArgs)
				if err != nil {
					return err
				}
				if len(texts) > 1 {
					return usagef("give one text, in quotes")
				}
				return withFile(path, func(f *tritfmt.File) error {
					t, err := loadTokenizer(f, *other)
					if err != nil {
						return err
					}
					texts, err := input.read(c.abortable(), c, texts, false)
					if err != nil {
						return err
					}
					return c.tokenize(t, texts[0], *bare, *asJSON)
				})
			}
		},
	}
}

// loadTokenizer loads the tokenizer at a path, or if that is "", the model's own. It reads no weight.
func loadTokenizer(f *tritfmt.File, path string) (*tokenizer.Tokenizer, error) {
	var files fs.FS
	var err error
	if path != "" {
		files, err = tokenizer.FS(path)
	} else {
		files, err = bundle.Find(f)
	}
	if err != nil {
		return nil, err
	}
	return tokenizer.LoadFS(files)
}

func (c *console) tokenize(t *tokenizer.Tokenizer, text string, bare, asJSON bool) error {
	encode := t.Encode
	if bare {
		encode = t.EncodePiece
	}
	ids, err := encode(text)
	if err != nil {
		return err
	}
	spellings := make([]string, len(ids))
	for i, id := range ids {
		spellings[i] = string(t.AppendBytes(nil, id))
	}
	if asJSON {
		fmt.Fprintln(c.stdout, toJSON(map[string]any{"count": len(ids), "ids": append([]int{}, ids...), "tokens": spellings}))
		return nil
	}
	out := bufio.NewWriter(c.stdout)
	for i, id := range ids {
		fmt.Fprintf(out, "%d\t%q\n", id, spellings[i])
	}
	return out.Flush()
}
