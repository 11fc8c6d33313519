package model

// Attention's work, dealt out in a way that cannot change a result.
//
// A slab is the 256 positions from a multiple of 256. Each slab has a softmax of its
// own, which gives a partial result, and the partial results are merged in order.
//
// A query tile is the queries that go through a slab together, so that it is read once: all the
// query heads of one key head, for a few consecutive tokens. In a large batch a task takes a tile
// through every slab. A small batch has too few tiles to go round, so there a task is one slab of
// one tile, and the results are merged afterwards.

import (
	"time"

	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

const (
	slabPages  = 4
	slabTokens = slabPages * kv.PageTokens

	tileQueries = 32 // their scores for a slab fit the first-level cache

	// A batch is small if it has fewer tiles than this for each worker, and so few
	// queries that all their partial results fit in this many floats.
	tilesPerWorker   = 6
	maxPartialFloats = 8 << 20
)

// A queryTile is some consecutive tokens' queries for one key head.
type queryTile struct {
	first, end int // the tokens
	head       int
	slabs      int // that its last token sees
	partialsAt int // where its slabs' results start, in a small batch
}

// A tileSlab is a task of a small batch.
type tileSlab struct{ tile, slab int }

// An attender holds the plan and the scratch of one attention at a time.
type attender struct {
	attentionShape
	tokens  []token
	queries matrix // a row for each token

	tiles     []queryTile
	tileSlabs []tileSlab
	partials  []float32
	scratch   []slabScratch // for each worker
}

// attend replaces each token's queries by their mixes of the values, and returns them.
func (a *attender) attend(w *workers, shape attentionShape, tokens []token, queries matrix) matrix {
	defer charge(&w.profile.Attention, time.Now())
	a.attentionShape = shape
	a.tokens = tokens
	a.queries = queries
	for len(a.scratch) < w.count() {
		a.scratch = append(a.scratch, a.newSlabScratch())
	}

	partialFloats := a.planTiles()
	enoughTiles := w.count() == 1 || len(a.tiles) >= tilesPerWorker*w.count()
	if enoughTiles || partialFloats > maxPartialFloats {
		parallel(w, len(a.tiles), wholeTileStep{a})
		return queries
	}

	a.partials = resize(a.partials, int(partialFloats))
	a.planTileSlabs()
	parallel(w, len(a.tileSlabs), tileSlabStep{a})
	for _, tile := range a.tiles {
		sum := a.partialOf(tile, 0)
		for slab := 1; slab < tile.slabs; slab++ {
			sum.merge(w.kernel, a.partialOf(tile, slab))
		}
		a.finish(w.kernel, tile, sum)
	}
	return queries
}

// group returns how many query heads a key head has.
func (s attentionShape) group() int { return s.heads / s.kvHeads }

func (a *attender) queryCount(tile queryTile) int { return (tile.end - tile.first) * a.group() }

// planTiles cuts the queries into tiles, and returns the floats that a partial for each of their slabs would take.
func (a *attender) planTiles() (partialFloats int64) {
	a.tiles = a.tiles[:0]
	for head := range a.kvHeads {
		for first := 0; first < len(a.tokens); {
			tile := queryTile{
				first:      first,
				end:        a.tileEnd(first),
				head:       head,
				slabs:      a.tokens[first].position/slabTokens + 1,
				partialsAt: int(partialFloats),
			}
			a.tiles = append(a.tiles, tile)
			partialFloats += int64(tile.slabs) * int64(a.queryCount(tile)*partialStride(a.headDim))
			first = tile.end
		}
	}
	return partialFloats
}

// tileEnd returns the end of the tile that starts at a token.
func (a *attender) tileEnd(first int) int {
	limit := min(len(a.tokens), first+tileQueries/a.group())
	end := first + 1
	for ; end < limit; end++ {
		otherSequence := a.tokens[end].sequence != a.tokens[first].sequence
		newSlab := a.tokens[end].position%slabTokens == 0 // all of a tile's tokens must see the same slabs
		if otherSequence || newSlab {
			break
		}
	}
	return end
}

func (a *attender) planTileSlabs() {
	a.tileSlabs = a.tileSlabs[:0]
	for i, tile := range a.tiles {
		for slab := range tile.slabs {
			a.tileSlabs = append(a.tileSlabs, tileSlab{i, slab})
		}
	}
}

// partialOf returns the place for the result of one slab of a tile, in a small batch.
func (a *attender) partialOf(tile queryTile, slab int) partial {
	size := a.queryCount(tile) * partialStride(a.headDim)
	return a.partialIn(a.partials[tile.partialsAt+slab*size:], tile)
}

func (a *attender) partialIn(floats []float32, tile queryTile) partial {
	return newPartial(floats, a.queryCount(tile), a.headDim)
}

type wholeTileStep struct{ *attender }

func (s wholeTileStep) run(w worker, task int) {
	tile, scratch := s.tiles[task], &s.scratch[w.id]
	sum, next := s.partialIn(scratch.sum, tile), s.partialIn(scratch.next, tile)
	s.gatherQueries(scratch, tile)
	s.attendSlab(w.kernel, sum, scratch, tile, 0)
	for slab := 1; slab < tile.slabs; slab++ {
		s.attendSlab(w.kernel, next, scratch, tile, slab)
		sum.merge(w.kernel, next)
	}
	s.finish(w.kernel, tile, sum)
}

type tileSlabStep struct{ *attender }

func (s tileSlabStep) run(w worker, task int) {
	tile, slab := s.tiles[s.tileSlabs[task].tile], s.tileSlabs[task].slab
	scratch := &s.scratch[w.id]
	s.gatherQueries(scratch, tile)
	s.attendSlab(w.kernel, s.partialOf(tile, slab), scratch, tile, slab)
}
