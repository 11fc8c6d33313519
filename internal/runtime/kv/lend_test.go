package kv

import (
	"bytes"
	"testing"
)

func TestWhatIsLentNeverChanges(t *testing.T) {
	layout := Layout{Layers: 1, Heads: 1, HeadDim: 1, WindowedLayers: 1, Window: 16, MaxUncommitted: 32, StateFloats: 1}
	lentText := text(1, 100)
	for name, disturb := range map[string]func(c *Cache, running *Sequence){
		"the text goes on": func(c *Cache, _ *Sequence) { run(c, text(1, 120)) },
		"it is evicted": func(c *Cache, _ *Sequence) {
			for id := range 2 * maxSnapshots {
				run(c, text(id+2, 2+id%2*150))
			}
		},
		"it is still running": func(_ *Cache, running *Sequence) { catchUp(running, text(1, 120)) },
	} {
		c := New(layout, layout.Bytes(400), 400)
		s := c.Open(text(1, 120), 0, 0)
		catchUp(s, lentText)
		if name != "it is still running" {
			s.Close()
		}
		loan := c.Lend(lentText, 0)
		var before [][]byte
		for _, part := range loan.Parts {
			before = append(before, bytes.Clone(part.Data))
		}
		disturb(c, s)
		for i, part := range loan.Parts {
			if !bytes.Equal(part.Data, before[i]) {
				t.Errorf("%s: part %d, of kind %d, has changed", name, i, part.Kind)
			}
		}
		loan.Return()
		if len(before) < 4 || len(c.lent.loans) > 0 {
			t.Errorf("%s: %d parts were lent, and %d still are", name, len(before), len(c.lent.loans))
		}
	}
}

func TestBlanksOfAClosedSequenceGoToNoOther(t *testing.T) {
	layout := Layout{Layers: 1, Heads: 1, HeadDim: 1}
	c := New(layout, layout.Bytes(128), 128)
	abandoned := c.Open(text(1, 128), 0, 0)
	blanks := abandoned.LendBlanks(127)
	abandoned.Close()

	next := c.Open(text(2, 128), 0, 0)
	catchUp(next, text(2, 128))
	for _, part := range blanks.Parts {
		clear(part.Data) // as a load does that has yet to notice
	}
	wantContents(t, next, text(2, 128))
}
