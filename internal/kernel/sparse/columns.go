package sparse

import (
	"encoding/binary"
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/split"
	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
)

type columnProduct struct {
	w       *Columns
	x       []int8
	chosen  []int32         // the columns to read
	inOrder []int32         // the same, before they are dealt into streams
	scratch []columnScratch // for each worker
}

// A columnScratch holds a worker's sums for every row, in the assembly's order.
type columnScratch struct {
	used   bool    // in this product
	xSum   int32   // of the activations that it took
	narrow []int16 // of one task
	wide   []int32 // of all of the worker's tasks
}

const (
	// taskColumns is how many of the chosen columns a task takes. An int16 holds the sum of 128.
	taskColumns = 96
	listRoom    = taskColumns + maxAhead

	// totalLines is how many lines' rows one task totals.
	totalLines = 5
)

// MulColumns sets y to factor times the product of w with x.
// It reports false, and leaves y alone, if too few of x are zero to gain from.
func (m *Multiplier) MulColumns(y []float32, w *Columns, x []int8, factor float32) bool {
	p := &m.columns
	p.inOrder = slices.Grow(p.inOrder[:0], w.cols)
	for first := 0; first < w.cols; first += 64 {
		var part [64]int8
		copy(part[:], x[first:w.cols])
		p.inOrder = appendPlaces(p.inOrder, first, nonZero(&part))
	}
	if len(p.inOrder) > w.cols/2 {
		return false
	}
	p.chosen = resize(p.chosen, w.cols)[:len(p.inOrder)] // with room for any later vector
	interleave(p.chosen, p.inOrder)

	p.w = w
	p.x = x
	for i := range p.scratch {
		s := &p.scratch[i]
		s.used = false
		s.narrow = resize(s.narrow, w.lines*lineRows)
		s.wide = resize(s.wide, w.lines*lineRows)
	}
	m.factor = factor
	m.y = y[:w.rows]
	m.pool.Run(split.CeilDiv(len(p.chosen), taskColumns), m.columnsTask)
	m.pool.Run(split.CeilDiv(w.lines, totalLines), m.totalTask)
	return true
}

// interleave cuts src into equal runs, which take turns in dst. One core draws more
// from memory if what it reads side by side lies far apart.
func interleave(dst, src []int32) {
	const runs = columnsAtOnce
	length := len(src) / runs
	for run := range runs {
		for i, element := range src[run*length:][:length] {
			dst[i*runs+run] = element
		}
	}
	copy(dst[runs*length:], src[runs*length:])
}

// nonZero returns a bit for each element that is not zero.
func nonZero(x *[64]int8) (mask uint64) {
	const lowBits, topBits = 0x7f7f7f7f7f7f7f7f, 0x8080808080808080
	const gatherTops = 0x0002040810204081 // moves the top bit of byte i to bit 56+i
	for i := 0; i < len(x); i += 8 {
		word := binary.LittleEndian.Uint64(ternary.AsBytes(x[i:]))
		tops := (word&lowBits + lowBits | word) & topBits
		mask |= tops * gatherTops >> 56 << i
	}
	return mask
}

// addColumns adds a task's columns to its worker's sums.
func (m *Multiplier) addColumns(worker, task int) {
	p := &m.columns
	s := &p.scratch[worker]
	if !s.used {
		s.used = true
		s.xSum = 0
		clear(s.wide)
	}

	first := task * taskColumns
	count := min(taskColumns, len(p.chosen)-first)
	var list struct{ starts, pairs [listRoom]int32 }
	quads := int32(p.w.stride() / quadBytes)
	for i := range list.starts {
		list.starts[i] = p.chosen[min(first+i, len(p.chosen)-1)] * quads // the last repeats
	}
	var xSum int32
	for i, c := range p.chosen[first:][:count] {
		const bothHalves = 0x00010001
		turn, column := i/columnsAtOnce, i%columnsAtOnce
		list.pairs[turn*columnsAtOnce+column/2] |= int32(uint8(p.x[c])) << (8 * (column % 2)) * bothHalves
		xSum += int32(p.x[c])
	}
	s.xSum += xSum

	clear(s.narrow)
	turns := split.CeilDiv(count, columnsAtOnce)
	addChosenColumns(m.kernel.ID, s.narrow, p.w.codes, list.starts[:], turns, aheadFor(p.w.stride()), 4*listRoom, p.w.lines)
	addWidened(m.kernel.ID, s.wide, s.narrow, 2*len(s.narrow)/p.w.registerBytes)
}

// totalColumns sets some rows of y from all workers' sums.
func (m *Multiplier) totalColumns(_, task int) {
	p := &m.columns
	for line := task * totalLines; line < min(p.w.lines, (task+1)*totalLines); line++ {
		var totals [lineRows]int32
		var xSum int32
		for i := range p.scratch {
			s := &p.scratch[i]
			if !s.used {
				continue
			}
			xSum += s.xSum
			for place, sum := range (*[lineRows]int32)(s.wide[line*lineRows:]) {
				totals[place] += sum
			}
		}
		y := m.y[line*lineRows:]
		for r := range min(len(y), lineRows) {
			y[r] = float32(totals[p.w.places[r]]-xSum) * m.factor
		}
	}
}
