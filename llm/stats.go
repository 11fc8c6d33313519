package llm

import (
	"cmp"
	"time"
)

// Stats describes a model's work, as it stood after a recent forward pass.
type Stats struct {
	Running    int   // calls that have room in the cache
	Waiting    int   // calls that do not, or have not begun
	CacheBytes int64 // in use, by calls and by finished sequences that may be reused
	Preparing  bool  // the head's screen is being built, on a thread of its own

	// The rest add up from the start.
	Passes   int64
	Tokens   int64 // that went through the model, wrong drafts included
	Screened int64 // positions whose logits did not take the full head

	// Where the forward passes spent their time. Attention includes recurrent layers.
	Projections, Attention, Head, Other time.Duration

	Guessed int64 // tokens of drafts that went through the model
	Drafted int64 // those that were right, and so were kept
}

// Stats returns the model's figures. It does not wait for a forward pass.
func (m *Model) Stats() Stats {
	s := m.scheduler.Stats()
	return Stats{
		Running:     s.Running,
		Waiting:     s.Waiting,
		CacheBytes:  s.CacheBytes,
		Preparing:   s.Preparing,
		Passes:      s.Passes,
		Tokens:      s.Tokens,
		Screened:    s.Screened,
		Projections: s.Profile.Projections,
		Attention:   s.Profile.Attention,
		Head:        s.Profile.Head,
		Other:       s.Profile.Other,
		Guessed:     s.Guessed,
		Drafted:     s.Drafted,
	}
}

// Err returns nil while calls can succeed. Otherwise it returns why none will again: [ErrClosed],
// [ErrFileChanged], or an internal error in a forward pass. It never waits.
func (m *Model) Err() error { return cmp.Or(m.source.glance(), m.scheduler.Err()) }
