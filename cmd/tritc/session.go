package main

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"unicode"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/convert"
	"github.com/tritfmt/tritfmt/internal/generate"
	"github.com/tritfmt/tritfmt/internal/mmap"
	"github.com/tritfmt/tritfmt/internal/model"
	"github.com/tritfmt/tritfmt/internal/tokenizer"
)

// countFlag declares a flag that takes a whole number, zero or more.
func countFlag(flags *flag.FlagSet, name string, value int, usage string) *int {
	flags.Var((*count)(&value), name, usage)
	return &value
}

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

func threadsFlag(flags *flag.FlagSet) *int {
	return countFlag(flags, "threads", 0, "use at most `N` threads; 0 is one for each CPU")
}

// wasSet reports whether the command line gave the flag.
func wasSet(flags *flag.FlagSet, name string) (set bool) {
	flags.Visit(func(f *flag.Flag) { set = set || f.Name == name })
	return set
}

// inFile puts path before an error that does not name it yet.
func inFile(path string, err error) error {
	if err == nil || strings.HasPrefix(err.Error(), path+": ") {
		return err
	}
	return fmt.Errorf("%s: %w", path, err)
}

// withSession lends an empty session of the model in f to use.
func withSession(path string, f *tritfmt.File, threads int, use func(*model.Session) error) error {
	engine, err := tritfmt.NewEngine(tritfmt.Options{Workers: threads})
	if err != nil {
		return err
	}
	defer engine.Close()
	var m *model.Model
	err = mmap.Guard(func() (err error) {
		if m, err = model.Load(f, engine); err != nil {
			return err
		}
		return use(m.NewSession(engine))
	})
	if m == nil || errors.Is(err, mmap.ErrFault) {
		return inFile(path, err)
	}
	return err
}

// generateFlags is what run and chat have in common.
type generateFlags struct {
	flags                    *flag.FlagSet
	model                    func(args []string) (string, error)
	tokenizer                *string
	threads, topK, maxTokens *int
	verify                   *bool
	opts                     generate.Options
}

func declareGenerateFlags(flags *flag.FlagSet, maxTokens int) *generateFlags {
	g := &generateFlags{
		flags:     flags,
		model:     modelFlag(flags),
		tokenizer: flags.String("tokenizer", "", "a tokenizer.json or its folder, if that `PATH` is not X.tokenizer beside X.trit"),
		threads:   threadsFlag(flags),
		topK:      countFlag(flags, "top-k", 40, "choose among the `K` likeliest tokens; 0 is all"),
		maxTokens: countFlag(flags, "max-tokens", maxTokens, "stop after `N` tokens"),
		verify:    flags.Bool("verify", false, "check the file's hash too; the planes are always checked"),
	}
	flags.Float64Var(&g.opts.Temperature, "temperature", 0.7, "divide the logits by `T`; 0 always takes the likeliest token")
	flags.Float64Var(&g.opts.TopP, "top-p", 0.95, "choose among the fewest tokens that have probability `P`")
	flags.Uint64Var(&g.opts.Seed, "seed", 0, "seed the choices with `N`; without it they differ each time")
	return g
}

// withGenerator checks the flags, and lends the loaded model and its tokenizer to use.
func (g *generateFlags) withGenerator(c *console, args []string, use func(*generate.Generator, *tokenizer.Tokenizer) error) error {
	path, err := g.model(args)
	switch o := g.opts; {
	case err != nil:
		return err
	case !(o.Temperature >= 0 && o.Temperature <= math.MaxFloat32):
		return usagef("--temperature must be 0 or more")
	case !(o.TopP >= 0 && o.TopP <= 1):
		return usagef("--top-p must be from 0 to 1")
	}
	g.opts.TopK, g.opts.MaxTokens = *g.topK, *g.maxTokens
	if !wasSet(g.flags, "seed") {
		g.opts.Seed = rand.Uint64()
	}
	return withFile(path, func(f *tritfmt.File) error {
		if *g.verify {
			if _, err := c.verify(f); err != nil {
				return err
			}
		}
		return withSession(path, f, *g.threads, func(session *model.Session) error {
			t, err := tokenizer.Load(cmp.Or(*g.tokenizer, convert.TokenizerDir(path)))
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%w; name the model's tokenizer.json with --tokenizer", err)
			} else if err != nil {
				return err
			}
			return use(generate.New(session, t, g.opts), t)
		})
	})
}

// modelText returns where to stream what a model says. The words come from a
// file, so on a terminal their control characters are escaped.
func (c *console) modelText() io.Writer {
	if results, ok := c.stdout.(*checkedWriter); ok && isTerminal(results.w) {
		return controlEscaper{c.stdout}
	}
	return c.stdout
}

// A controlEscaper must be given whole characters.
type controlEscaper struct{ w io.Writer }

func (e controlEscaper) Write(p []byte) (int, error) {
	isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
	if !bytes.ContainsFunc(p, isControl) {
		return e.w.Write(p)
	}
	var text strings.Builder
	for _, r := range string(p) {
		if isControl(r) {
			text.WriteString(printable(string(r)))
		} else {
			text.WriteRune(r)
		}
	}
	_, err := io.WriteString(e.w, text.String())
	return len(p), err
}
