package model

// Attention's softmax, in a form that no way of dealing out the work can change.
//
// A slab is the 256 positions from a multiple of 256. Each slab has a softmax of its
// own, which gives a partial result, and the partial results are merged in order.
//
// A tile is the queries that go through a slab together, so that it is read once: all the
// query heads of one key head, for a few consecutive tokens. In a large pass a worker takes
// a tile through every slab. A small pass has too few tiles to go round, so the
// slabs are dealt out as well, and merged afterwards.

import (
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

const (
	slabPages  = 4
	slabTokens = slabPages * kv.PageTokens

	tileQueries = 32 // their scores for a slab fit the first-level cache

	// A pass is small if it has fewer tiles than this for each worker, and so few
	// queries that all their partial results fit in this many floats.
	tilesPerWorker, maxPartialFloats = 6, 8 << 20
)

// A tile is rows first up to end of the pass, for one key head.
type tile struct {
	first, end int
	head       int
	slabs      int // that its last row sees
	partials   int // where its slabs' results start, in a small pass
}

// A partial is the attention of a tile's queries over some positions, before the division.
// Each query has a stride of floats: the sum of exp(score - peak) * value, and after
// that the peak, which is the highest score, and the sum of exp(score - peak).
type partial struct {
	floats []float32
	stride int
}

// roomForTotals is two floats, rounded up so that every query's values stay aligned.
const roomForTotals = 16

func (p partial) values(query int) []float32 {
	return p.floats[query*p.stride:][:p.stride-roomForTotals]
}
func (p partial) peak(query int) *float32  { return &p.floats[(query+1)*p.stride-roomForTotals] }
func (p partial) total(query int) *float32 { return &p.floats[(query+1)*p.stride-roomForTotals+1] }

// attending is the plan and the scratch of one layer's attention.
type attending struct {
	group  int // query heads to a key head
	stride int // of a partial

	tiles    []tile
	pieces   []struct{ tile, slab int }
	partials []float32
	desks    chan *desk // one for each worker
}

// A desk is a worker's scratch.
type desk struct {
	queries, scores []float32
	sum, next       partial
}

// attend replaces each query by its mix of the values.
func (r *Runner) attend(a *attention) matrix {
	plan := &r.attending
	if plan.desks == nil {
		r.setUpDesks()
	}
	if floats := r.planTiles(); len(plan.tiles) >= tilesPerWorker*r.workers || floats > maxPartialFloats || r.workers == 1 {
		r.each(len(plan.tiles), operands{attention: a}, attendTile)
	} else {
		plan.partials, plan.pieces = slices.Grow(plan.partials[:0], int(floats))[:floats], plan.pieces[:0]
		for i, t := range plan.tiles {
			for slab := range t.slabs {
				plan.pieces = append(plan.pieces, struct{ tile, slab int }{i, slab})
			}
		}
		r.each(len(plan.pieces), operands{attention: a}, attendPiece)
		for _, t := range plan.tiles {
			r.mergePieces(t)
		}
	}
	r.charge(&r.Profile.Attention)
	return r.queries
}

func (r *Runner) setUpDesks() {
	m, plan := r.model, &r.attending
	plan.group, plan.stride = m.Heads/m.KVHeads, m.CacheLayout(false).ValueCols()+roomForTotals
	plan.desks = make(chan *desk, r.workers)
	n := max(tileQueries, plan.group)
	newPartial := func() partial { return partial{make([]float32, n*plan.stride), plan.stride} }
	for range r.workers {
		plan.desks <- &desk{make([]float32, n*m.HeadDim), make([]float32, n*slabTokens), newPartial(), newPartial()}
	}
}

// planTiles cuts the pass into tiles, and returns the floats that a partial for each of their slabs would take.
func (r *Runner) planTiles() (floats int64) {
	plan := &r.attending
	plan.tiles = plan.tiles[:0]
	for head := range r.model.KVHeads {
		for first, end := 0, 0; first < len(r.rows); first = end {
			// Keeping a tile's rows within one slab means that they all see the same slabs.
			for end++; end < len(r.rows) && (end-first+1)*plan.group <= tileQueries; end++ {
				if r.rows[end].sequence != r.rows[first].sequence || r.rows[end].position%slabTokens == 0 {
					break
				}
			}
			t := tile{first, end, head, r.rows[first].position/slabTokens + 1, int(floats)}
			plan.tiles = append(plan.tiles, t)
			floats += int64(t.slabs) * int64(plan.queries(t)*plan.stride)
		}
	}
	return floats
}

func (plan *attending) queries(t tile) int { return (t.end - t.first) * plan.group }

// piece returns the partial of one slab of a tile, in a small pass.
func (plan *attending) piece(t tile, slab int) partial {
	size := plan.queries(t) * plan.stride
	return partial{plan.partials[t.partials+slab*size:][:size], plan.stride}
}

// headsOf returns the part of a row's queries that belongs to a tile.
func (r *Runner) headsOf(t tile, row int) []float32 {
	size := r.attending.group * r.model.HeadDim
	return r.queries.row(row)[t.head*size:][:size]
}

// takeDesk returns a desk with the tile's queries on it, one after another.
func (r *Runner) takeDesk(t tile) *desk {
	d := <-r.attending.desks
	for row, at := t.first, 0; row < t.end; row++ {
		at += copy(d.queries[at:], r.headsOf(t, row))
	}
	return d
}

func (r *Runner) returnDesk(d *desk) { r.attending.desks <- d }

func attendTile(r *Runner, o *operands, index int) {
	t := r.attending.tiles[index]
	d := r.takeDesk(t)
	defer r.returnDesk(d)
	r.attendSlab(d.sum, d, o.attention.index, t, 0)
	for slab := 1; slab < t.slabs; slab++ {
		r.attendSlab(d.next, d, o.attention.index, t, slab)
		r.merge(d.sum, d.next, t)
	}
	r.divide(d.sum, t)
}

func attendPiece(r *Runner, o *operands, index int) {
	plan := &r.attending
	t, slab := plan.tiles[plan.pieces[index].tile], plan.pieces[index].slab
	d := r.takeDesk(t)
	defer r.returnDesk(d)
	r.attendSlab(plan.piece(t, slab), d, o.attention.index, t, slab)
}

func (r *Runner) mergePieces(t tile) {
	sum := r.attending.piece(t, 0)
	for slab := 1; slab < t.slabs; slab++ {
		r.merge(sum, r.attending.piece(t, slab), t)
	}
	r.divide(sum, t)
}

// attendSlab sets out to the attention of the tile's queries over one slab.
func (r *Runner) attendSlab(out partial, d *desk, layer int, t tile, slab int) {
	sequence, group, n := r.rows[t.first].sequence, r.attending.group, r.attending.queries(t)
	seenBy := func(row int) int { return min(slabTokens, r.rows[row].position+1-slab*slabTokens) }

	clear(d.scores[:n*slabTokens])
	for at := 0; at < seenBy(t.end-1); at += kv.PageTokens {
		keys := sequence.Keys(layer, t.head, slab*slabPages+at/kv.PageTokens)
		keys.Mix(r.kernel, d.scores[at:], slabTokens, d.queries, r.model.HeadDim, n)
	}
	clear(out.floats[:n*out.stride])
	for query := range n {
		scores := d.scores[query*slabTokens:][:seenBy(t.first+query/group)]
		*out.peak(query) = vec.Max(r.kernel, scores)
		*out.total(query) = vec.ExpSum(r.kernel, scores, *out.peak(query))
	}

	// addValues adds the values from one position of the slab up to another, for count queries from first on.
	addValues := func(first, count, from, to int) {
		for from < to {
			page, row := from/kv.PageTokens, from%kv.PageTokens
			rows := min(to-from, kv.PageTokens-row)
			for col := 0; col < r.model.HeadDim; col += kv.PageTokens {
				values := sequence.Values(layer, t.head, slab*slabPages+page, col).Rows(row, row+rows)
				values.Mix(r.kernel, out.floats[first*out.stride+col:], out.stride, d.scores[first*slabTokens+from:], slabTokens, count)
			}
			from += rows
		}
	}
	// All queries take the values that the first row sees, and later rows then go on alone.
	addValues(0, n, 0, seenBy(t.first))
	for row := t.first + 1; row < t.end; row++ {
		addValues((row-t.first)*group, group, seenBy(t.first), seenBy(row))
	}
}

// merge folds the next slab's partial into the sum of those before it.
func (r *Runner) merge(sum, next partial, t tile) {
	for query := range r.attending.queries(t) {
		peak := max(*sum.peak(query), *next.peak(query))
		keep, add := vec.Exp(*sum.peak(query)-peak), vec.Exp(*next.peak(query)-peak)
		vec.Blend(r.kernel, sum.values(query)[:r.model.HeadDim], next.values(query), keep, add)
		*sum.peak(query), *sum.total(query) = peak, float32(*sum.total(query)*keep)+float32(*next.total(query)*add)
	}
}

// divide finishes the softmax, and writes the results over the tile's queries.
func (r *Runner) divide(sum partial, t tile) {
	group, size := r.attending.group, r.model.HeadDim
	for query := range r.attending.queries(t) {
		dst := r.headsOf(t, t.first+query/group)[query%group*size:][:size]
		vec.Scale(r.kernel, dst, sum.values(query), 1 / *sum.total(query))
	}
}
