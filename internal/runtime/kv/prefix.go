package kv

import "iter"

// A prefix is the start of a sequence that the cache has already.
type prefix struct {
	length   int
	last     *page // holds the last of its tokens
	snapshot int   // the index of the state after it, for a recurrent model
}

// find returns the longest prefix of tokens that can be resumed, and the length of the
// longest that the pages have. They differ where a snapshot or a window is missing.
func (c *Cache) find(tokens []int, variant int) (best prefix, common int) {
	for p, end := range c.matches(tokens, variant) {
		common = max(common, end)
		if found := c.resumable(p, end); found.length > best.length {
			best = found
		}
	}
	return best, common
}

// matches yields each page in which a prefix of tokens ends, and the longest such prefix's length.
// Sequences that ran side by side can leave equal pages, so several paths may match.
func (c *Cache) matches(tokens []int, variant int) iter.Seq2[*page, int] {
	return func(yield func(*page, int) bool) {
		for parents := []*page{&c.root}; len(parents) > 0; parents = parents[1:] {
			for _, p := range parents[0].children {
				n := commonLength(p.tokens, tokens[p.start():])
				if n == 0 || p.variant != variant {
					continue
				}
				if !yield(p, p.start()+n) {
					return
				}
				if n == PageTokens {
					parents = append(parents, p)
				}
			}
		}
	}
}

// resumable returns the longest prefix of at most length tokens that ends in p.
func (c *Cache) resumable(p *page, length int) (best prefix) {
	if !c.layout.recurrent() && c.hasWindow(p, length) {
		return prefix{length: length, last: p}
	}
	for i, s := range c.snapshots {
		usable := s.page == p && s.length <= length && c.hasWindow(p, s.length)
		if usable && s.length > best.length {
			best = prefix{length: s.length, last: p, snapshot: i}
		}
	}
	return best
}

func commonLength(a, b []int) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// Has returns how many of the first tokens a sequence that was opened now would not have to compute.
func (c *Cache) Has(tokens []int, variant int) int {
	found, _ := c.find(tokens, variant)
	return found.length
}

// Open starts a sequence with room for all the tokens, or returns nil if the sequences
// that are open leave too little. It already has those of the first reusable tokens that
// the cache can supply. Sequences share only if their variants are equal.
func (c *Cache) Open(tokens []int, reusable, variant int) *Sequence {
	found, common := c.find(tokens[:reusable], variant)
	shared, partial := c.pagesOf(found)
	needed := c.Needs(len(tokens))
	for _, p := range shared {
		if p.users > 0 {
			needed -= c.layout.pageBytes()
		}
	}
	if !c.hasRoom(needed) {
		return nil
	}

	// What is to be copied is noted first, since making room may evict it. Its memory stays intact.
	var state []float32
	if found.length > 0 && c.layout.recurrent() {
		state = c.useSnapshot(found.snapshot)
	}
	var tail page
	if partial != nil {
		tail = *partial
	}

	s := &Sequence{cache: c, length: found.length, common: common, variant: variant}
	s.share(shared)
	if partial != nil {
		s.addCopyOf(&tail)
	}
	if c.layout.recurrent() {
		s.state = c.newState()
		copied := copy(s.state, state)
		clear(s.state[copied:])
	}
	s.Reserve(len(tokens))
	if common > 0 {
		s.markResumePoint(common) // where two sequences part, a third is likely to
	}
	return s
}

// share starts a new sequence's table with pages that hold its first tokens.
func (s *Sequence) share(pages []*page) {
	c := s.cache
	s.pages = pages
	s.inherited = min(s.length, len(pages)*PageTokens)
	s.panes = c.layout.windowOf(s.length)
	s.panes.end = min(s.panes.end, len(pages))
	for _, p := range pages {
		c.acquire(p)
	}
	for _, p := range pages[s.panes.first:s.panes.end] {
		c.acquirePane(&p.pane)
	}
	c.claim(c.layout.windowBytes(len(pages)))
}

// addCopyOf adds a page with the rest of a new sequence's first tokens, with which source begins.
func (s *Sequence) addCopyOf(source *page) {
	own := s.addPage()
	own.tokens = append(own.tokens, source.tokens[:s.length%PageTokens]...)
	copy(own.data, source.data)
	if s.cache.layout.windowed() {
		s.addPane()
		copy(own.pane.data, source.pane.data)
	}
}

// pagesOf returns a prefix's pages that a new sequence can take as they are, and the
// one that it must copy because that has other tokens after the prefix, or may get them.
func (c *Cache) pagesOf(p prefix) (shared []*page, partial *page) {
	if p.length == 0 {
		return nil, nil
	}
	shared = make([]*page, p.last.depth+1)
	for at := p.last; at.parent != nil; at = at.parent {
		shared[at.depth] = at
	}
	tail := p.length % PageTokens
	fillsPage := tail == 0
	canAppend := tail == len(p.last.tokens) && p.last.users == 0 && !c.isLent(p.last)
	if fillsPage || canAppend {
		return shared, nil
	}
	return shared[:p.last.depth], p.last
}
