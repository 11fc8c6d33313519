package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/llm"
)

// modelFlags say which model to load, and how. Every command that runs a model has them.
type modelFlags struct {
	path    func(args []string) (string, error)
	options llm.Options
	verify  bool
	builtIn []byte // a model to use in place of a file
}

// declareRuntimeFlags declares all but those about the tokenizer and the hash.
func declareRuntimeFlags(flags *flag.FlagSet) *modelFlags {
	m := &modelFlags{path: modelFlag(flags)}
	o := &m.options
	flags.Var((*count)(&o.Workers), "threads", "use at most `N` threads; 0 is one for each CPU, or beyond eight each core")
	flags.Var((*byteSize)(&o.CacheBytes), "cache-size", "remember at most `SIZE` of all sequences, such as 500MB; 0 is 2GiB or one context")
	flags.Var((*cacheType)(o), "kv", "store keys and values as `TYPE`; f16 and then int8 are smaller and faster at length, and change logits slightly")
	flags.Var(&either{&o.BlockActivations, "auto", "block"}, "activations", "`MODE` block rounds activations in small blocks, for a model trained in floats")
	flags.BoolVar(&o.NoScreen, "no-screen", false, "save the memory of the head's screen and other copies of weights; the tokens are the same")
	return m
}

func declareModelFlags(flags *flag.FlagSet) *modelFlags {
	m := declareRuntimeFlags(flags)
	flags.StringVar(&m.options.Tokenizer, "tokenizer", "", "a tokenizer's file or folder, to use that `PATH` in place of the model's own")
	flags.BoolVar(&m.options.NoDrafts, "no-drafts", false, "never guess tokens ahead; the tokens are the same")
	flags.BoolVar(&m.verify, "verify", false, "check the whole file first, with its hash")
	return m
}

// declareWriterFlags adds those of a command that generates text.
func declareWriterFlags(flags *flag.FlagSet) *modelFlags {
	m := declareModelFlags(flags)
	flags.StringVar(&m.options.Draft, "draft", "", "guess tokens ahead with a smaller `MODEL` of the same vocabulary; the tokens are the same")
	flags.StringVar(&m.options.CacheDir, "cache-dir", "", "keep what was computed of prompts in the folder `DIR`, for later processes; the tokens are the same")
	flags.Var((*byteSize)(&m.options.CacheDirBytes), "cache-dir-size", "keep at most `SIZE` in --cache-dir; 0 is 10GiB")
	return m
}

// findDraft gives --draft the meaning, the errors and the checks of --model.
func (m *modelFlags) findDraft(c *console) error {
	if m.options.Draft == "" || m.options.NoDrafts {
		return nil
	}
	m.options.Draft = modelPath(m.options.Draft)
	return withFile(m.options.Draft, func(f *tritfmt.File) error { return m.verifyIfAsked(c, f) })
}

func (m *modelFlags) verifyIfAsked(c *console, f *tritfmt.File) error {
	if !m.verify {
		return nil
	}
	_, err := c.verify(f)
	return err
}

// with lends the loaded model to use.
func (m *modelFlags) with(c *console, args []string, use func(*llm.Model) error) error {
	if m.builtIn != nil {
		f, err := tritfmt.Parse(m.builtIn)
		if err != nil {
			return err
		}
		return m.withLoaded(c, f, use)
	}
	path, err := m.path(args)
	if err != nil {
		return err
	}
	return withFile(path, func(f *tritfmt.File) error { return m.withLoaded(c, f, use) })
}

func (m *modelFlags) withLoaded(c *console, f *tritfmt.File, use func(*llm.Model) error) error {
	if err := m.verifyIfAsked(c, f); err != nil {
		return err
	}
	if err := m.findDraft(c); err != nil {
		return fmt.Errorf("draft model: %w", err)
	}
	m.options.Logger = slog.New(warningPrinter{c})
	model, err := llm.New(f, nil, m.options)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; name the model's tokenizer.json with --tokenizer", err)
	} else if err != nil {
		return err
	}
	defer func() { _ = model.Close() }() // it only borrows the file, so this cannot fail
	for _, warning := range model.Info().Warnings {
		c.notef("warning: %s", warning)
	}
	return use(model)
}

// An either is a flag with two values, of which the second sets a bool.
type either struct {
	isSecond      *bool
	first, second string
}

func (e *either) String() string {
	if e.isSecond != nil && *e.isSecond {
		return e.second
	}
	return e.first
}

func (e *either) Set(text string) error {
	if text != e.first && text != e.second {
		return fmt.Errorf("want %s or %s", e.first, e.second)
	}
	*e.isSecond = text == e.second
	return nil
}

// A cacheType is the flag that chooses how keys and values are stored.
type cacheType llm.Options

func (c *cacheType) String() string {
	switch {
	case c.Int8Cache:
		return "int8"
	case c.HalfCache:
		return "f16"
	default:
		return "f32"
	}
}

func (c *cacheType) Set(text string) error {
	c.HalfCache = text == "f16"
	c.Int8Cache = text == "int8"
	if c.String() != text {
		return errors.New("want f32, f16 or int8")
	}
	return nil
}

// A byteSize is a flag such as 4096, 500MB or 1.5GiB.
type byteSize int64

func (b *byteSize) String() string { return strconv.FormatInt(int64(*b), 10) }

func (b *byteSize) Set(text string) error {
	parts := regexp.MustCompile(`^(\d{1,12}(?:\.\d+)?) ?(?:([KMGT])(I?))?B?$`).FindStringSubmatch(strings.ToUpper(text))
	if parts == nil {
		return errors.New("want a size such as 500MB or 2GiB")
	}
	size, _ := strconv.ParseFloat(parts[1], 64) // the pattern has checked it
	base := map[string]float64{"": 1000, "I": 1024}[parts[3]]
	*b = byteSize(min(math.Ceil(size*math.Pow(base, float64(strings.Index("-KMGT", cmp.Or(parts[2], "-"))))), 1<<62))
	return nil
}
