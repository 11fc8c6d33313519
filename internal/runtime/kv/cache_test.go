package kv

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

// These tests stand in for a model whose key, value and state are a hash of every token so far.
func hashes(tokens []int, variant int) (all []float32) {
	h := variant
	for _, id := range tokens {
		h = (h*31 + id + 1) % 2003 // exact as F16
		all = append(all, float32(h))
	}
	return all
}

// layersOf returns the one layer of each kind that a test's layout may have, with the positions that it sees.
func layersOf(s *Sequence) map[Layer]int {
	layers := map[Layer]int{{}: math.MaxInt}
	if l := s.cache.layout; l.windowed() {
		layers[Layer{Windowed: true}] = l.Window
	}
	return layers
}

// compute is a forward pass over tokens[s.Len():].
func compute(s *Sequence, tokens []int) {
	all := hashes(tokens, s.Variant())
	s.Prepare(len(tokens) - s.Len())
	for layer := range layersOf(s) {
		for at := s.Len(); at < len(tokens); at++ {
			s.Head(layer, 0).Store(cpu.Generic, at, all[at:at+1], all[at:at+1])
		}
	}
	for at := s.Len(); at < len(tokens) && s.Recurrent(); at++ {
		s.State()[0] = all[at]
		copy(s.Saved(at+1), s.State())
	}
}

// wantContents checks all that the sequence's next token would read.
func wantContents(t *testing.T, s *Sequence, tokens []int) {
	t.Helper()
	want := hashes(tokens[:s.Len()], s.Variant())
	for layer, window := range layersOf(s) {
		head := s.Head(layer, 0)
		for at := max(0, s.Len()+1-window); at < s.Len(); at++ {
			page, slot := at/PageTokens, at%PageTokens
			var keys, values [PageTokens]float32
			head.Keys(page).Mix(cpu.Best(), keys[:], 0, []float32{1}, 0, 1)
			head.Values(page, 0).Rows(slot, slot+1).Mix(cpu.Best(), values[:], 0, []float32{1}, 0, 1)
			if keys[slot] != want[at] || values[0] != want[at] {
				t.Fatalf("position %d of %d in %+v holds another sequence's key or value", at, s.Len(), layer)
			}
		}
	}
	states := append([]float32{0}, want...)
	if s.Recurrent() && s.State()[0] != states[s.Len()] {
		t.Fatalf("the state is not that after %d tokens", s.Len())
	}
}

// allocated returns the bytes of the pages and panes that descend from p.
func allocated(p *page) (bytes int64) {
	for _, child := range p.children {
		bytes += int64(len(child.data)+len(child.pane.data)) + allocated(child)
	}
	return bytes
}

func TestSequencesNeverSeeOneAnother(t *testing.T) {
	for _, layout := range []Layout{
		{}, {Type: F16}, {StateFloats: 3000},
		{WindowedLayers: 1, Window: 20, MaxUncommitted: 44},
		{WindowedLayers: 1, Window: 70, MaxUncommitted: 44, StateFloats: 3000},
	} {
		layout.Layers, layout.Heads, layout.HeadDim = 1, 1, 1
		type open struct {
			*Sequence
			tokens []int
		}
		c, rng := New(layout, layout.Bytes(12*PageTokens), 1000), rand.New(rand.NewPCG(1, 2))
		history, reused, refused := [][]int{nil}, 0, 0
		var live []open
		more := func(tokens []int, n int) []int {
			for tokens = slices.Clip(tokens); n > 0; n-- {
				tokens = append(tokens, rng.IntN(2))
			}
			return tokens
		}
		for range 1500 {
			switch i := rng.IntN(len(live) + 1); {
			case i == len(live):
				old := history[len(history)-1-rng.IntN(min(4, len(history)))]
				tokens := more(old[:min(len(old), rng.IntN(250))], 1+rng.IntN(40))
				if s := c.Open(tokens, len(tokens)-1, rng.IntN(8)/7); s == nil {
					refused++
				} else {
					live, reused = append(live, open{s, tokens}), reused+s.Len()
					wantContents(t, s, tokens)
					if rng.IntN(8) == 0 {
						s.Disposable()
					}
					s.Refresh(tokens[:rng.IntN(s.Len()+1)])
				}
			case rng.IntN(3) == 0:
				history = append(history, live[i].tokens)
				wantContents(t, live[i].Sequence, live[i].tokens)
				if rng.IntN(4) == 0 {
					live[i].Discard()
				} else {
					live[i].Close()
				}
				live = slices.Delete(live, i, i+1)
			default:
				s, right := live[i], more(live[i].tokens, 1+rng.IntN(2)*rng.IntN(40))
				guessed := more(right, rng.IntN(3))
				if !s.Reserve(len(guessed)) {
					continue
				}
				catchUp(s.Sequence, right[:max(s.Len(), len(right)-41)])
				if len(guessed) == len(right) {
					s.Bookmark(s.Len() + 1 + rng.IntN(len(right)-s.Len()))
				} else if !s.AllowRetreat(len(right)) {
					continue
				}
				start := s.Len()
				if rng.IntN(2) == 0 {
					compute(s.Sequence, right)
					s.Advance(len(right) - start)
				}
				compute(s.Sequence, guessed)
				s.Commit(guessed[start:], len(right)-start)
				live[i].tokens = right
			}
			if c.Bytes() > c.Budget() || allocated(&c.root) > c.Bytes() {
				t.Fatalf("%d bytes are allocated and %d counted, with a budget of %d", allocated(&c.root), c.Bytes(), c.Budget())
			}
		}
		for _, s := range live {
			s.Close()
		}
		if reused < 500 || refused == 0 || c.held != 0 {
			t.Errorf("%+v: reused %d tokens, refused %d sequences, and holds %d bytes for none", layout, reused, refused, c.held)
		}
	}
}

