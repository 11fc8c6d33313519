package model

// Attention's arithmetic, for one query tile and one slab at a time.

import (
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

// A partial is the attention of some queries over some positions, before the softmax's division.
// A query's row has the sum of exp(score - max) * value, and at its end the max and the sum of exp(score - max).
type partial struct {
	matrix
	headDim int
}

// roomForTotals is two floats, rounded up so that every query's values stay aligned.
const roomForTotals = 16

func partialStride(headDim int) int { return kv.Layout{HeadDim: headDim}.ValueCols() + roomForTotals }

func newPartial(floats []float32, queries, headDim int) partial {
	stride := partialStride(headDim)
	return partial{matrix{floats[:queries*stride], queries, stride}, headDim}
}

func (p partial) values(query int) []float32 { return p.data[query*p.cols:][:p.headDim] }
func (p partial) max(query int) *float32     { return &p.data[(query+1)*p.cols-roomForTotals] }
func (p partial) total(query int) *float32   { return &p.data[(query+1)*p.cols-roomForTotals+1] }

// merge folds in the partial of the next slab.
func (p partial) merge(k cpu.Kernel, next partial) {
	for query := range p.rows {
		highest := max(*p.max(query), *next.max(query))
		keep := vec.Exp(*p.max(query) - highest)
		add := vec.Exp(*next.max(query) - highest)
		vec.Blend(k, p.values(query), next.values(query), keep, add)
		*p.max(query) = highest
		*p.total(query) = float32(*p.total(query)*keep) + float32(*next.total(query)*add)
	}
}

// A slabScratch is one worker's room for a tile.
type slabScratch struct {
	queries   []float32 // one after another
	scores    []float32 // slabTokens for each query
	sum, next []float32 // for partials
}

func (a *attender) newSlabScratch() slabScratch {
	queries := max(tileQueries, a.group())
	return slabScratch{
		queries: make([]float32, queries*a.headDim),
		scores:  make([]float32, queries*slabTokens),
		sum:     make([]float32, queries*partialStride(a.headDim)),
		next:    make([]float32, queries*partialStride(a.headDim)),
	}
}

// headsOf returns the part of a token's queries that belongs to a tile.
func (a *attender) headsOf(tile queryTile, row int) []float32 {
	size := a.group() * a.headDim
	return a.queries.row(row)[tile.head*size:][:size]
}

func (a *attender) gatherQueries(scratch *slabScratch, tile queryTile) {
	at := 0
	for row := tile.first; row < tile.end; row++ {
		at += copy(scratch.queries[at:], a.headsOf(tile, row))
	}
}

// attendSlab sets out to the attention of the tile's queries, which have been gathered, over one slab.
func (a *attender) attendSlab(k cpu.Kernel, out partial, scratch *slabScratch, tile queryTile, slab int) {
	sequence := a.tokens[tile.first].sequence
	group := a.group()
	firstPage := slab * slabPages
	seenBy := func(row int) int { return min(slabTokens, a.tokens[row].position+1-slab*slabTokens) }

	clear(scratch.scores[:out.rows*slabTokens])
	for at := 0; at < seenBy(tile.end-1); at += kv.PageTokens {
		keys := sequence.Keys(a.layer, tile.head, firstPage+at/kv.PageTokens)
		keys.Mix(k, scratch.scores[at:], slabTokens, scratch.queries, a.headDim, out.rows)
	}
	clear(out.data)
	for query := range out.rows {
		scores := scratch.scores[query*slabTokens:][:seenBy(tile.first+query/group)]
		*out.max(query) = vec.Max(k, scores)
		*out.total(query) = vec.ExpSum(k, scores, *out.max(query))
	}

	// addValues adds the values from one position of the slab up to another, for count queries from first on.
	addValues := func(first, count, from, to int) {
		for from < to {
			page, row := from/kv.PageTokens, from%kv.PageTokens
			rows := min(to-from, kv.PageTokens-row)
			weights := scratch.scores[first*slabTokens+from:]
			for col := 0; col < a.headDim; col += kv.PageTokens {
				values := sequence.Values(a.layer, tile.head, firstPage+page, col).Rows(row, row+rows)
				values.Mix(k, out.data[first*out.cols+col:], out.cols, weights, slabTokens, count)
			}
			from += rows
		}
	}
	// All queries take the values that the first token sees, and later tokens then go on alone.
	addValues(0, out.rows, 0, seenBy(tile.first))
	for row := tile.first + 1; row < tile.end; row++ {
		addValues((row-tile.first)*group, group, seenBy(tile.first), seenBy(row))
	}
}

// finish does the softmax's division, and writes the results over the tile's queries.
func (a *attender) finish(k cpu.Kernel, tile queryTile, sum partial) {
	group := a.group()
	for query := range sum.rows {
		heads := a.headsOf(tile, tile.first+query/group)
		dst := heads[query%group*a.headDim:][:a.headDim]
		vec.Scale(k, dst, sum.values(query), 1 / *sum.total(query))
	}
}
