package model

import (
	"slices"

	"github.com/tritfmt/tritfmt/internal/vec"
)

const (
	panel = vec.PanelCols

	// slabTokens is the step by which the cache grows, and the span of one partial softmax.
	slabTokens = 4 * panel
)

// A cache holds keys and values in slabs, laid out as the panels that vec.Mix
// reads, and in the order that attention reads them. Each layer of a slab has,
// for each KV head:
//
//	keys    [slabTokens/panel][headDim][panel]    transposed: a row is one element of 64 keys
//	values  [valueCols/panel][slabTokens][panel]  a row is 64 elements of one value
//
// It also holds the partial results of attention, whose number follows its size.
type cache struct {
	*config
	valueCols int           // headDim in whole panels
	slabs     [][][]float32 // by slab, then by layer

	slotFloats int // of one head's partial result
	partials   []float32
}

func newCache(c *config) cache {
	valueCols := ceilDiv(c.headDim, panel) * panel
	const roomForTotals = 16 // two floats, but slots should stay aligned
	return cache{config: c, valueCols: valueCols, slotFloats: valueCols + roomForTotals}
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }

func (c *cache) headFloats() int { return slabTokens * (c.headDim + c.valueCols) }

// reserve makes room for a sequence of the given length, of which batch tokens
// are in one pass. It returns how long a sequence now fits.
func (c *cache) reserve(length, batch int) int {
	for len(c.slabs)*slabTokens < length {
		slab := make([][]float32, c.layers)
		for layer := range slab {
			slab[layer] = make([]float32, c.kvHeads*c.headFloats())
		}
		c.slabs = append(c.slabs, slab)
	}
	c.partials = slices.Grow(c.partials[:0], max(2*batch, len(c.slabs))*c.heads*c.slotFloats)
	c.partials = c.partials[:cap(c.partials)]
	return len(c.slabs) * slabTokens
}

func (c *cache) head(layer, slab, kvHead int) (keys, values []float32) {
	head := c.slabs[slab][layer][kvHead*c.headFloats():][:c.headFloats()]
	return head[:slabTokens*c.headDim], head[slabTokens*c.headDim:]
}

// store records one token's keys and values, all heads of them.
func (c *cache) store(layer, position int, k, v []float32) {
	slab, at := position/slabTokens, position%slabTokens
	for h := range c.kvHeads {
		keys, values := c.head(layer, slab, h)
		column := keys[at/panel*panel*c.headDim+at%panel:]
		for i, element := range k[h*c.headDim:][:c.headDim] {
			column[i*panel] = element
		}
		value := v[h*c.headDim:][:c.headDim]
		for col := 0; col < c.headDim; col += panel {
			copy(values[col*slabTokens+at*panel:][:panel], value[col:])
		}
	}
}
