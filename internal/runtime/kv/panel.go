package kv

// For each layer and head, in the order that attention reads them, a page has these panels:
//
//	keys    [HeadDim][PageTokens]                           a row is one element of every key
//	values  [ValueCols/PageTokens][PageTokens][PageTokens]  a row is part of one value

import (
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

// A Panel is rows of PageTokens elements, in one precision or the other.
type Panel struct {
	floats []float32
	halves []uint16
}

func (l Layout) newPageData() Panel {
	if l.Half {
		return Panel{halves: sysmem.Large[uint16](l.pageElements())}
	}
	return Panel{floats: sysmem.Large[float32](l.pageElements())}
}

func (p Panel) allocated() bool { return p.floats != nil || p.halves != nil }

func (p Panel) copyFrom(source Panel) {
	copy(p.floats, source.floats)
	copy(p.halves, source.halves)
}

func (p Panel) slice(from, to int) Panel {
	if p.halves != nil {
		return Panel{halves: p.halves[from:to]}
	}
	return Panel{floats: p.floats[from:to]}
}

// Rows returns the rows from first up to end.
func (p Panel) Rows(first, end int) Panel { return p.slice(first*PageTokens, end*PageTokens) }

// Mix is vec.Mix with this panel.
func (p Panel) Mix(k cpu.Kernel, out []float32, outStride int, weights []float32, weightStride, n int) {
	if p.halves != nil {
		vec.MixHalves(k, out, outStride, weights, weightStride, p.halves, n)
	} else {
		vec.Mix(k, out, outStride, weights, weightStride, p.floats, n)
	}
}

// put writes x to the elements from at on, step apart.
func (p Panel) put(k cpu.Kernel, at, step int, x []float32) {
	if p.halves == nil {
		scatter(p.floats[at:], step, x)
		return
	}
	var halves [PageTokens]uint16
	vec.ToHalves(k, halves[:len(x)], x)
	scatter(p.halves[at:], step, halves[:len(x)])
}

func scatter[T any](dst []T, step int, x []T) {
	if step == 1 {
		copy(dst, x)
		return
	}
	for i, element := range x {
		dst[i*step] = element
	}
}

func (s *Sequence) head(layer, head, page int) Panel {
	l := &s.cache.layout
	start := (layer*l.Heads + head) * l.headElements()
	return s.pages[page].data.slice(start, start+l.headElements())
}

// Keys returns one head's keys in one page, transposed: HeadDim rows.
func (s *Sequence) Keys(layer, head, page int) Panel {
	return s.head(layer, head, page).Rows(0, s.cache.layout.HeadDim)
}

// Values returns PageTokens columns, from col on, of one head's values in one page: a row for each position.
func (s *Sequence) Values(layer, head, page, col int) Panel {
	first := s.cache.layout.HeadDim + col
	return s.head(layer, head, page).Rows(first, first+PageTokens)
}

// Store records one head's key and value at a position that has been reserved.
func (s *Sequence) Store(k cpu.Kernel, layer, head, position int, key, value []float32) {
	page := position / PageTokens
	slot := position % PageTokens
	for col := 0; col < len(key); col += PageTokens {
		end := min(col+PageTokens, len(key))
		s.Keys(layer, head, page).put(k, col*PageTokens+slot, PageTokens, key[col:end])
		s.Values(layer, head, page, col).put(k, slot*PageTokens, 1, value[col:end])
	}
}
