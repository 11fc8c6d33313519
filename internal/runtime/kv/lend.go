package kv

// This file lends the cache's memory to other goroutines, which copy it to a disk or fill it from one.
// A loan holds no room. What is lent can still be evicted, but its memory is then not used again.

import (
	"bytes"
	"sync"
	"unsafe"
)

// A Kind is one of the three things that the cache keeps.
type Kind uint8

// The kinds.
const (
	Page  Kind = iota // keys and values of the layers that see every position
	Pane              // those of the windowed layers
	State             // a snapshot of the recurrent layers
)

// PartBytes returns the size of a part of that kind.
func (l Layout) PartBytes(kind Kind) int64 {
	return [...]int64{Page: l.dataBytes(), Pane: l.paneBytes(), State: l.stateBytes()}[kind]
}

// A Part is the memory of one page, pane or snapshot of a text.
type Part struct {
	Kind Kind
	End  int // a page or a pane has the text's tokens up to here, and a state has seen that many
	Data []byte
}

// A Loan is parts that the cache will not write to until Return.
type Loan struct {
	Parts []Part
	from  *lent
}

// lent counts the loans of each block of memory. Goroutines share it.
type lent struct {
	mu    sync.Mutex
	loans map[*byte]int
}

func (l *lent) add(parts []Part, change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, part := range parts {
		block := unsafe.SliceData(part.Data)
		l.loans[block] += change
		if l.loans[block] == 0 {
			delete(l.loans, block)
		}
	}
}

func (l *lent) has(data []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(data) > 0 && l.loans[unsafe.SliceData(data)] > 0
}

// recycle returns evicted memory for another use, or nil if it is lent.
func (c *Cache) recycle(data []byte) []byte {
	if c.lent.has(data) {
		return nil
	}
	return data
}

// isLent reports whether a page or its pane is.
func (c *Cache) isLent(p *page) bool { return c.lent.has(p.data) || c.lent.has(p.pane.data) }

func (c *Cache) newLoan(parts []Part) Loan {
	c.lent.add(parts, 1)
	return Loan{Parts: parts, from: &c.lent}
}

// Return ends the loan. Any goroutine may call it, once.
func (l Loan) Return() { l.from.add(l.Parts, -1) }

// Lend returns all that the cache has of a text, for reading. The parts go page by page, from the first.
func (c *Cache) Lend(tokens []int, variant int) Loan {
	// Of equal pages, any may have the most tokens, the pane or a snapshot.
	type holdings struct {
		page, pane Part
		states     []Part
	}
	all := make([]holdings, pagesFor(len(tokens)))
	for p, end := range c.matches(tokens, variant) {
		h := &all[p.depth]
		if end > h.page.End {
			h.page = Part{Kind: Page, End: end, Data: p.settled(p.data)}
		}
		if end > h.pane.End && p.pane.data != nil {
			h.pane = Part{Kind: Pane, End: end, Data: p.settled(p.pane.data)}
		}
		for _, s := range c.snapshots {
			if s.page == p && s.length <= end {
				h.states = append(h.states, Part{Kind: State, End: s.length, Data: bytesOf(s.state)})
			}
		}
	}
	var parts []Part
	for _, h := range all {
		for _, part := range append([]Part{h.page, h.pane}, h.states...) {
			if part.End > 0 {
				parts = append(parts, part)
			}
		}
	}
	return c.newLoan(parts)
}

// settled returns memory of the page, or a copy if a sequence may add tokens to it.
func (p *page) settled(data []byte) []byte {
	growing := p.users > 0 && len(p.tokens) < PageTokens
	if growing {
		return bytes.Clone(data)
	}
	return data
}

// bytesOf returns the bytes that lie in the same memory as a state.
func bytesOf(state []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(state))), 4*len(state))
}