// catchUp computes and commits tokens[s.Len():], in batches.
func catchUp(s *Sequence, tokens []int) {
	for batch := range slices.Chunk(tokens[s.Len():], 32) {
		compute(s, tokens[:s.Len()+len(batch)])
		s.Commit(batch, len(batch))
	}
}

func run(c *Cache, tokens []int) (reused int) {
	s := c.Open(tokens, len(tokens)-1, 0)
	defer s.Close()
	reused = s.Len()
	catchUp(s, tokens)
	return reused
}

func TestTheLeastRecentlyUsedGoesFirst(t *testing.T) {
	layout := Layout{Layers: 1, Heads: 1, HeadDim: 1}
	c := New(layout, layout.Bytes(4*PageTokens), 1000)

	var reused []int
	for _, id := range []int{1, 2, 1, 3, 1, 2} {
		reused = append(reused, run(c, text(id, PageTokens+1)))
	}
	if want := []int{0, 0, PageTokens, 0, PageTokens, 0}; !slices.Equal(reused, want) {
		t.Errorf("reused %v, want %v", reused, want)
	}
}

func TestDiscardKeepsWhatTheSequenceFound(t *testing.T) {
	for _, stateFloats := range []int64{0, 10} {
		c := New(Layout{Layers: 1, Heads: 1, HeadDim: 1, StateFloats: stateFloats}, 1<<30, 1000)
		chat := slices.Repeat([]int{1}, PageTokens+10)
		run(c, chat)
		spare := c.Spare()

		longer := append(slices.Clone(chat), slices.Repeat([]int{2}, 2*PageTokens)...)
		s := c.Open(longer, len(longer)-1, 0)
		compute(s, longer)
		s.Commit(longer[len(chat):], 2*PageTokens)
		s.Discard()
		if has := c.Has(longer, 0); has != len(chat) || c.Spare() != spare {
			t.Errorf("the cache has %d tokens and %d spare bytes, want %d and %d", has, c.Spare(), len(chat), spare)
		}
	}
}

func TestDiscardKeepsNoCopyOfAPage(t *testing.T) {
	c := New(Layout{Layers: 1, Heads: 1, HeadDim: 1}, 1<<30, 1000)
	run(c, []int{1, 2, 3})
	spare := c.Spare()

	document := []int{1, 7, 7}
	s := c.Open(document, 2, 0)
	catchUp(s, document)
	s.Discard()
	if c.Spare() != spare {
		t.Errorf("%d spare bytes, want %d", c.Spare(), spare)
	}
}

func TestIdleMemoryIsBoundedWhateverTheBudget(t *testing.T) {
	layout := Layout{Layers: 1, Heads: 1, HeadDim: 1, StateFloats: 10}
	c := New(layout, 1<<40, 1<<8)
	if c.Bytes() != 0 {
		t.Errorf("an unused cache takes %d bytes", c.Bytes())
	}
	var together []*Sequence
	for id := range 2 * minIdlePages {
		run(c, []int{id})
		together = append(together, c.Open([]int{id}, 0, 0))
	}
	for _, s := range together {
		s.Close()
	}
	if limit := minIdlePages*layout.pageBytes() + (maxSnapshots+1)*layout.stateBytes(); c.Bytes() > limit {
		t.Errorf("%d bytes, want at most %d", c.Bytes(), limit)
	}
}

func TestInt8TakesLittleOverHalfOfF16(t *testing.T) {
	for _, headDim := range []int{8, 16, 32, 48, 64, 80, 96, 100, 120, 128, 256} {
		halves := Layout{Type: F16, Layers: 2, Heads: 2, HeadDim: headDim}
		bytes := halves
		bytes.Type = Int8
		if share := float64(bytes.Bytes(4096)) / float64(halves.Bytes(4096)); share > 0.55 {
			t.Errorf("heads of %d take %.3f of F16's memory", headDim, share)
		}
	}
}
