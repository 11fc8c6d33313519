package model

// Attention runs a softmax over each slab of the cache on its own, and merges
// the partial results in slab order. One token is spread over the workers by
// slab and a batch by token, but the arithmetic is the same either way. The query
// heads that share a KV head go through it together, so it is read once.

import "github.com/tritfmt/tritfmt/internal/vec"

const (
	runTokens = 8 // tokens of a batch that reuse a slab while it is in cache
	mixHeads  = 4 // query heads that vec.Mix serves in one pass
)

// A partial is one head's attention over some of the sequence, before normalising.
type partial struct {
	values      []float32 // the sum of exp(score - peak) * value
	peak, total *float32  // the highest score, and the sum of exp(score - peak)
}

func (c *cache) slot(slot, head int) []float32 {
	return c.partials[(slot*c.heads+head)*c.slotFloats:]
}

func (c *cache) partial(slot, head int) partial {
	floats := c.slot(slot, head)
	return partial{floats[:c.headDim], &floats[c.valueCols], &floats[c.valueCols+1]}
}

// single says whether the pass is down to one token. If so, slab i's partials go
// to slot i. If not, token t merges into slot 2t by way of slot 2t+1.
func (s *Session) single() bool { return s.end-s.first == 1 }

// slabsSeen returns how many slabs token t attends to.
func (s *Session) slabsSeen(t int) int { return (len(s.tokens)+t)/slabTokens + 1 }

func (s *Session) attentionTasks() int {
	if s.single() {
		return s.kvHeads * s.slabsSeen(s.first)
	}
	return s.kvHeads * ceilDiv(s.end, runTokens)
}

func (s *Session) attend(task int) {
	if s.single() {
		slab := task / s.kvHeads
		s.attendSlab(slab, s.first, task%s.kvHeads, slab)
		return
	}
	runs := ceilDiv(s.end, runTokens)
	kvHead, first := task/runs, task%runs*runTokens
	end, group := min(s.end, first+runTokens), s.heads/s.kvHeads
	for slab := range s.slabsSeen(end - 1) {
		for t := first; t < end; t++ {
			switch {
			case slab == 0:
				s.attendSlab(2*t, t, kvHead, slab)
			case slab < s.slabsSeen(t):
				s.attendSlab(2*t+1, t, kvHead, slab)
				s.merge(2*t, 2*t+1, kvHead*group, group)
			}
		}
	}
}

// attendSlab fills in a slot's partials for token t, one slab, and the query heads of one KV head.
func (s *Session) attendSlab(slot, t, kvHead, slab int) {
	c, group := &s.cache, s.heads/s.kvHeads
	keys, values := c.head(s.layer, slab, kvHead)
	seen := min(slabTokens, len(s.tokens)+t+1-slab*slabTokens)
	for head, end := kvHead*group, (kvHead+1)*group; head < end; head += mixHeads {
		n, queries := min(mixHeads, end-head), s.qkv[0].row(t)[head*s.headDim:]
		var scores [mixHeads * slabTokens]float32
		for at := 0; at < seen; at += panel {
			vec.Mix(s.kernel, scores[at:], slabTokens, queries, s.headDim, keys[at*s.headDim:][:panel*s.headDim], n)
		}
		out := c.slot(slot, head)[:n*c.slotFloats]
		clear(out)
		for i := range n {
			p, row := c.partial(slot, head+i), scores[i*slabTokens:][:seen]
			*p.peak = vec.Max(s.kernel, row)
			*p.total = vec.ExpSum(s.kernel, row, *p.peak)
		}
		for col := 0; col < c.valueCols; col += panel {
			vec.Mix(s.kernel, out[col:], c.slotFloats, scores[:], slabTokens, values[col*slabTokens:][:seen*panel], n)
		}
	}
}

// merge folds the partials of n heads in slot from into those in slot into.
func (s *Session) merge(into, from, firstHead, n int) {
	for head := firstHead; head < firstHead+n; head++ {
		a, b := s.cache.partial(into, head), s.cache.partial(from, head)
		peak := max(*a.peak, *b.peak)
		keep, add := vec.Exp(*a.peak-peak), vec.Exp(*b.peak-peak)
		vec.Blend(s.kernel, a.values, b.values, keep, add)
		*a.peak, *a.total = peak, float32(*a.total*keep)+float32(*b.total*add)
	}
}

// finishAttention writes token t's result, head after head, to out.
func (s *Session) finishAttention(t int, out []float32) {
	slot := 2 * t
	if s.single() {
		slot = 0
		for slab := 1; slab < s.slabsSeen(t); slab++ {
			s.merge(slot, slab, 0, s.heads)
		}
	}
	for head := range s.heads {
		p := s.cache.partial(slot, head)
		vec.Scale(s.kernel, out[head*s.headDim:][:s.headDim], p.values, 1 / *p.total)
	}
}
