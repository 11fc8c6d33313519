package kv

import (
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

// compute is a forward pass over tokens[s.Len():].
func compute(s *Sequence, tokens []int) {
	all := hashes(tokens, s.Variant())
	for at := s.Len(); at < len(tokens); at++ {
		s.Store(cpu.Generic, 0, 0, at, all[at:at+1], all[at:at+1])
		if s.Recurrent() {
			s.State()[0] = all[at]
			copy(s.Saved(at+1), s.State())
		}
	}
}

func wantContents(t *testing.T, s *Sequence, tokens []int) {
	t.Helper()
	want := hashes(tokens[:s.Len()], s.Variant())
	for at, h := range want {
		var keys, values [PageTokens]float32
		s.Keys(0, 0, at/PageTokens).Mix(cpu.Generic, keys[:], 0, []float32{1}, 0, 1)
		s.Values(0, 0, at/PageTokens, 0).Rows(at%PageTokens, at%PageTokens+1).Mix(cpu.Generic, values[:], 0, []float32{1}, 0, 1)
		if keys[at%PageTokens] != h || values[0] != h {
			t.Fatalf("position %d of %d holds another sequence's key or value", at, s.Len())
		}
	}
	states := append([]float32{0}, want...)
	if s.Recurrent() && s.State()[0] != states[s.Len()] {
		t.Fatalf("the state is not that after %d tokens", s.Len())
	}
}

func TestSequencesNeverSeeOneAnother(t *testing.T) {
	for _, layout := range []Layout{{1, 1, 1, false, 0}, {1, 1, 1, true, 0}, {1, 1, 1, false, 3000}} {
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
				s, right := live[i], more(live[i].tokens, 1)
				guessed := more(right, rng.IntN(3))
				if !s.Reserve(len(guessed)) {
					continue
				}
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
			if c.Bytes() > c.Budget() {
				t.Fatalf("%d bytes are over the budget of %d", c.Bytes(), c.Budget())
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

func run(c *Cache, tokens []int) (reused int) {
	s := c.Open(tokens, len(tokens)-1, 0)
	defer s.Close()
	reused = s.Len()
	compute(s, tokens)
	s.Commit(tokens[reused:], len(tokens)-reused)
	return reused
}

func TestTheLeastRecentlyUsedGoesFirst(t *testing.T) {
	layout := Layout{Layers: 1, Heads: 1, HeadDim: 1}
	c := New(layout, layout.Bytes(4*PageTokens), 1000)
	text := func(id int) []int { return slices.Repeat([]int{id}, PageTokens+1) }
	var reused []int
	for _, id := range []int{1, 2, 1, 3, 1, 2} {
		reused = append(reused, run(c, text(id)))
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
