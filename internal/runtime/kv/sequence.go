package kv

import "slices"

// A Sequence is a table of pages, and the state of the recurrent layers.
//
// A forward pass writes beyond the sequence's length, into room from Reserve, and Commit
// then says how much of that to keep. The length never goes down, so nothing stale comes back.
type Sequence struct {
	cache   *Cache
	pages   []*page
	panes   paneRun
	state   []float32
	variant int

	length     int // of the committed tokens
	ahead      int // tokens after those that Advance has counted
	inherited  int // tokens in the pages that it took from the cache as they were
	common     int
	disposable bool

	saved savedState
}

// A savedState is where the next forward pass copies the state, once that has seen length tokens.
type savedState struct {
	state    []float32 // nil if no copy is wanted
	length   int
	bookmark bool // it is to become a snapshot; otherwise it is for a retreat
}

// Len returns how many tokens the sequence has.
func (s *Sequence) Len() int { return s.length + s.ahead }

// Advance counts tokens that a forward pass has computed, so that another can follow them.
// One Commit then ends all those forward passes as if they had been one.
func (s *Sequence) Advance(tokens int) { s.ahead += tokens }

// Common returns how many of its first tokens were in the cache's pages when it was opened.
// It can be more than a model with recurrent or windowed layers could resume from.
func (s *Sequence) Common() int { return s.common }

// Type returns how its keys and values are stored.
func (s *Sequence) Type() Type { return s.cache.layout.Type }

// Variant returns what was given to Open.
func (s *Sequence) Variant() int { return s.variant }

// Recurrent reports whether the sequence has a state.
func (s *Sequence) Recurrent() bool { return s.state != nil }

// State lends the recurrent state, for a forward pass to advance.
func (s *Sequence) State() []float32 { return s.state }

// Saved returns where a forward pass must copy the state once that has seen length tokens, or nil.
func (s *Sequence) Saved(length int) []float32 {
	if length != s.saved.length {
		return nil
	}
	return s.saved.state
}

// Reserve makes room for length tokens in all, unless other sequences leave too little.
func (s *Sequence) Reserve(length int) bool {
	l := &s.cache.layout
	pages := pagesFor(length)
	if !s.cache.hasRoom(l.tableBytes(pages) - l.tableBytes(len(s.pages))) {
		return false
	}
	for len(s.pages) < pages {
		s.addPage()
	}
	return true
}

func (s *Sequence) addPage() *page {
	c := s.cache
	parent := &c.root
	if len(s.pages) > 0 {
		parent = s.pages[len(s.pages)-1]
	}
	p := c.newPage(parent, len(s.pages), s.variant)
	s.pages = append(s.pages, p)
	c.claim(c.layout.windowBytes(p.depth+1) - c.layout.windowBytes(p.depth))
	return p
}

// lastPage returns the page that holds the last of the first length tokens.
func (s *Sequence) lastPage(length int) *page { return s.pages[(length-1)/PageTokens] }

// AllowRetreat lets the next Commit keep fewer tokens than the forward pass computed, though no
// fewer than make length. It fails if that takes a copy of the state, and there is no room.
func (s *Sequence) AllowRetreat(length int) bool {
	if !s.Recurrent() {
		return true
	}
	if !s.canSave() {
		return false
	}
	s.saved = savedState{state: s.cache.newState(), length: length}
	return true
}

// Bookmark keeps what later sequences need to resume after length tokens, if there is room:
// the window, and a snapshot. The next forward pass must reach that length.
func (s *Sequence) Bookmark(length int) {
	s.markResumePoint(length)
	if s.Recurrent() && s.canSave() {
		s.saved = savedState{state: s.cache.newState(), length: length, bookmark: true}
	}
}

// Refresh counts as a use of the latest snapshot within a prefix of the sequence's tokens, if there
// is one. That snapshot moves to the sequence's own page, since the one it was made in may be a stale copy.
func (s *Sequence) Refresh(prefix []int) {
	if !s.Recurrent() || s.disposable {
		return
	}
	found, _ := s.cache.find(prefix, s.variant)
	if found.length > 0 {
		s.cache.snapshots[found.snapshot].page = s.lastPage(found.length)
		s.cache.useSnapshot(found.snapshot)
	}
}

func (s *Sequence) canSave() bool {
	return s.saved.state == nil && s.cache.hasRoom(s.cache.layout.stateBytes())
}

// Commit ends a forward pass that computed the given tokens, of which the first keep are right.
// If that is not all, a recurrent sequence goes back further, to where AllowRetreat said.
func (s *Sequence) Commit(tokens []int, keep int) {
	s.ahead = 0
	if keep < len(tokens) && s.Recurrent() {
		s.state, s.saved.state = s.saved.state, s.state
		keep = s.saved.length - s.length
	}
	for _, id := range tokens[:keep] {
		s.length++
		last := s.lastPage(s.length)
		last.tokens = append(last.tokens, id)
	}
	if s.saved.bookmark {
		s.cache.keepState(s.saved.state, s.lastPage(s.saved.length), s.saved.length)
	} else if s.saved.state != nil {
		s.cache.dropState(s.saved.state)
	}
	s.saved = savedState{}
}

// Close leaves the sequence's pages and state for others to reuse or evict.
// It must not come between a forward pass and its Commit.
func (s *Sequence) Close() {
	c := s.cache
	if s.Recurrent() {
		if s.length > 0 {
			c.keepState(s.state, s.lastPage(s.length), s.length)
		} else {
			c.dropState(s.state)
		}
	}
	s.markResumePoint(s.length)
	for _, p := range s.pages[s.panes.first:s.panes.end] {
		c.releasePane(&p.pane)
	}
	c.held -= c.layout.windowBytes(len(s.pages))
	for _, p := range slices.Backward(s.pages) {
		c.release(p)
	}
	for c.idle.Len() > c.maxIdle {
		c.evictOldestPage()
	}
	*s = Sequence{}
}

// Discard is Close for a sequence whose own tokens are not worth keeping. The next
// pages that are needed take their memory. What it found in the cache stays there.
func (s *Sequence) Discard() {
	inUse := func(p *page) bool { return !p.empty() }
	for _, p := range slices.Backward(s.pages) {
		othersNeedIt := p.users > 1 || slices.ContainsFunc(p.children, inUse)
		if othersNeedIt {
			break // and so they need the pages before it
		}
		inherited := max(0, s.inherited-p.start())
		p.tokens = p.tokens[:min(inherited, len(p.tokens))]
		s.cache.forgetSnapshots(p, s.inherited)
	}
	s.length = 0
	s.Close()
}
