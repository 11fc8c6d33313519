package llm

import (
	"fmt"
	"slices"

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
}

// Info describes the model, as it was loaded.
func (m *Model) Info() Info {
	info := m.info
	info.Warnings = slices.Clone(info.Warnings)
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

// sizesAgree reports whether a tokenizer can be a model's. Embeddings are often padded to a round number.
func sizesAgree(tokens, vocab int) bool {
	const padding = 128
	return tokens >= vocab*3/4-padding && tokens <= vocab+padding
}
