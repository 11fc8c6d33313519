package split

// Streams is how many distant rows the assembly reads side by side for one vector.
const Streams = 4

// A Striping deals a matrix's rows into streams, which are equal runs, and cuts the
// streams across into slices. The last slice also takes the rows that are left over.
type Striping struct {
	rows      int
	perStream int
	perSlice  int
}

// A Slice is one task of a Striping.
type Slice struct {
	First, Count int // the rows of the first stream; there may be none
	Apart        int // rows from one stream to the next
	Leftover     int // the rows from here to the matrix's end belong to the slice too
}

// Stripe deals out at most the first usable of the rows, which take stride bytes each.
func Stripe(rows, usable, stride, sliceBytes int) Striping {
	return Striping{rows: rows, perStream: usable / Streams, perSlice: max(1, sliceBytes/Streams/max(1, stride))}
}

// Slices returns the number of slices, which is at least one.
func (s Striping) Slices() int { return max(1, CeilDiv(s.perStream, s.perSlice)) }

// Slice returns slice i.
func (s Striping) Slice(i int) Slice {
	first := i * s.perSlice
	slice := Slice{First: first, Count: min(s.perSlice, s.perStream-first), Apart: s.perStream, Leftover: s.rows}
	if first+slice.Count == s.perStream {
		slice.Leftover = Streams * s.perStream
	}
	return slice
}

// Last returns the last row of the last stream.
func (s Slice) Last() int { return s.First + (Streams-1)*s.Apart + s.Count - 1 }

// Prefetching pauses between slices, so long ones are faster. The limit keeps an
// assembly call under a millisecond on a slow core, and a slice in cache for a second vector.
const (
	minSliceBytes = 32 << 10
	MaxSliceBytes = 256 << 10
)

// SliceBytes makes slices as long as it can while each worker still has several to trade.
func SliceBytes(jobBytes int64, workers int) int {
	const slicesPerWorker = 4
	if workers == 1 {
		return MaxSliceBytes
	}
	return int(max(minSliceBytes, min(MaxSliceBytes, jobBytes/int64(workers*slicesPerWorker))))
}
