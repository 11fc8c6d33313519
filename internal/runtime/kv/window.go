package kv

// A windowed layer reads only its latest positions, so a page keeps those layers' keys and
// values apart, in a pane that can go while the page stays.
//
//	pages   0  1  2  3  4  5  6  7  8  9     all are held, for the layers that see everything
//	panes   i  .  .  i  .  H  H  H  .  .     held, idle, or not there
//	                       '-window-'
//
// A sequence holds a run of panes that covers its window and its next batch. When the run
// moves on, the pane that it leaves is idle: it stays while the budget has room, because a
// prefix can be resumed only where the panes of its window are all there.
//
// Each sequence is charged for its longest run, whether or not it shares those panes.
// So moving on never fails.

import (
	"container/list"
	"fmt"

	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

// A pane is the windowed layers' part of a page.
type pane struct {
	data []byte // nil before a forward pass has reached the page, and after an eviction

	// resumePoint says that a prefix is likely to be resumed from a window that includes it.
	// Other panes are evicted before anything else of use.
	resumePoint bool

	users    int
	idle     *list.Element // its place in Cache.idlePanes, while it has data and no users
	lastUsed uint64
}

// A paneRun is the pages from first up to end, whose panes a sequence holds.
type paneRun struct{ first, end int }

func (l Layout) windowed() bool { return l.WindowedLayers > 0 }

func (l Layout) paneBytes() int64 { return int64(l.WindowedLayers) * l.layerBytes() }

// maxPanes returns the length of the longest run. One more pane allows for a start within a page.
func (l Layout) maxPanes() int { return pagesFor(l.Window+l.MaxUncommitted) + 1 }

// windowBytes returns the charge for the panes of a sequence with that many pages.
func (l Layout) windowBytes(pages int) int64 { return int64(min(pages, l.maxPanes())) * l.paneBytes() }

// windowOf returns the panes that it takes to go on after length tokens.
func (l Layout) windowOf(length int) paneRun {
	if !l.windowed() {
		return paneRun{}
	}
	return paneRun{first: max(0, length-l.Window) / PageTokens, end: pagesFor(length)}
}

// hasWindow reports whether the panes are there to go on after length tokens, the last of them in last.
func (c *Cache) hasWindow(last *page, length int) bool {
	run := c.layout.windowOf(length)
	p := last
	for range run.end - run.first {
		if p.pane.data == nil {
			return false
		}
		p = p.parent
	}
	return true
}

// Prepare must come before a forward pass that computes the sequence's next n tokens,
// for which there must be room from Reserve.
func (s *Sequence) Prepare(n int) {
	l := &s.cache.layout
	if !l.windowed() {
		return
	}
	if uncommitted := s.ahead + n; uncommitted > l.MaxUncommitted {
		panic(fmt.Sprintf("kv: %d uncommitted tokens are more than the layout's %d", uncommitted, l.MaxUncommitted))
	}
	for s.panes.end < pagesFor(s.Len()+n) {
		s.addPane()
	}
}

// addPane moves the end of the run on by a page. The new pane's memory may hold anything.
func (s *Sequence) addPane() {
	l := &s.cache.layout
	var data []byte
	if s.panes.end-s.panes.first == l.maxPanes() {
		data = s.leaveFirstPane()
	}
	if data == nil {
		data = sysmem.Large[byte](l.paneBytes())
	}
	added := &s.pages[s.panes.end].pane
	added.data = data
	added.users = 1
	s.panes.end++
}

// leaveFirstPane moves the start of the run on by a page. It returns the memory of a pane that had to go, if any.
func (s *Sequence) leaveFirstPane() []byte {
	c := s.cache
	p := s.pages[s.panes.first]
	s.panes.first++
	c.releasePane(&p.pane)
	onlyOurs := p.users == 1 && p.depth >= pagesFor(s.inherited)
	if s.disposable && onlyOurs {
		return c.evictPane(&p.pane)
	}
	return c.claim(0).pane
}

// markResumePoint favours the panes that it takes to go on after length tokens.
func (s *Sequence) markResumePoint(length int) {
	run := s.cache.layout.windowOf(length)
	for _, p := range s.pages[run.first:run.end] {
		p.pane.resumePoint = true
	}
}

// Disposable says that the sequence will end with Discard, so that what leaves its window need not be kept.
func (s *Sequence) Disposable() { s.disposable = true }

func (c *Cache) acquirePane(p *pane) {
	if p.users == 0 {
		c.idlePanes.Remove(p.idle)
	}
	p.users++
}

// releasePane takes a user from a pane. That can put the cache over its budget, until the next claim.
func (c *Cache) releasePane(p *pane) {
	p.users--
	if p.users > 0 {
		return
	}
	if p.resumePoint {
		p.lastUsed = c.tick()
		p.idle = c.idlePanes.PushBack(p)
	} else {
		// The latest goes first. That spares the start of a sequence, which others are likeliest to share.
		p.idle = c.idlePanes.PushFront(p)
	}
}

// oldestPane returns the idle pane that is the next to go, or nil.
func (c *Cache) oldestPane() *pane {
	if c.idlePanes.Len() == 0 {
		return nil
	}
	return c.idlePanes.Front().Value.(*pane)
}

// evictPane forgets a pane that has no users, and returns its memory if it had any that is not lent.
func (c *Cache) evictPane(p *pane) []byte {
	data := p.data
	if data != nil {
		c.idlePanes.Remove(p.idle)
	}
	*p = pane{}
	return c.recycle(data)
}
