package model

// Attention's two arithmetics: floats for an F32 or F16 cache, and integers for an Int8 one.

import (
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/kv8"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

type floatArithmetic struct {
	kernel  cpu.Kernel
	queries matrix
	scores  matrix // slabTokens for each query, which become its weights
}

func newFloatArithmetic(k cpu.Kernel, headDim int) *floatArithmetic {
	return &floatArithmetic{
		kernel:  k,
		queries: new(buffer).matrix(tileQueries, headDim),
		scores:  new(buffer).matrix(tileQueries, slabTokens),
	}
}

func (f *floatArithmetic) setQuery(index int, query []float32) { copy(f.queries.row(index), query) }

func (f *floatArithmetic) attend(out partial, s slab) {
	queries := len(s.seen)
	earliest, latest := s.seen[0], s.seen[queries-1]

	clear(f.scores.data[:queries*slabTokens])
	for page := earliest.From / kv.PageTokens; page*kv.PageTokens < latest.To; page++ {
		scores := f.scores.data[page*kv.PageTokens:]
		s.head.Keys(s.firstPage+page).Mix(f.kernel, scores, slabTokens, f.queries.data, f.queries.cols, queries)
	}
	for query, seen := range s.seen {
		scores := f.scores.row(query)[seen.From:seen.To]
		out.maxes[query] = vec.Max(f.kernel, scores)
		out.totals[query] = vec.ExpSum(f.kernel, scores, out.maxes[query])
	}

	// Each query adds its values in the order of their positions. The queries take together
	// those that they all see, and each token's take alone those before and after.
	clear(out.sums)
	sharedFrom := latest.From
	sharedTo := max(sharedFrom, earliest.To)
	for first := 0; first < queries; first += s.heads {
		seen := s.seen[first]
		f.addValues(out, s, interval{first, first + s.heads}, seen.From, min(sharedFrom, seen.To))
	}
	f.addValues(out, s, interval{0, queries}, sharedFrom, sharedTo)
	for first := 0; first < queries; first += s.heads {
		f.addValues(out, s, interval{first, first + s.heads}, sharedTo, s.seen[first].To)
	}
}

// addValues adds the values from one position of the slab up to another, for some of the queries.
func (f *floatArithmetic) addValues(out partial, s slab, queries interval, from, to int) {
	sums := out.sums[queries.first*out.stride:]
	for from < to {
		page, row := from/kv.PageTokens, from%kv.PageTokens
		rows := min(to-from, kv.PageTokens-row)
		weights := f.scores.data[queries.first*slabTokens+from:]
		for col := 0; col < out.headDim; col += vec.PanelCols {
			values := s.head.Values(s.firstPage+page, col).Rows(row, row+rows)
			values.Mix(f.kernel, sums[col:], out.stride, weights, slabTokens, queries.len())
		}
		from += rows
	}
}

func (f *floatArithmetic) finish(dst, sum []float32, factor float32) {
	vec.Scale(f.kernel, dst, sum, factor)
}

type int8Arithmetic struct {
	kernel cpu.Kernel
	tile   *kv8.Tile
}

func (a int8Arithmetic) setQuery(index int, query []float32) { a.tile.SetQuery(index, query) }

func (a int8Arithmetic) attend(out partial, s slab) {
	pages := kv8.Slab{Seen: s.seen}
	earliest, latest := s.seen[0], s.seen[len(s.seen)-1]
	for page := earliest.From / kv.PageTokens; page*kv.PageTokens < latest.To; page++ {
		pages.Pages[page] = s.head.Int8(s.firstPage + page)
	}
	if !s.last {
		pages.Next = s.head.Int8(s.firstPage + slabPages)
	}
	a.tile.Attend(kv8.Partial{Values: out.sums, Stride: out.stride, Maxes: out.maxes, Totals: out.totals}, &pages)
}

func (a int8Arithmetic) finish(dst, sum []float32, factor float32) {
	vec.Scale(a.kernel, dst, sum, factor)
	kv8.Transform(a.kernel, dst)
}
