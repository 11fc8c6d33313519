// Package sparse multiplies a ternary matrix with one vector, and reads only the rows that
// are wanted, or only the columns whose activation is not zero. Its sums are exact,
// and each is then turned into a float and multiplied by a factor.
//
// Scattered reads are slower than a stream: on Zen 5, half of a matrix takes three quarters
// of the time of all of it, and a quarter takes two fifths. So each product declines
// when too little can be skipped, and the caller takes the whole one.
package sparse

import (
	"math"
	"math/bits"
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/pool"
	"github.com/tritfmt/tritfmt/internal/kernel/split"
	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
)

const (
	// perTask is how many of the chosen rows or columns a task takes.
	// An int16 holds the sum of twice as many columns.
	perTask = 64

	// The assembly prefetches about aheadBytes of what is to come, and at most maxAhead rows or columns.
	aheadBytes = 12 << 10
	maxAhead   = 32
	listRoom   = perTask + maxAhead
)

// A Multiplier holds the scratch of one product at a time. Its calls allocate nothing once that has grown to fit.
type Multiplier struct {
	kernel ternary.Kernel
	pool   *pool.Pool

	y      []float32
	factor float32
	xSum   int32
	chosen []int32 // the rows or columns to read

	rows    rowProduct
	columns columnProduct

	// Tasks are bound once, because making a method value allocates.
	rowsTask, columnsTask, totalTask func(worker, index int)
}

// New returns a Multiplier that works on the pool's workers.
func New(k cpu.Kernel, p *pool.Pool) *Multiplier {
	m := &Multiplier{kernel: ternary.NewKernel(k), pool: p}
	m.columns.scratch = make([]columnScratch, p.Workers())
	m.rowsTask = m.multiplyRows
	m.columnsTask = m.addColumns
	m.totalTask = m.totalColumns
	return m
}

// suits reports whether there is a routine for the matrix, and enough of it to repay making a list.
func (m *Multiplier) suits(w ternary.Matrix) bool {
	const minBytes, maxBytes = 128 << 10, math.MaxInt32 / 4
	return m.kernel.ID != cpu.Generic && len(w.Data) >= minBytes && len(w.Data) <= maxBytes
}

// fewEnough reports whether reading the chosen ones of n rows or columns is faster than reading all.
func (m *Multiplier) fewEnough(n int) bool { return len(m.chosen) <= n-n/3 }

// listStarts fills starts with where the chosen rows or columns start, in quads, from the first given.
// It repeats the last to fill a turn and to prefetch. It returns how many bytes ahead in starts to prefetch.
func (m *Multiplier) listStarts(starts *[listRoom]int32, first, stride int) (ahead int) {
	quads := int32(stride / quadBytes)
	for i := range starts {
		starts[i] = m.chosen[min(first+i, len(m.chosen)-1)] * quads
	}
	return 4 * min(maxAhead, split.CeilDiv(aheadBytes, stride))
}

func (m *Multiplier) tasks() int { return split.CeilDiv(len(m.chosen), perTask) }

// share returns a task's part of chosen.
func (m *Multiplier) share(task int) (first, count int) {
	first = task * perTask
	return first, min(perTask, len(m.chosen)-first)
}

// choose adds to chosen the places of the set bits, counted from first.
// Going by masks leaves no branch, and no store's address, that waits for one element's test.
func (m *Multiplier) choose(first int, mask uint64) {
	chosen := m.chosen
	for ; mask != 0; mask &= mask - 1 {
		chosen = append(chosen, int32(first+bits.TrailingZeros64(mask)))
	}
	m.chosen = chosen
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// oneIf compiles to no branch.
func oneIf(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}
