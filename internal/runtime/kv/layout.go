package kv

import (
	"sort"

	"github.com/tritfmt/tritfmt/internal/kernel/kv8"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// PageTokens is how many positions a page holds: the width of the panels that vec.Mix reads.
const PageTokens = vec.PanelCols

// A Type is how keys and values are stored.
type Type uint8

// The types.
const (
	F32 Type = iota
	F16
	Int8 // as package kv8 has them
)

// A Layout is what a model remembers of a sequence.
type Layout struct {
	Type    Type
	Layers  int // of attention that see every earlier position
	Heads   int // of keys and values
	HeadDim int

	WindowedLayers int // of attention that see only the latest positions
	Window         int // the most positions that one of those sees, the token's own included
	MaxUncommitted int // the most tokens that a sequence with windows computes between commits

	StateFloats int64 // of all recurrent layers together; 0 if there are none
}

// A Layer says where one attention layer's keys and values are in a page.
type Layer struct {
	Index    int // among the layers of its kind
	Windowed bool
}

// AddLayer makes room for an attention layer that sees window positions, or all if that is 0.
func (l *Layout) AddLayer(window int) Layer {
	if window == 0 {
		l.Layers++
		return Layer{Index: l.Layers - 1}
	}
	l.WindowedLayers++
	l.Window = max(l.Window, window)
	return Layer{Index: l.WindowedLayers - 1, Windowed: true}
}

// Bytes returns the least budget in which a sequence of that many tokens fits.
func (l Layout) Bytes(tokens int) int64 { return l.tableBytes(pagesFor(tokens)) + l.stateBytes() }

// fits returns the most tokens, up to a limit, for which Bytes is within a budget.
func (l Layout) fits(budget int64, limit int) int {
	return sort.Search(limit, func(tokens int) bool { return l.Bytes(tokens+1) > budget })
}

// tableBytes returns what a sequence with that many pages holds, its state aside.
func (l Layout) tableBytes(pages int) int64 {
	return int64(pages)*l.pageBytes() + l.windowBytes(pages)
}

// headBytes returns the size of one head's keys and values in a page.
func (l Layout) headBytes() int {
	valueCols := pagesFor(l.HeadDim) * PageTokens // in whole panels
	elements := PageTokens * (l.HeadDim + valueCols)
	switch l.Type {
	case Int8:
		return kv8.PageBytes(l.HeadDim)
	case F16:
		return 2 * elements
	default:
		return 4 * elements
	}
}

func (l Layout) layerBytes() int64 { return int64(l.Heads) * int64(l.headBytes()) }

func (l Layout) dataBytes() int64 { return int64(l.Layers) * l.layerBytes() }

func (l Layout) pageBytes() int64 {
	const bookkeeping = 1 << 10 // the tokens and links, so that no page is free
	return l.dataBytes() + bookkeeping
}

func (l Layout) recurrent() bool { return l.StateFloats > 0 }

func (l Layout) stateBytes() int64 { return 4 * l.StateFloats }

func pagesFor(tokens int) int { return (tokens + PageTokens - 1) / PageTokens }
