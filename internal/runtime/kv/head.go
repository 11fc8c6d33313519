package kv

import (
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/kv8"
)

// A Head is the keys and values of one head of one layer of a sequence.
type Head struct {
	sequence *Sequence
	windowed bool
	from, to int // its bytes in each page, or in each pane
}

// Head returns one of the sequence's heads.
func (s *Sequence) Head(layer Layer, head int) Head {
	l := &s.cache.layout
	from := (layer.Index*l.Heads + head) * l.headBytes()
	return Head{sequence: s, windowed: layer.Windowed, from: from, to: from + l.headBytes()}
}

func (h Head) layout() *Layout { return &h.sequence.cache.layout }

func (h Head) bytes(page int) []byte {
	p := h.sequence.pages[page]
	if h.windowed {
		return p.pane.data[h.from:h.to]
	}
	return p.data[h.from:h.to]
}

// Int8 returns the keys and values in one page of that type.
func (h Head) Int8(page int) kv8.Page { return h.bytes(page) }

// Store records the key and value at a position that has been reserved and prepared. It may destroy both.
func (h Head) Store(k cpu.Kernel, position int, key, value []float32) {
	page, slot := position/PageTokens, position%PageTokens
	if h.sequence.Type() == Int8 {
		h.Int8(page).Store(k, slot, key, value)
	} else {
		h.storeFloats(k, page, slot, key, value)
	}
}
