package model

// Attention for one query tile: a partial result for each slab, their merging, and the division.

import (
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/kv8"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

// A partial is the attention of some queries over some positions, before the softmax's division.
type partial struct {
	sums            []float32 // of exp(score - max) * value, stride floats for each query
	maxes           []float32 // each query's highest score
	totals          []float32 // its sum of exp(score - max)
	stride, headDim int
}

// lineFloats fill a cache line, and a block of package vec.
const lineFloats = 16

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// partialSize returns the floats that a partial takes. They are whole cache lines.
func partialSize(queries, headDim int) int {
	return queries*roundUp(headDim, vec.PanelCols) + roundUp(2*queries, lineFloats)
}

func newPartial(floats []float32, queries, headDim int) partial {
	stride := roundUp(headDim, vec.PanelCols)
	sums, rest := floats[:queries*stride], floats[queries*stride:]
	return partial{
		sums:    sums,
		maxes:   rest[:queries],
		totals:  rest[queries:][:queries],
		stride:  stride,
		headDim: headDim,
	}
}

func (p *partial) sum(query int) []float32 { return p.sums[query*p.stride:][:p.headDim] }

// merge folds in the partial of the next slab.
func (p *partial) merge(k cpu.Kernel, next partial) {
	var factors [2 * tileQueries]float32 // for each query, those of p and of next
	for query := range p.maxes {
		highest := max(p.maxes[query], next.maxes[query])
		factors[2*query] = p.maxes[query] - highest
		factors[2*query+1] = next.maxes[query] - highest
		p.maxes[query] = highest
	}
	vec.ExpSum(k, factors[:roundUp(2*len(p.maxes), lineFloats)], 0)
	for query := range p.maxes {
		keep, add := factors[2*query], factors[2*query+1]
		vec.Blend(k, p.sum(query), next.sum(query), keep, add)
		p.totals[query] = float32(p.totals[query]*keep) + float32(next.totals[query]*add)
	}
}

// A slab is what a tile's queries see of 256 positions.
type slab struct {
	head      kv.Head
	firstPage int
	seen      []kv8.Range // by each query
	heads     int         // so many queries in a row are of one token
	last      bool        // the tile sees no later slab
}

// An arithmetic holds a tile's queries, and computes their attention over one type of cache.
type arithmetic interface {
	setQuery(index int, query []float32)
	attend(out partial, s slab)
	// finish sets dst to a query's result, given its sum over all slabs and the softmax's factor.
	finish(dst, sum []float32, factor float32)
}

// A tileScratch is one worker's room for a tile.
type tileScratch struct {
	arithmetic
	kernel    cpu.Kernel
	cacheType kv.Type

	tileID    uint64 // of the tile whose queries it has
	seen      [tileQueries]kv8.Range
	sum, next []float32 // for partials
}

func newTileScratch(k cpu.Kernel, cacheType kv.Type, headDim int) *tileScratch {
	s := &tileScratch{
		kernel:    k,
		cacheType: cacheType,
		sum:       make([]float32, partialSize(tileQueries, headDim)),
		next:      make([]float32, partialSize(tileQueries, headDim)),
	}
	if cacheType == kv.Int8 {
		s.arithmetic = int8Arithmetic{k, kv8.NewTile(k, headDim)}
	} else {
		s.arithmetic = newFloatArithmetic(k, headDim)
	}
	return s
}

// query returns one of a tile's queries, which its result will replace.
func (a *attender) query(tile *queryTile, index int) []float32 {
	token := tile.tokens.first + index/tile.heads.len()
	head := tile.heads.first + index%tile.heads.len()
	return a.queries.row(token)[head*a.headDim:][:a.headDim]
}

// makeScratch provides for every worker at once, since one may get its first task many forward passes later.
// A batch's sequences are all of one cache.
func (a *attender) makeScratch(w *workers, cacheType kv.Type) {
	a.scratch = resize(a.scratch, w.count())
	for id, scratch := range a.scratch {
		if scratch == nil || scratch.cacheType != cacheType || scratch.kernel != w.kernel {
			a.scratch[id] = newTileScratch(w.kernel, cacheType, a.headDim)
		}
	}
}

// load returns the worker's scratch, with the tile's queries in it.
func (a *attender) load(w worker, tile *queryTile) *tileScratch {
	scratch := a.scratch[w.id]
	if scratch.tileID != tile.id {
		scratch.tileID = tile.id
		for index := range tile.queries() {
			scratch.setQuery(index, a.query(tile, index))
		}
	}
	return scratch
}

// attendSlab sets out to the attention of the tile's queries, which have been loaded, over one slab.
func (a *attender) attendSlab(out partial, scratch *tileScratch, tile *queryTile, index int) {
	start := index * slabTokens
	seen := scratch.seen[:0]
	for token := tile.tokens.first; token < tile.tokens.end; token++ {
		positions := a.seenBy(token)
		within := kv8.Range{From: max(0, positions.first-start), To: min(slabTokens, positions.end-start)}
		for range tile.heads.len() {
			seen = append(seen, within)
		}
	}
	sequence := a.tokens[tile.tokens.first].sequence
	scratch.attend(out, slab{
		head:      sequence.Head(a.layer, tile.heads.first/a.group()),
		firstPage: index * slabPages,
		seen:      seen,
		heads:     tile.heads.len(),
		last:      index == tile.slabs.end-1,
	})
}

// finish does the softmax's division, and writes the results over the tile's queries.
func (a *attender) finish(scratch *tileScratch, tile *queryTile, all partial) {
	for index, total := range all.totals {
		scratch.finish(a.query(tile, index), all.sum(index), 1/total)
	}
}
