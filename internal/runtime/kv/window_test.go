package kv

import (
	"slices"
	"testing"
)

var windowedLayout = Layout{Layers: 1, Heads: 1, HeadDim: 1, WindowedLayers: 3, Window: 100, MaxUncommitted: 32}

const longTokens = 30 * PageTokens

func text(id, tokens int) []int { return slices.Repeat([]int{id}, tokens) }

// fork returns the first tokens of a text, and then another.
func fork(text []int, tokens int) []int { return append(slices.Clone(text[:tokens]), 9) }

func TestALongSequenceNeedsOnlyItsWindow(t *testing.T) {
	unwindowed := Layout{Layers: 4, Heads: 1, HeadDim: 1}
	budget := windowedLayout.Bytes(longTokens)
	if 5*budget > 2*unwindowed.Bytes(longTokens) {
		t.Errorf("it needs %d bytes, and %d without windows", budget, unwindowed.Bytes(longTokens))
	}
	c := New(windowedLayout, budget, longTokens)
	if c.Fits(2*longTokens) != longTokens {
		t.Errorf("%d tokens fit, want %d", c.Fits(2*longTokens), longTokens)
	}
	long := text(1, longTokens)
	run(c, long)
	if allocated(&c.root) > budget {
		t.Errorf("%d bytes are allocated, with a budget of %d", allocated(&c.root), budget)
	}
	if end, middle := c.Has(long, 0), c.Has(fork(long, 1000), 0); end != longTokens || middle != 0 {
		t.Errorf("it can be resumed after %d tokens at its end and %d in its middle", end, middle)
	}
}

func TestWithRoomAnyPrefixCanBeResumed(t *testing.T) {
	c := New(windowedLayout, 1<<30, longTokens)
	long := text(1, longTokens)
	run(c, long)
	for _, length := range []int{1, 100, 640, 1000} {
		s := c.Open(fork(long, length), length, 0)
		if s.Len() != length {
			t.Errorf("reused %d of %d tokens", s.Len(), length)
		}
		wantContents(t, s, long)
		s.Close()
	}
}

func TestADisposableSequenceKeepsOnlyItsWindow(t *testing.T) {
	c := New(windowedLayout, 1<<30, longTokens)
	long := text(1, longTokens)
	s := c.Open(long, 0, 0)
	s.Disposable()
	catchUp(s, long)
	if allocated(&c.root) > c.Needs(longTokens) {
		t.Errorf("%d bytes are allocated, and it needs %d", allocated(&c.root), c.Needs(longTokens))
	}
}

func TestPassedWindowsGoBeforeBookmarksAndOtherSequences(t *testing.T) {
	const bookmark = 1000
	// There is room for both sequences, the two panes before the bookmark, and one more, which keeps the start.
	budget := windowedLayout.Bytes(longTokens) + windowedLayout.Bytes(100) + 3*windowedLayout.paneBytes()
	c := New(windowedLayout, budget, longTokens)
	other := text(2, 100)
	run(c, other)

	long := text(1, longTokens)
	s := c.Open(long, 0, 0)
	catchUp(s, long[:bookmark-1])
	s.Bookmark(bookmark)
	catchUp(s, long)
	s.Close()
	got := []int{c.Has(other, 0), c.Has(fork(long, bookmark), 0), c.Has(fork(long, 500), 0)}
	if want := []int{len(other), bookmark, PageTokens}; !slices.Equal(got, want) {
		t.Errorf("the cache has %v tokens, want %v", got, want)
	}
}
