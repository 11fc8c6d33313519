// Package kv holds what a model remembers of its sequences, within a budget of bytes.
//
// Attention's keys and values lie in pages, which sequences with a common prefix
// share. A page that no sequence uses stays, idle, until its room is needed. A
// recurrent layer has one state for the whole sequence and cannot go back, so a
// prefix of such a model is of use only up to a snapshot of that state.
//
// One goroutine owns a Cache and its sequences. During a forward pass, workers may
// read them, and write to different positions and different parts of a state.
package kv

import "container/list"

// Whatever the budget, the idle pages are limited to minIdlePages, or to idleContexts full
// sequences if that is more. It bounds a search, and the memory of a small model.
const (
	minIdlePages = 256
	idleContexts = 4
)

// A Cache hands out sequences.
type Cache struct {
	layout  Layout
	budget  int64
	held    int64 // bytes that sequences need; the rest can be evicted
	maxIdle int

	root       page       // holds nothing; its children start sequences
	idle       list.List  // of *page, least recently used first, and so children before parents
	snapshots  []snapshot // least recently used first
	spareState []float32  // a state's memory, kept for the next that is needed
	clock      uint64     // orders the uses of pages and snapshots
}

// New returns an empty cache for sequences of up to context tokens. It allocates as they grow.
func New(layout Layout, budget int64, context int) *Cache {
	return &Cache{
		layout:  layout,
		budget:  budget,
		maxIdle: max(minIdlePages, idleContexts*pagesFor(context)),
	}
}

// Budget returns the most bytes that the cache takes.
func (c *Cache) Budget() int64 { return c.budget }

// Bytes returns how many it takes now.
func (c *Cache) Bytes() int64 {
	idleStates := len(c.snapshots)
	if c.spareState != nil {
		idleStates++
	}
	pageBytes := int64(c.idle.Len()) * c.layout.pageBytes()
	stateBytes := int64(idleStates) * c.layout.stateBytes()
	return c.held + pageBytes + stateBytes
}

// Spare returns how many bytes new sequences can take before the cache has to forget anything.
func (c *Cache) Spare() int64 {
	spare := c.budget - c.Bytes()
	if c.spareState != nil {
		spare += c.layout.stateBytes()
	}
	for at := c.idle.Front(); at != nil && at.Value.(*page).empty(); at = at.Next() {
		spare += c.layout.pageBytes()
	}
	return spare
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
	c.held += bytes
	for c.Bytes() > c.budget {
		switch {
		case c.spareState != nil:
			c.spareState = nil
		case c.oldestIsSnapshot():
			c.evictOldestSnapshot()
		default:
			recycled = c.evictOldestPage()
		}
	}
	return recycled
}

// oldestIsSnapshot reports whether a snapshot has gone unused for longer than any idle page.
func (c *Cache) oldestIsSnapshot() bool {
	if len(c.snapshots) == 0 {
		return false
	}
	oldest := c.oldestPage()
	if oldest == nil {
		return true
	}
	return !oldest.empty() && c.snapshots[0].lastUsed < oldest.lastUsed
}
