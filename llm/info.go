package llm

import (
	"fmt"
	"slices"
	"time"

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
		Vocab: w.Vocab, Context: w.Context, Width: w.Hidden, Kernel: m.kernel.String(), Workers: workers,
		CacheBytes: cache.Budget(), CacheTokens: cache.Fits(w.Context),
	}
	warnf := func(format string, args ...any) {
		m.info.Warnings = append(m.info.Warnings, fmt.Sprintf(format, args...))
	}
	// Embeddings are often padded to a round number, but not by this much.
	const padding = 128
	if t := m.text.tokenizer; t != nil && (t.Size() < w.Vocab*3/4-padding || t.Size() > w.Vocab+padding) {
		warnf("the tokenizer has %d tokens and the model has %d; is this its tokenizer?", t.Size(), w.Vocab)
	}
	if file, memory := m.source.opened, sysmem.Limit(); file != nil && memory > 0 && file.Size() > memory {
		warnf("the model takes %s, but there are only %s of memory, so it may run at the speed of the disk", sysmem.Text(file.Size()), sysmem.Text(memory))
	}
}

// Stats describes a model's work, as it stood after a recent pass over the weights.
type Stats struct {
	Running    int   // calls that have room in the cache
	Waiting    int   // calls that do not, or have not begun
	CacheBytes int64 // in use, by calls and by finished sequences that may be reused
	Preparing  bool  // the head's screen is being built, on a thread of its own

	// The rest add up from the start.
	Passes   int64
	Tokens   int64 // that went through a pass, wrong drafts included
	Screened int64 // positions whose logits did not take the full head

	// Where the passes spent their time. Attention includes recurrent layers.
	Projections, Attention, Head, Other time.Duration
}

// Stats returns the model's figures. It does not wait for a pass.
func (m *Model) Stats() Stats {
	s := m.scheduler.Stats()
	return Stats{
		Running: s.Running, Waiting: s.Waiting, CacheBytes: s.CacheBytes, Preparing: s.Preparing,
		Passes: s.Passes, Tokens: s.Tokens, Screened: s.Screened,
		Projections: s.Profile.Projections, Attention: s.Profile.Attention, Head: s.Profile.Head, Other: s.Profile.Other,
	}
}
