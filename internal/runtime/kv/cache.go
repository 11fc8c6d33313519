// Package kv holds what a model remembers of its sequences, within a budget of bytes.
//
// Attention's keys and values lie in pages, which sequences with a common prefix
// share. A page that no sequence uses stays, idle, until its room is needed. A
// recurrent layer has one state for the whole sequence and cannot go back, so a
// prefix of such a model is of use only up to a snapshot of that state.
//
// One goroutine owns a Cache and its sequences. During a pass, workers may read
// them, and write to different positions and different parts of a state.
package kv

import (
	"container/list"
	"slices"

	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

const (
	maxSnapshots = 16

	// Whatever the budget, idle pages are limited to this many, or to idleContexts full
	// sequences if that is more. It bounds a search, and the memory of a small model.
	minIdlePages, idleContexts = 256, 4
)

// A Cache hands out sequences.
type Cache struct {
	layout  Layout
	budget  int64
	held    int64 // bytes that sequences need; the rest can be evicted
	maxIdle int

	root      page       // holds nothing; its children start sequences
	idle      list.List  // of *page, least recently used first, and so children before parents
	snapshots []snapshot // least recently used first
	spare     []float32  // a state's memory, kept for the next that is needed
	clock     uint64
}

// A snapshot is the recurrent state after the first length tokens of the path that ends in page.
type snapshot struct {
	state    []float32
	page     *page
	length   int
	lastUsed uint64
}

// New returns an empty cache for sequences of up to context tokens. It allocates as they grow.
func New(layout Layout, budget int64, context int) *Cache {
	return &Cache{layout: layout, budget: budget, maxIdle: max(minIdlePages, idleContexts*pagesFor(context))}
}

// Budget returns the most bytes that the cache takes.
func (c *Cache) Budget() int64 { return c.budget }

// Bytes returns how many it takes now.
func (c *Cache) Bytes() int64 {
	states := len(c.snapshots) + min(1, len(c.spare))
	return c.held + int64(c.idle.Len())*c.layout.pageBytes() + int64(states)*c.layout.stateBytes()
}

// Needs returns the least budget in which a sequence of that many tokens fits.
func (c *Cache) Needs(tokens int) int64 { return c.layout.Bytes(tokens) }

// Fits returns the most tokens that one sequence can have within the budget, up to a limit.
func (c *Cache) Fits(limit int) int {
	pages := max(0, c.budget-c.layout.stateBytes()) / c.layout.pageBytes()
	return int(min(int64(limit), pages*PageTokens))
}

func (c *Cache) hasRoom(bytes int64) bool { return bytes <= c.budget-c.held }

func (c *Cache) tick() uint64 {
	c.clock++
	return c.clock
}

// claim counts bytes as held, for which hasRoom must be true, and evicts until the
// cache is within its budget. It returns the memory of a page that it evicted, if any.
func (c *Cache) claim(bytes int64) (recycled Panel) {
	for c.held += bytes; c.Bytes() > c.budget; {
		oldest := c.idle.Front()
		switch {
		case c.spare != nil:
			c.spare = nil
		case oldest == nil || len(c.snapshots) > 0 && c.snapshots[0].lastUsed < oldest.Value.(*page).lastUsed:
			c.snapshots = slices.Delete(c.snapshots, 0, 1)
		default:
			recycled = c.evict(oldest.Value.(*page))
		}
	}
	return recycled
}

// evict forgets the first idle page, from which no other of use descends.
func (c *Cache) evict(p *page) Panel {
	c.idle.Remove(p.idle)
	p.parent.children = slices.DeleteFunc(p.parent.children, func(sibling *page) bool { return sibling == p })
	c.snapshots = slices.DeleteFunc(c.snapshots, func(s snapshot) bool { return s.page == p })
	return p.data
}

// newPage returns a page with one user. Its memory may hold anything.
func (c *Cache) newPage(parent *page, depth, variant int) *page {
	p := &page{tokens: make([]int, 0, PageTokens), parent: parent, depth: depth, variant: variant, users: 1}
	if first := c.idle.Front(); first != nil && (c.idle.Len() >= c.maxIdle || len(first.Value.(*page).tokens) == 0) {
		p.data = c.evict(first.Value.(*page))
		c.claim(c.layout.pageBytes())
	} else {
		p.data = c.claim(c.layout.pageBytes())
	}
	if p.data.floats == nil && p.data.halves == nil {
		p.data = c.layout.newPageData()
	}
	parent.children = append(parent.children, p)
	return p
}

// newState returns held memory for a state. It may hold anything.
func (c *Cache) newState() []float32 {
	state := c.spare
	c.spare = nil
	if c.claim(c.layout.stateBytes()); state == nil {
		state = sysmem.Large[float32](c.layout.StateFloats)
	}
	return state
}

func (c *Cache) dropState(state []float32) {
	c.held -= c.layout.stateBytes()
	c.spare = state
}

// keepState turns a held state into a snapshot.
func (c *Cache) keepState(state []float32, last *page, length int) {
	same := func(s snapshot) bool { return s.page == last && s.length == length }
	if slices.ContainsFunc(c.snapshots, same) {
		c.dropState(state)
		return
	}
	if len(c.snapshots) == maxSnapshots {
		c.spare = c.snapshots[0].state
		c.snapshots = slices.Delete(c.snapshots, 0, 1)
	}
	c.held -= c.layout.stateBytes()
	c.snapshots = append(c.snapshots, snapshot{state, last, length, c.tick()})
}

func (c *Cache) acquire(p *page) {
	if p.users++; p.users == 1 {
		c.idle.Remove(p.idle)
		c.held += c.layout.pageBytes()
	}
}

func (c *Cache) release(p *page) {
	if p.users--; p.users > 0 {
		return
	}
	c.held -= c.layout.pageBytes()
	if p.idle, p.lastUsed = c.idle.PushBack(p), c.tick(); len(p.tokens) == 0 {
		c.idle.MoveToFront(p.idle) // only its memory is of use
	}
}
