package tritfmt

import "github.com/tritfmt/tritfmt/internal/kernel/vec"

// A striping deals a matrix's rows into streams, equal runs that the assembly
// reads side by side, and cuts the streams across into slices. The last slice
// also takes the rows that are left over.
type striping struct {
	rows      int
	perStream int
	perSlice  int
}

// Both kinds of assembly must have been generated for the same number of streams.
var _ = [1]int{}[streams-vec.Streams]

// stripe deals out at most the first usable of the rows, which take stride bytes each.
func stripe(rows, usable, stride, sliceBytes int) striping {
	return striping{rows, usable / streams, max(1, sliceBytes/streams/max(1, stride))}
}

func (s striping) slices() int { return max(1, ceilDiv(s.perStream, s.perSlice)) }

// slice returns count rows from first on in each stream, and the first of the
// rows that slice i takes singly: those from there to the end.
func (s striping) slice(i int) (first, count, leftover int) {
	first = i * s.perSlice
	count, leftover = min(s.perSlice, s.perStream-first), s.rows
	if first+count == s.perStream {
		leftover = streams * s.perStream
	}
	return first, count, leftover
}

// Prefetching pauses between slices, so long ones are faster. The limit keeps an
// assembly call under a millisecond on a slow core, and a slice in cache for a second vector.
const minSliceBytes, maxSliceBytes = 32 << 10, 256 << 10

// sliceBytesFor makes slices as long as it can while each worker still has several to trade.
func sliceBytesFor(jobBytes int64, workers int) int {
	const slicesPerWorker = 4
	return int(max(minSliceBytes, min(maxSliceBytes, jobBytes/int64(workers*slicesPerWorker))))
}
