package kv

import (
	"slices"

	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

// maxSnapshots bounds a search. Each conversation has a few, and for a large model the budget is reached first.
const maxSnapshots = 256

// A snapshot is the recurrent state after the first length tokens of the path that ends in page.
type snapshot struct {
	state    []float32
	page     *page
	length   int
	lastUsed uint64
}

// newState returns held memory for a state. It may hold anything.
func (c *Cache) newState() []float32 {
	state := c.spareState
	c.spareState = nil
	c.claim(c.layout.stateBytes())
	if state == nil {
		state = sysmem.Large[float32](c.layout.StateFloats)
	}
	return state
}

// dropState gives up a held state.
func (c *Cache) dropState(state []float32) {
	c.held -= c.layout.stateBytes()
	c.spareState = state
}

// keepState turns a held state into a snapshot.
func (c *Cache) keepState(state []float32, last *page, length int) {
	known := slices.ContainsFunc(c.snapshots, func(s snapshot) bool {
		return s.page == last && s.length == length
	})
	if known {
		c.dropState(state)
		return
	}
	if len(c.snapshots) == maxSnapshots {
		c.spareState = c.evictOldestSnapshot()
	}
	c.held -= c.layout.stateBytes()
	c.snapshots = append(c.snapshots, snapshot{state: state, page: last, length: length, lastUsed: c.tick()})
}

// useSnapshot makes a snapshot the most recently used, and lends its state.
func (c *Cache) useSnapshot(index int) []float32 {
	used := c.snapshots[index]
	used.lastUsed = c.tick()
	c.snapshots = slices.Delete(c.snapshots, index, index+1)
	c.snapshots = append(c.snapshots, used)
	return used.state
}

// evictOldestSnapshot forgets the least recently used snapshot, and returns its memory unless that is lent.
func (c *Cache) evictOldestSnapshot() []float32 {
	state := c.snapshots[0].state
	c.snapshots = slices.Delete(c.snapshots, 0, 1)
	if c.lent.has(bytesOf(state)) {
		return nil
	}
	return state
}

// forgetSnapshots drops those that end in a page after more than length tokens.
func (c *Cache) forgetSnapshots(p *page, length int) {
	c.snapshots = slices.DeleteFunc(c.snapshots, func(s snapshot) bool { return s.page == p && s.length > length })
}
