package kv

import "github.com/tritfmt/tritfmt/internal/kernel/vec"

// PageTokens is how many positions a page holds: the width of the panels that vec.Mix reads.
const PageTokens = vec.PanelCols

// A Layout is what a model remembers of a sequence.
type Layout struct {
	Layers      int // of attention
	Heads       int // of keys and values
	HeadDim     int
	Half        bool  // keys and values are stored as F16
	StateFloats int64 // of all recurrent layers together; 0 if there are none
}

// Bytes returns the least budget in which a sequence of that many tokens fits.
func (l Layout) Bytes(tokens int) int64 {
	return int64(pagesFor(tokens))*l.pageBytes() + l.stateBytes()
}

// ValueCols returns HeadDim in whole panels.
func (l Layout) ValueCols() int { return pagesFor(l.HeadDim) * PageTokens }

func (l Layout) headElements() int { return PageTokens * (l.HeadDim + l.ValueCols()) }

func (l Layout) pageElements() int64 {
	return int64(l.Layers) * int64(l.Heads) * int64(l.headElements())
}

func (l Layout) pageBytes() int64 {
	const bookkeeping = 1 << 10 // the tokens and links, so that no page is free
	if l.Half {
		return 2*l.pageElements() + bookkeeping
	}
	return 4*l.pageElements() + bookkeeping
}

func (l Layout) recurrent() bool { return l.StateFloats > 0 }

func (l Layout) stateBytes() int64 { return 4 * l.StateFloats }

func pagesFor(tokens int) int { return (tokens + PageTokens - 1) / PageTokens }
