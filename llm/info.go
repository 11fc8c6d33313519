package llm

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

// Info describes a loaded model.
type Info struct {
	Vocab       int // token ids, and so the length of the logits
	Context     int // the most tokens in a prompt and its continuation
	Width       int // the length of an embedding
	Kernel      string
	Workers     int
	CacheBytes  int64    // the cache's budget
	CacheTokens int      // the longest sequence that fits that budget, up to Context
	Warnings    []string // what a person should know; they may hold untrusted text

	Name      string // the name that it was pulled by, or else its file's without .trit; "" if it has no file
	EndTokens []int  // those that end any continuation, in ascending order; a chat template may add to them
	Sampling  Sampling
}

// Sampling is what a model's authors recommend for the fields of a [Request] that have these names.
// Where they say nothing, it is nil. No request uses it by default.
type Sampling struct {
	Temperature *float64
	TopK        *int
	TopP        *float64
	MinP        *float64
}

// Info describes the model, as it was loaded.
func (m *Model) Info() Info {
	info := m.info
	info.Warnings = slices.Clone(info.Warnings)
	info.EndTokens = slices.Clone(info.EndTokens)
	if t := m.text.tokenizer; t != nil {
		own := t.Generation()
		info.Sampling = Sampling{Temperature: own.Temperature, TopK: own.TopK, TopP: own.TopP, MinP: own.MinP}
	}
	return info
}

func (m *Model) describe(workers int, cache *kv.Cache) {
	w := m.weights
	m.info = Info{
		Vocab:       w.Vocab,
		Context:     w.Context,
		Width:       w.Hidden,
		Kernel:      m.kernel.String(),
		Workers:     workers,
		CacheBytes:  cache.Budget(),
		CacheTokens: cache.Fits(w.Context),
		Name:        nameOf(m.source.path),
		EndTokens:   m.endTokens(),
	}
	warnf := func(format string, args ...any) {
		m.info.Warnings = append(m.info.Warnings, fmt.Sprintf(format, args...))
	}
	if t := m.text.tokenizer; t != nil && !sizesAgree(t.Size(), w.Vocab) {
		warnf("the tokenizer has %d tokens and the model has %d; is this its tokenizer?", t.Size(), w.Vocab)
	}
	memory := sysmem.Limit()
	if file := m.source.opened; file != nil && memory > 0 && file.Size() > memory {
		warnf("the model takes %s, but there are only %s of memory, so it may run at the speed of the disk", sysmem.Text(file.Size()), sysmem.Text(memory))
	}
}

// pulledPath matches where a pull leaves a model, in the Hugging Face cache.
var pulledPath = regexp.MustCompile(`(?:^|/)models--([^/]+)/tritfmt/(.+)\.trit$`)

func nameOf(path string) string {
	pulled := pulledPath.FindStringSubmatch(filepath.ToSlash(path))
	if pulled == nil {
		_, file := filepath.Split(path)
		return strings.TrimSuffix(file, ".trit")
	}
	repository := strings.Replace(pulled[1], "--", "/", 1)
	return strings.TrimSuffix(repository+"@"+pulled[2], "@main")
}

func (m *Model) endTokens() []int {
	ends := slices.Clone(m.weights.EndTokens)
	if t := m.text.tokenizer; t != nil {
		ends = append(ends, t.EndTokens()...)
	}
	slices.Sort(ends)
	return slices.Compact(ends)
}

// sizesAgree reports whether a tokenizer can be a model's. Embeddings are often padded to a round number.
func sizesAgree(tokens, vocab int) bool {
	const padding = 128
	return tokens >= vocab*3/4-padding && tokens <= vocab+padding
}
