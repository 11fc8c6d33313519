package kv8

import (
	"math"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// A slab is the pages that have one softmax, and a tile is the queries that go through them together.
const (
	SlabPages   = slabPages
	SlabTokens  = SlabPages * PageTokens
	TileQueries = tileQueries
)

// A query's codes go from -maxQueryCode to maxQueryCode, and have queryBias added to lose their sign.
const (
	maxQueryCode = 63
	queryBias    = 64
)

// A Range is the positions of a slab from one up to another.
type Range struct{ From, To int }

// A Slab is what a tile attends to.
type Slab struct {
	Seen  []Range         // by each query. None is empty, and none starts or ends before the previous.
	Pages [SlabPages]Page // those that no query sees may be nil
	Next  Page            // the page that will be read after these, to prefetch; it may be nil
}

// A Partial is the attention of a tile's queries over one slab, before the softmax's division.
type Partial struct {
	Values []float32 // for each query, the sum of exp(score - max) * value, still transformed
	Stride int       // of Values; at least PaddedDim

	Maxes  []float32 // each query's highest score
	Totals []float32 // its sum of exp(score - max)
}

// A Tile holds up to TileQueries queries, and the scratch for their attention.
type Tile struct {
	// These come first, where they are aligned to cache lines.
	scores      [TileQueries * SlabTokens]float32 // as powers of two, not of e
	weights     [TileQueries * SlabTokens]byte
	valueScales [SlabTokens]float32

	weightScales [TileQueries * SlabPages]float32
	queryScales  [TileQueries]float32

	kernel  cpu.Kernel
	steps   int
	codes   []byte    // [steps][TileQueries][stepCodes]
	query   []float32 // one, while it is transformed
	rounded []int8    // and its codes, padded with zeros
}

// NewTile returns a tile for heads of the given size.
func NewTile(k cpu.Kernel, headDim int) *Tile {
	dim := PaddedDim(headDim)
	return &Tile{
		kernel:  k,
		steps:   dim / stepCodes,
		codes:   make([]byte, TileQueries*dim),
		query:   make([]float32, headDim),
		rounded: make([]int8, dim),
	}
}

// SetQuery sets one of the tile's queries, which already has the factor of its scores.
func (t *Tile) SetQuery(index int, query []float32) {
	copy(t.query, query)
	Transform(t.kernel, t.query)
	multiplier := vec.Multiplier(t.kernel, t.query) * (maxQueryCode / 127.0)
	vec.Round(t.kernel, t.rounded[:len(t.query)], t.query, multiplier)
	t.queryScales[index] = math.Log2E / multiplier
	for step := range t.steps {
		codes := t.codes[(step*TileQueries+index)*stepCodes:][:stepCodes]
		for i, code := range t.rounded[step*stepCodes:][:stepCodes] {
			codes[i] = byte(code + queryBias)
		}
	}
}

// Attend sets out to the attention of the first len(slab.Seen) queries.
func (t *Tile) Attend(out Partial, slab *Slab) {
	queries := len(slab.Seen)
	firstPage := slab.Seen[0].From / PageTokens
	lastPage := (slab.Seen[queries-1].To - 1) / PageTokens
	pages := slab.Pages[firstPage : lastPage+1]

	for i, page := range pages {
		next := pages[0].values()
		if i+1 < len(pages) {
			next = pages[i+1].keys()
		}
		t.scoreKeys(queries, firstPage+i, page, next)
	}

	for first, end := 0, 0; first < queries; first = end {
		for end < queries && slab.Seen[end] == slab.Seen[first] {
			end++
		}
		t.weighScores(out, slab, first, end)
	}

	clear(out.Values[:queries*out.Stride])
	for i, page := range pages {
		next := page.values()
		if i+1 < len(pages) {
			next = pages[i+1].values()
		} else if slab.Next != nil {
			next = slab.Next.keys()
		}
		t.mixValues(out, queries, firstPage+i, page, next)
	}
}

// scoreKeys sets the scores for the page at an index of the slab.
func (t *Tile) scoreKeys(queries, index int, page Page, next []byte) {
	if len(page) != PageBytes(len(t.query)) {
		panic("kv8: the page is for heads of another size")
	}
	scores, scales := t.scores[index*PageTokens:], t.queryScales[:queries]
	if t.kernel == cpu.Generic {
		scoreKeysGeneric(scores, t.codes, scales, page)
	} else {
		scoreKeys(t.kernel, scores, t.codes, scales, queries, page, t.steps, next)
	}
}

// weighScores does the softmax of the queries from first up to end, which all see the same positions.
// It always takes the whole slab, so that nothing depends on what the tile's other queries see.
func (t *Tile) weighScores(out Partial, slab *Slab, first, end int) {
	seen := slab.Seen[first]
	for index := seen.From / PageTokens; index*PageTokens < seen.To; index++ {
		vec.Widen(t.valueScales[index*PageTokens:][:PageTokens], slab.Pages[index][valueScalesAt:keysAt], 2)
	}
	clear(t.valueScales[:seen.From])
	clear(t.valueScales[seen.To:])
	for query := first; query < end; query++ {
		scores := t.scores[query*SlabTokens:][:SlabTokens]
		copy(scores[:seen.From], unseen[:])
		copy(scores[seen.To:], unseen[:])
		out.Maxes[query] = vec.Max(t.kernel, scores)
	}

	weights, scales := t.weights[first*SlabTokens:], t.weightScales[first*SlabPages:]
	scores, maxes, totals := t.scores[first*SlabTokens:], out.Maxes[first:end], out.Totals[first:end]
	if t.kernel == cpu.Generic {
		weighScoresGeneric(weights, scales, totals, scores, maxes, t.valueScales[:])
	} else {
		weighScores(t.kernel, weights, scales, totals, scores, maxes, t.valueScales[:])
	}
	vec.Scale(t.kernel, maxes, maxes, math.Ln2)
}

// unseen is the scores of positions that a query does not see.
var unseen = func() (scores [SlabTokens]float32) {
	for i := range scores {
		scores[i] = float32(math.Inf(-1))
	}
	return scores
}()

// mixValues adds the values of the page at an index of the slab.
func (t *Tile) mixValues(out Partial, queries, index int, page Page, next []byte) {
	if out.Stride < t.steps*stripCols {
		panic("kv8: the stride is too short for a head")
	}
	weights, scales := t.weights[index*PageTokens:], t.weightScales[index:]
	if t.kernel == cpu.Generic {
		mixValuesGeneric(out.Values, out.Stride, weights, scales, queries, page.values())
	} else {
		mixValues(t.kernel, out.Values, 4*out.Stride, weights, scales, queries, page.values(), t.steps, next)
	}
}
