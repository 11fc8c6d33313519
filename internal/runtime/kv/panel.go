package kv

// As floats, one head's part of a page is these panels, in the order that attention reads them:
//
//	keys    [HeadDim][PageTokens]                           a row is one element of every key
//	values  [HeadDim/PageTokens][PageTokens][PageTokens]    a row is part of one value, padded

import (
	"unsafe"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// A Panel is rows of PageTokens elements, in one precision or the other.
type Panel struct {
	floats []float32
	halves []uint16
}

// view returns the elements that lie in the same memory as data.
func view[T float32 | uint16](data []byte) []T {
	first := (*T)(unsafe.Pointer(unsafe.SliceData(data)))
	return unsafe.Slice(first, uintptr(len(data))/unsafe.Sizeof(*first))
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

func (h Head) panels(page int) Panel {
	if h.sequence.Type() == F16 {
		return Panel{halves: view[uint16](h.bytes(page))}
	}
	return Panel{floats: view[float32](h.bytes(page))}
}

// Keys returns the keys in one page of floats, transposed: HeadDim rows.
func (h Head) Keys(page int) Panel { return h.panels(page).Rows(0, h.layout().HeadDim) }

// Values returns PageTokens columns, from col on, of the values in one page of floats: a row for each position.
func (h Head) Values(page, col int) Panel {
	first := h.layout().HeadDim + col
	return h.panels(page).Rows(first, first+PageTokens)
}

func (h Head) storeFloats(k cpu.Kernel, page, slot int, key, value []float32) {
	for col := 0; col < len(key); col += PageTokens {
		end := min(col+PageTokens, len(key))
		h.Keys(page).put(k, col*PageTokens+slot, PageTokens, key[col:end])
		h.Values(page, col).put(k, slot*PageTokens, 1, value[col:end])
	}
}
