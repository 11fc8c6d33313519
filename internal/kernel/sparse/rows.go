package sparse

import (
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/split"
	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
)

type rowProduct struct {
	w      ternary.Matrix
	x      ternary.Input
	buffer []int8 // holds x
}

// MulRows sets y[r] to factor times the product of row r with x, or to 0 where gate[r] is zero or negative.
// It reports false, and leaves y alone, if the whole product would be as fast.
func (m *Multiplier) MulRows(y []float32, w ternary.Matrix, x []int8, factor float32, gate []float32) bool {
	if !m.suits(w) || w.Cols > ternary.SpanCols || m.kernel.InPlaceRows(&w) < w.Rows {
		return false
	}
	m.chosen = slices.Grow(m.chosen[:0], w.Rows)
	for first := 0; first < w.Rows; first += 64 {
		var open uint64
		for _, g := range slices.Backward(gate[first:min(w.Rows, first+64)]) {
			open = open<<1 | oneIf(g <= 0) ^ 1
		}
		m.choose(first, open)
	}
	if !m.fewEnough(w.Rows) {
		return false
	}

	p := &m.rows
	p.w = w
	p.x = ternary.Input{Step: m.kernel.ChunkCols(), Chunks: w.Stride() / m.kernel.ChunkBytes()}
	p.buffer = resize(p.buffer, p.x.Chunks*p.x.Step+ternary.CacheLine)
	p.x.X = ternary.AlignLine(p.buffer, p.x.Chunks*p.x.Step)
	m.xSum = m.kernel.Reorder(p.x, x[:w.Cols])
	m.y = y[:w.Rows]
	m.factor = factor
	if len(m.chosen) == 0 {
		clear(m.y)
	}
	m.pool.Run(m.tasks(), m.rowsTask)
	return true
}

func (m *Multiplier) multiplyRows(_, task int) {
	p := &m.rows
	first, count := m.share(task)
	var starts [listRoom]int32
	ahead := m.listStarts(&starts, first, p.w.Stride())
	var sums [perTask]int32
	data := p.w.Data[:p.w.Rows*p.w.Stride()]
	dotChosenRows(m.kernel.ID, sums[:], data, starts[:], split.CeilDiv(count, rowsAtOnce), ahead, p.x.X, p.x.Chunks)

	// The task also answers for the rows that are skipped before each of its own, and the last task for the rest.
	from, to := 0, len(m.y)
	if first > 0 {
		from = int(m.chosen[first-1]) + 1
	}
	if first+count < len(m.chosen) {
		to = int(m.chosen[first+count-1]) + 1
	}
	clear(m.y[from:to])
	for i, row := range m.chosen[first:][:count] {
		m.y[row] = float32(sums[i]-m.xSum) * m.factor
	}
}
