// Package sparse multiplies a ternary matrix with one vector, and reads only the rows that
// are wanted, or only the columns whose activation is not zero. Its sums are exact,
// and each is then turned into a float and multiplied by a factor.
//
// Scattered reads are slower than a stream, and about half of a matrix takes as long as
// all of it. So each product declines when too little can be skipped, and the caller takes the whole one.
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

// A Multiplier holds the scratch of one product at a time. Its calls allocate nothing once that has grown to fit.
type Multiplier struct {
	kernel ternary.Kernel
	pool   *pool.Pool

	y      []float32
	factor float32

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

// maxAhead is the most rows or columns that are prefetched.
const maxAhead = 32

// aheadFor returns how many bytes ahead in a list of starts to prefetch, for rows or columns of that size.
func aheadFor(stride int) int {
	const aheadBytes = 12 << 10
	return 4 * min(maxAhead, split.RoundUp(split.CeilDiv(aheadBytes, stride), rowsAtOnce))
}

// appendPlaces appends the places of the set bits, counted from first.
// Going by masks leaves no branch, and no store's address, that waits for one element's test.
func appendPlaces(places []int32, first int, mask uint64) []int32 {
	for ; mask != 0; mask &= mask - 1 {
		places = append(places, int32(first+bits.TrailingZeros64(mask)))
	}
	return places
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
