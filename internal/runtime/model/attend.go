package model

// Attention's work, dealt out in a way that cannot change a result.
//
// A slab is the 256 positions from a multiple of 256. Each slab has a softmax of its own, over
// the positions in it that a query sees. That gives a partial result, and those are merged in order.
//
// A query tile is the queries that go through a slab together, so that it is read once: the query
// heads of one key head, for a few consecutive tokens. In a large batch a task takes a tile through
// every slab. A small batch has too few tiles to go round, so there a task is one slab of one tile,
// and the last of a tile's tasks to end merges their results. If even those tasks are fewer than the
// workers, the tiles are made smaller, down to one query.

import (
	"sync/atomic"
	"time"

	"github.com/tritfmt/tritfmt/internal/kernel/kv8"
)

const (
	slabPages   = kv8.SlabPages
	slabTokens  = kv8.SlabTokens
	tileQueries = kv8.TileQueries // their scores for a slab fit the first-level cache

	// A batch is small if it has fewer tiles than this for each worker, and so few
	// queries that all their partial results fit in this many floats.
	tilesPerWorker   = 6
	maxPartialFloats = 8 << 20
)

// An interval is the indexes from first up to end.
type interval struct{ first, end int }

func (i interval) len() int { return i.end - i.first }

// A queryTile is the queries of some heads of some tokens, token by token. All see the same slabs of one key head.
type queryTile struct {
	tokens, heads, slabs interval

	id         uint64 // tells it from the tiles of every other layer and batch
	partialsAt int    // where its slabs' results start, in a small batch
}

func (t *queryTile) queries() int { return t.tokens.len() * t.heads.len() }

// A tileSlab is a task of a small batch.
type tileSlab struct{ tile, slab int }

// An attender holds the plan and the scratch of one attention at a time.
type attender struct {
	attentionShape
	tokens  []token
	queries matrix // a row for each token

	tiles      []queryTile
	lastTileID uint64
	scratch    []*tileScratch // for each worker

	// For a small batch.
	tileSlabs []tileSlab
	slabsLeft []atomic.Int32 // of each tile
	partials  []float32
}

// attend replaces each token's queries by their mixes of the values, and returns them.
func (a *attender) attend(w *workers, shape attentionShape, tokens []token, queries matrix) matrix {
	defer charge(&w.profile.Attention, time.Now())
	a.attentionShape = shape
	a.tokens = tokens
	a.queries = queries
	if len(tokens) > 0 {
		a.makeScratch(w, tokens[0].sequence.Type())
	}

	size := tileQueries
	tileSlabs, partialFloats := a.planTiles(size)
	for tileSlabs < w.count() && size > 1 {
		size /= 2
		tileSlabs, partialFloats = a.planTiles(size)
	}

	enoughTiles := w.count() == 1 || len(a.tiles) >= tilesPerWorker*w.count()
	if enoughTiles || partialFloats > maxPartialFloats {
		parallel(w, len(a.tiles), wholeTileStep{a})
		return queries
	}
	a.partials = resize(a.partials, int(partialFloats))
	a.planTileSlabs()
	parallel(w, len(a.tileSlabs), tileSlabStep{a})
	return queries
}

// planTiles cuts the queries into tiles of at most the given size. It returns how
// many slabs they see in all, and the floats that a partial for each would take.
func (a *attender) planTiles(size int) (tileSlabs int, partialFloats int64) {
	a.tiles = a.tiles[:0]
	for head := 0; head < a.heads; {
		groupEnd := (head/a.group() + 1) * a.group()
		heads := interval{head, min(head+size, groupEnd)}
		for first := 0; first < len(a.tokens); {
			a.lastTileID++
			tile := queryTile{
				tokens:     a.tokensFrom(first, size/heads.len()),
				heads:      heads,
				slabs:      a.slabsSeenBy(first),
				id:         a.lastTileID,
				partialsAt: int(partialFloats),
			}
			a.tiles = append(a.tiles, tile)
			tileSlabs += tile.slabs.len()
			partialFloats += int64(tile.slabs.len()) * int64(partialSize(tile.queries(), a.headDim))
			first = tile.tokens.end
		}
		head = heads.end
	}
	return tileSlabs, partialFloats
}

// tokensFrom returns up to limit tokens, from first on, that can share a tile.
func (a *attender) tokensFrom(first, limit int) interval {
	sequence, slabs := a.tokens[first].sequence, a.slabsSeenBy(first)
	end := first + 1
	for end < min(len(a.tokens), first+limit) {
		if a.tokens[end].sequence != sequence || a.slabsSeenBy(end) != slabs {
			break
		}
		end++
	}
	return interval{first, end}
}

// seenBy returns the positions that a token attends to.
func (a *attender) seenBy(token int) interval {
	end := a.tokens[token].position + 1
	if a.window == 0 {
		return interval{0, end}
	}
	return interval{max(0, end-a.window), end}
}

func (a *attender) slabsSeenBy(token int) interval {
	seen := a.seenBy(token)
	return interval{seen.first / slabTokens, (seen.end-1)/slabTokens + 1}
}

func (a *attender) planTileSlabs() {
	a.tileSlabs = a.tileSlabs[:0]
	a.slabsLeft = resize(a.slabsLeft, len(a.tiles))
	for i, tile := range a.tiles {
		a.slabsLeft[i].Store(int32(tile.slabs.len()))
		for slab := tile.slabs.first; slab < tile.slabs.end; slab++ {
			a.tileSlabs = append(a.tileSlabs, tileSlab{i, slab})
		}
	}
}

// partialOf returns the place for the result of one slab of a tile, in a small batch.
func (a *attender) partialOf(tile *queryTile, slab int) partial {
	at := tile.partialsAt + (slab-tile.slabs.first)*partialSize(tile.queries(), a.headDim)
	return newPartial(a.partials[at:], tile.queries(), a.headDim)
}

type wholeTileStep struct{ *attender }

func (s wholeTileStep) run(w worker, task int) {
	tile := &s.tiles[task]
	scratch := s.load(w, tile)
	sum := newPartial(scratch.sum, tile.queries(), s.headDim)
	next := newPartial(scratch.next, tile.queries(), s.headDim)
	s.attendSlab(sum, scratch, tile, tile.slabs.first)
	for slab := tile.slabs.first + 1; slab < tile.slabs.end; slab++ {
		s.attendSlab(next, scratch, tile, slab)
		sum.merge(w.kernel, next)
	}
	s.finish(scratch, tile, sum)
}

type tileSlabStep struct{ *attender }

func (s tileSlabStep) run(w worker, index int) {
	task := s.tileSlabs[index]
	tile := &s.tiles[task.tile]
	scratch := s.load(w, tile)
	s.attendSlab(s.partialOf(tile, task.slab), scratch, tile, task.slab)
	if s.slabsLeft[task.tile].Add(-1) > 0 {
		return
	}
	sum := s.partialOf(tile, tile.slabs.first)
	for slab := tile.slabs.first + 1; slab < tile.slabs.end; slab++ {
		sum.merge(w.kernel, s.partialOf(tile, slab))
	}
	s.finish(scratch, tile, sum)
}
