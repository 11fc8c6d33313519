package kv

import (
	"container/list"
	"slices"

	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

// A page holds the keys and values of up to PageTokens positions.
// Pages form a tree in which a path from the root spells a sequence's tokens.
type page struct {
	data   []byte // of the layers that see every position
	pane   pane
	tokens []int // those whose keys and values are final

	parent   *page
	children []*page
	depth    int // how many pages lie before it in a sequence
	variant  int

	users    int           // sequences whose table has it
	idle     *list.Element // its place in Cache.idle, while it has no users
	lastUsed uint64
}

// empty reports whether only the page's memory is of use.
func (p *page) empty() bool { return len(p.tokens) == 0 }

// start returns the position of its first token.
func (p *page) start() int { return p.depth * PageTokens }

// newPage returns a page with one user. Its memory may hold anything.
func (c *Cache) newPage(parent *page, depth, variant int) *page {
	p := &page{
		data:    c.claimPageData(),
		tokens:  make([]int, 0, PageTokens),
		parent:  parent,
		depth:   depth,
		variant: variant,
		users:   1,
	}
	parent.children = append(parent.children, p)
	return p
}

// claimPageData returns held memory for a page. If a page has to go anyway, it is that one's.
func (c *Cache) claimPageData() []byte {
	oldest := c.oldestPage()
	dispensable := oldest != nil && (oldest.empty() || c.idle.Len() >= c.maxIdle)
	var data []byte
	if dispensable {
		data = c.evictOldestPage()
		c.claim(c.layout.pageBytes())
	} else {
		data = c.claim(c.layout.pageBytes()).page
	}
	if data == nil {
		data = sysmem.Large[byte](c.layout.dataBytes())
	}
	return data
}

// acquire adds a user to a page.
func (c *Cache) acquire(p *page) {
	if p.users == 0 {
		c.idle.Remove(p.idle)
		c.held += c.layout.pageBytes()
	}
	p.users++
}

// release takes a user from a page. Without one, the page is idle.
func (c *Cache) release(p *page) {
	p.users--
	if p.users > 0 {
		return
	}
	c.held -= c.layout.pageBytes()
	if p.empty() {
		p.lastUsed = 0 // it goes before anything else
		p.idle = c.idle.PushFront(p)
	} else {
		p.lastUsed = c.tick()
		p.idle = c.idle.PushBack(p)
	}
}

// oldestPage returns the idle page that is the next to go, or nil. No other page of use descends from it.
func (c *Cache) oldestPage() *page {
	if c.idle.Len() == 0 {
		return nil
	}
	return c.idle.Front().Value.(*page)
}

// evictOldestPage forgets that page with its pane and its snapshots, and returns its memory unless that is lent.
func (c *Cache) evictOldestPage() []byte {
	p := c.oldestPage()
	c.idle.Remove(p.idle)
	p.parent.children = slices.DeleteFunc(p.parent.children, func(sibling *page) bool { return sibling == p })
	c.evictPane(&p.pane)
	c.forgetSnapshots(p, 0)
	return c.recycle(p.data)
}
