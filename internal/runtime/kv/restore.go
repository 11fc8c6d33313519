package kv

import "github.com/tritfmt/tritfmt/internal/sys/sysmem"

// A Prefix is what takes a sequence on to more tokens without a forward pass.
// It leaves out the pages that the sequence has filled already, and their panes.
type Prefix struct {
	Length int
	Pages  [][]byte  // up to the one with the last token
	Panes  [][]byte  // likewise, from the start of the window at the earliest
	State  []float32 // nil unless the model is recurrent
}

// Panes returns the pages, from first up to end, whose panes it takes to go on after length tokens.
func (l Layout) Panes(length int) (first, end int) {
	run := l.windowOf(length)
	return run.first, run.end
}

// NewState returns memory for a Prefix's state, and the same as bytes.
func (l Layout) NewState() (state []float32, data []byte) {
	state = sysmem.Large[float32](l.StateFloats)
	return state, bytesOf(state)
}

// LendBlanks returns, for writing, the pages of a Prefix of up to length tokens, which must be reserved.
// A page that has tokens already is not lent, and its Data is nil. Until Return, the sequence
// may be closed but must not go through a forward pass.
func (s *Sequence) LendBlanks(length int) Loan {
	var parts []Part
	for _, p := range s.pages[s.length/PageTokens : pagesFor(length)] {
		part := Part{Kind: Page, End: min(length, p.start()+PageTokens)}
		if p.empty() {
			part.Data = p.data
		}
		parts = append(parts, part)
	}
	return s.cache.newLoan(parts)
}

// Restore takes a sequence on to a longer prefix of its tokens, whose memory it keeps.
func (s *Sequence) Restore(tokens []int, prefix Prefix) {
	first := s.length / PageTokens
	s.restoreWindow(prefix)
	for i, data := range prefix.Pages {
		s.pages[first+i].data = data
	}
	s.Commit(tokens[s.length:prefix.Length], prefix.Length-s.length)
	s.markResumePoint(s.length)
	if !s.Recurrent() {
		return
	}
	copy(s.state, prefix.State)
	c := s.cache
	if c.hasRoom(c.layout.stateBytes()) {
		c.claim(c.layout.stateBytes())
		c.keepState(prefix.State, s.lastPage(s.length), s.length)
	}
}

// restoreWindow moves the run of panes on to the prefix's window.
func (s *Sequence) restoreWindow(prefix Prefix) {
	c := s.cache
	run := c.layout.windowOf(prefix.Length)
	for _, p := range s.pages[s.panes.first:s.panes.end] {
		outdated := len(p.tokens) < PageTokens // it lacks the tokens that its page is about to get
		if outdated || p.depth < run.first {
			c.releasePane(&p.pane)
		}
		if outdated {
			c.evictPane(&p.pane)
		}
	}
	first := run.end - len(prefix.Panes)
	for i, data := range prefix.Panes {
		s.pages[first+i].pane = pane{data: data, users: 1}
	}
	s.panes = run
	c.claim(0)
}
