package sparse

import (
	"math"

	"github.com/tritfmt/tritfmt/internal/kernel/split"
	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
)

type rowProduct struct {
	w      ternary.Matrix
	gate   []float32
	x      ternary.Input
	xSum   int32
	buffer []int8 // holds x
	tasks  split.Even
}

// A task starts with nothing prefetched, so long ones are faster.
const minTaskRows, maxTaskRows = 64, 1024

// MulRows sets y[r] to factor times the product of row r with x where gate[r] is positive, and to 0
// where it is zero or negative. It reports false, and leaves y alone, if the whole product would be as fast.
func (m *Multiplier) MulRows(y []float32, w ternary.Matrix, x []int8, factor float32, gate []float32) bool {
	wholeChunks := m.suits(w) && w.Cols <= ternary.SpanCols && m.kernel.InPlaceRows(&w) == w.Rows
	if !wholeChunks || !MostlyClosed(gate[:w.Rows]) {
		return false
	}
	p := &m.rows
	p.w = w
	p.gate = gate
	p.x = ternary.Input{Step: m.kernel.ChunkCols(), Chunks: w.Stride() / m.kernel.ChunkBytes()}
	p.buffer = resize(p.buffer, p.x.Chunks*p.x.Step+ternary.CacheLine)
	p.x.X = ternary.AlignLine(p.buffer, p.x.Chunks*p.x.Step)
	p.xSum = m.kernel.Reorder(p.x, x[:w.Cols])

	const tasksPerWorker = 6
	perTask := w.Rows / (tasksPerWorker * m.pool.Workers())
	p.tasks = split.AtMost(w.Rows, min(max(perTask, minTaskRows), maxTaskRows))
	m.y = y[:w.Rows]
	m.factor = factor
	m.pool.Run(p.tasks.Parts, m.rowsTask)
	return true
}

// isOpen returns 1 for a positive gate, 0 for one that is zero or negative, and either for NaN.
func isOpen(gate float32) uint64 {
	bits := math.Float32bits(gate)
	return uint64(-bits &^ bits >> 31)
}

// MostlyClosed reports whether few enough gates are positive for MulRows to gain. It judges by a sample.
func MostlyClosed(gate []float32) bool {
	sample := gate[:min(len(gate), 512)]
	var open uint64
	for _, g := range sample {
		open += isOpen(g)
	}
	return 5*int(open) <= 2*len(sample)
}

func (m *Multiplier) multiplyRows(_, task int) {
	p := &m.rows
	first, count := p.tasks.Part(task)
	y, gate := m.y[first:][:count], p.gate[first:][:count]
	clear(y)

	var room [maxTaskRows]int32
	chosen := room[:0]
	for at := 0; at < count; at += 64 {
		var open uint64
		for i, g := range gate[at:min(count, at+64)] {
			open |= isOpen(g) << (i & 63)
		}
		chosen = appendPlaces(chosen, at, open)
	}
	if len(chosen) == 0 {
		return
	}

	// A turn takes a row from each of several streams, distant runs, because one core draws more from memory that way.
	// Repeats of the last row fill the last stream, and are prefetched at the end.
	stride := p.w.Stride()
	quads := int32(stride / quadBytes)
	turns := split.CeilDiv(len(chosen), rowsAtOnce)
	var slots [(maxTaskRows + maxAhead) / rowsAtOnce][rowsAtOnce]int32
	for stream := range rowsAtOnce {
		run := chosen[min(stream*turns, len(chosen)-1):]
		for turn := range turns + maxAhead/rowsAtOnce {
			slots[turn][stream] = run[min(turn, len(run)-1)] * quads
		}
	}
	dotChosenRows(m.kernel.ID, slots[0][:], p.w.Data[first*stride:][:count*stride], turns, aheadFor(stride), p.x.X, p.x.Chunks)

	xSum, factor := p.xSum, m.factor
	for stream := range rowsAtOnce {
		run := chosen[min(stream*turns, len(chosen)):]
		for turn, row := range run[:min(turns, len(run))] {
			y[row] = float32(slots[turn][stream]-xSum) * factor
		}
	}
}
