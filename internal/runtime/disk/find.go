package disk

import (
	"slices"

	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

// A Match is the entries that have the start of a prompt. The zero value has none.
type Match struct {
	layout kv.Layout
	pages  []hit // from the first on; all but the last are of full use
	panes  []hit // one for each page
	states []hit // shortest first
}

// A hit is an entry that is of use for the tokens up to end. If end is 0, there is no entry.
type hit struct {
	name name
	end  int
}

// Find returns what the folder has of a prompt. It reads no more than headers.
func (s *Store) Find(tokens []int, variant int) Match {
	children := map[key][]name{}
	for _, n := range s.list() {
		children[n.parent] = append(children[n.parent], n)
	}
	m := Match{layout: s.options.Layout}
	parent := s.root(variant)
	for own := range slices.Chunk(tokens, kv.PageTokens) {
		start := len(m.pages) * kv.PageTokens
		var page, pane hit
		for _, n := range children[parent] {
			theirs := s.tokensOf(n)
			common := commonLength(own, theirs)
			found := hit{name: n, end: start + common}
			switch {
			case common == 0:
			case n.kind == kv.Page && found.end > page.end:
				page = found
			case n.kind == kv.Pane && found.end > pane.end:
				pane = found
			case n.kind == kv.State && common == len(theirs):
				m.states = append(m.states, found)
			}
		}
		m.pages = append(m.pages, page)
		m.panes = append(m.panes, pane)
		if page.end < start+kv.PageTokens {
			break
		}
		parent = page.name.key
	}
	if last := len(m.pages) - 1; last >= 0 && m.pages[last].end == 0 {
		m.pages = m.pages[:last]
	}
	slices.SortFunc(m.states, func(a, b hit) int { return a.end - b.end })
	return m
}

func commonLength(a, b []int) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// Common returns how many of the prompt's tokens the pages have.
func (m Match) Common() int {
	if len(m.pages) == 0 {
		return 0
	}
	return m.pages[len(m.pages)-1].end
}

// Length returns how many a sequence could go on from. That is fewer where a state or a window is missing.
func (m Match) Length() int {
	if m.layout.StateFloats > 0 {
		for _, state := range slices.Backward(m.states) {
			if state.end <= m.Common() && m.hasWindow(state.end) {
				return state.end
			}
		}
		return 0
	}
	for depth, page := range slices.Backward(m.pages) {
		length := page.end
		if m.layout.WindowedLayers > 0 {
			length = min(length, m.panes[depth].end)
		}
		if length > 0 && m.hasWindow(length) {
			return length
		}
	}
	return 0
}

// hasWindow reports whether the panes are there to go on after length tokens.
func (m Match) hasWindow(length int) bool {
	first, end := m.layout.Panes(length)
	for depth := first; depth < end; depth++ {
		if m.panes[depth].end < min(length, (depth+1)*kv.PageTokens) {
			return false
		}
	}
	return true
}
