// Package kv holds what a model remembers of its sequences, within a budget of bytes.
//
// Attention's keys and values lie in pages, which sequences with a common prefix
// share. A page that no sequence uses stays, idle, until its room is needed. A
// windowed layer's part of a page can go as soon as the window has passed it. A
// recurrent layer has one state for the whole sequence and cannot go back, so a
// prefix of such a model is of use only up to a snapshot of that state.
//
// One goroutine owns a Cache and its sequences. During a forward pass, workers may
// read them, and write to different positions and different parts of a state.
// Any other goroutine needs a [Loan].
package kv

import (
	"container/list"
	"math"
)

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
	idlePanes  list.List  // of *pane, the next to go first
	snapshots  []snapshot // least recently used first
	spareState []float32  // a state's memory, kept for the next that is needed
	clock      uint64     // orders the uses of pages, panes and snapshots
	lent       lent
}

// New returns an empty cache for sequences of up to context tokens. It allocates as they grow.
func New(layout Layout, budget int64, context int) *Cache {
	return &Cache{
		layout:  layout,
		budget:  budget,
		maxIdle: max(minIdlePages, idleContexts*pagesFor(context)),
		lent:    lent{loans: map[*byte]int{}},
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
	paneBytes := int64(c.idlePanes.Len()) * c.layout.paneBytes()
	stateBytes := int64(idleStates) * c.layout.stateBytes()
	return c.held + pageBytes + paneBytes + stateBytes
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
func (c *Cache) Fits(limit int) int { return c.layout.fits(c.budget, limit) }

func (c *Cache) hasRoom(bytes int64) bool { return bytes <= c.budget-c.held }

func (c *Cache) tick() uint64 {
	c.clock++
	return c.clock
}

// freed is memory that evictions have left, for whoever needs the same. Either part may be nil.
type freed struct{ page, pane []byte }

// claim counts bytes as held, for which hasRoom must be true, and evicts the least
// recently used until the cache is within its budget.
func (c *Cache) claim(bytes int64) (memory freed) {
	c.held += bytes
	for c.Bytes() > c.budget {
		pageUsed, paneUsed, snapshotUsed := c.oldestUses()
		switch {
		case c.spareState != nil:
			c.spareState = nil
		case paneUsed < min(pageUsed, snapshotUsed):
			memory.pane = c.evictPane(c.oldestPane())
		case snapshotUsed < pageUsed:
			c.evictOldestSnapshot()
		default:
			memory.page = c.evictOldestPage()
		}
	}
	return memory
}

// oldestUses returns when the next to go of each kind was last used, or the end of time if there is none.
func (c *Cache) oldestUses() (page, pane, snapshot uint64) {
	page, pane, snapshot = math.MaxUint64, math.MaxUint64, math.MaxUint64
	if oldest := c.oldestPage(); oldest != nil {
		page = oldest.lastUsed
	}
	if oldest := c.oldestPane(); oldest != nil {
		pane = oldest.lastUsed
	}
	if len(c.snapshots) > 0 {
		snapshot = c.snapshots[0].lastUsed
	}
	return page, pane, snapshot
}
