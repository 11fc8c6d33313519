package kv

import "slices"

// A Sequence is a table of pages, and the state of the recurrent layers.
//
// A pass writes beyond the sequence's length, into room from Reserve, and Commit then
// says how much of that to keep. The length never goes down, so nothing stale comes back.
type Sequence struct {
	cache   *Cache
	pages   []*page
	length  int
	common  int
	variant int
	state   []float32

	// The next pass copies the state into saved when it has seen savedAt tokens.
	saved     []float32
	savedAt   int
	published bool
}

// Len returns how many tokens the sequence has.
func (s *Sequence) Len() int { return s.length }

// Common returns how many of its first tokens were in the cache's pages when it was opened.
// It can be more than a recurrent model could resume from.
func (s *Sequence) Common() int { return s.common }

// Variant returns what was given to Open.
func (s *Sequence) Variant() int { return s.variant }

// Recurrent reports whether the sequence has a state.
func (s *Sequence) Recurrent() bool { return s.state != nil }

// State lends the recurrent state, for a pass to advance.
func (s *Sequence) State() []float32 { return s.state }

// Saved returns where a pass must copy the state once that has seen length tokens, or nil.
func (s *Sequence) Saved(length int) []float32 {
	if length != s.savedAt {
		return nil
	}
	return s.saved
}

// Reserve makes room for length tokens in all, unless other sequences leave too little.
func (s *Sequence) Reserve(length int) bool {
	missing := pagesFor(length) - len(s.pages)
	if !s.cache.hasRoom(int64(missing) * s.cache.layout.pageBytes()) {
		return false
	}
	for range missing {
		s.addPage()
	}
	return true
}

func (s *Sequence) addPage() *page {
	parent := &s.cache.root
	if len(s.pages) > 0 {
		parent = s.pages[len(s.pages)-1]
	}
	p := s.cache.newPage(parent, len(s.pages), s.variant)
	s.pages = append(s.pages, p)
	return p
}

// AllowRetreat lets the next Commit keep fewer tokens than the pass computed, though no
// fewer than make length. It fails if that takes a copy of the state, and there is no room.
func (s *Sequence) AllowRetreat(length int) bool { return !s.Recurrent() || s.save(length, false) }

// Bookmark has the next pass leave a snapshot after length tokens, if there is room,
// so that later sequences can resume there. The pass must reach that length.
func (s *Sequence) Bookmark(length int) {
	if s.Recurrent() {
		s.save(length, true)
	}
}

func (s *Sequence) save(length int, publish bool) bool {
	if s.saved != nil || !s.cache.hasRoom(s.cache.layout.stateBytes()) {
		return false
	}
	s.saved, s.savedAt, s.published = s.cache.newState(), length, publish
	return true
}

// Commit ends a pass that computed the given tokens, of which the first right are to be kept.
// If that is not all, a recurrent sequence goes back further, to where AllowRetreat said.
func (s *Sequence) Commit(tokens []int, right int) {
	if right < len(tokens) && s.Recurrent() {
		s.state, s.saved, right = s.saved, s.state, s.savedAt-s.length
	}
	for _, id := range tokens[:right] {
		p := s.pages[s.length/PageTokens]
		p.tokens = append(p.tokens, id)
		s.length++
	}
	switch {
	case s.saved == nil:
	case s.published:
		s.cache.keepState(s.saved, s.pages[(s.savedAt-1)/PageTokens], s.savedAt)
	default:
		s.cache.dropState(s.saved)
	}
	s.saved = nil
}

// Close leaves the sequence's pages and state for others to reuse or evict.
// It must not come between a pass and its Commit.
func (s *Sequence) Close() {
	c := s.cache
	switch {
	case !s.Recurrent():
	case s.length > 0:
		c.keepState(s.state, s.pages[(s.length-1)/PageTokens], s.length)
	default:
		c.dropState(s.state)
	}
	for _, p := range slices.Backward(s.pages) {
		c.release(p)
	}
	for c.idle.Len() > c.maxIdle {
		c.evict(c.idle.Front().Value.(*page))
	}
	*s = Sequence{}
}

// Discard is Close for a sequence that is not worth keeping. The next pages that are needed take its memory.
func (s *Sequence) Discard() {
	for _, p := range slices.Backward(s.pages) {
		if p.users > 1 || len(p.children) > 1 { // from here back, others have a use for them
			break
		}
		p.tokens = p.tokens[:0]
	}
	s.length = 0
	s.Close()
}
