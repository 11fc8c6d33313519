package tritfmt

import "github.com/tritfmt/tritfmt/internal/cpu"

// spanCols is the most columns that one assembly call covers. It keeps the
// kernels' scaled sums far from overflow, and a reordered x small enough for the stack.
const spanCols = 16384

// A span is a run of reordered activations.
type span struct {
	col int    // its first column, a multiple of the kernel's group
	x   []int8 // whole groups
	sum int32  // what to subtract from each row's product
}

// addProduct adds to y the products of x with the columns of m from col on.
// x has at most spanCols elements.
func (k *kernel) addProduct(y []int32, m *Matrix, col int, x []int8) {
	if k.id == cpu.Generic {
		addProductGeneric(y, m.data, col, rowBytes(m.cols), x)
		return
	}
	var buf [spanCols + cacheLine]int8
	b := span{col: col, x: alignLine(buf[:], roundUp(len(x), k.groupCols))}
	b.sum = k.reorder(b.x, x)
	s := k.stripe(m, maxSliceBytes)
	for i := range s.slices() {
		first, count, leftover := s.slice(i)
		k.addStreams(y, m, b, first, count, s.perStream)
		k.addSingleRows(y, m, b, leftover)
	}
}

func (k *kernel) stripe(m *Matrix, sliceBytes int) striping {
	return stripe(m.rows, k.inPlaceRows(m), rowBytes(m.cols), sliceBytes)
}

// setSlice sets the elements of y that belong to slice i, given all of x reordered.
func (k *kernel) setSlice(y []int32, m *Matrix, x []int8, xSum int32, s striping, i int) {
	first, count, leftover := s.slice(i)
	for stream := range streams {
		clear(y[first+stream*s.perStream:][:count])
	}
	for col, sum := 0, xSum; col < len(x); col, sum = col+spanCols, 0 {
		k.addStreams(y, m, span{col, x[col:min(len(x), col+spanCols)], sum}, first, count, s.perStream)
	}
	k.setSingleRows(y, m, x, xSum, leftover)
}

// setSingleRows sets y from row first to the end, given all of x reordered.
func (k *kernel) setSingleRows(y []int32, m *Matrix, x []int8, xSum int32, first int) {
	clear(y[first:])
	for col, sum := 0, xSum; col < len(x); col, sum = col+spanCols, 0 {
		k.addSingleRows(y, m, span{col, x[col:min(len(x), col+spanCols)], sum}, first)
	}
}

// addStreams adds the span's products to count rows from first on in each stream.
func (k *kernel) addStreams(y []int32, m *Matrix, b span, first, count, apart int) {
	if count == 0 {
		return
	}
	// Slicing to the exact extent is the assembly's bounds check.
	stride, last := rowBytes(m.cols), first+(streams-1)*apart+count-1
	w := m.data[first*stride+b.col/colsPerByte : last*stride+(b.col+len(b.x))/colsPerByte]
	dotRows(k.id, y[first:last+1], 4*apart, w, apart*stride, stride, count, b.x, len(b.x)/k.groupCols, b.sum)
}

// addSingleRows adds the span's products to the rows from first to the end.
// It gives every stream the same row, and reads a last group that would leave
// the matrix from a copy.
func (k *kernel) addSingleRows(y []int32, m *Matrix, b span, first int) {
	groupBytes := k.groupCols / colsPerByte
	for r := first; r < m.rows; r++ {
		w, groups := m.data[r*rowBytes(m.cols)+b.col/colsPerByte:], len(b.x)/k.groupCols
		var sums [streams]int32
		if len(w) < groups*groupBytes {
			groups--
			var last [maxGroupCols / colsPerByte]byte
			copy(last[:], w[groups*groupBytes:])
			dotRows(k.id, sums[:], 4, last[:], 0, 0, 1, b.x[groups*k.groupCols:], 1, 0)
		}
		if groups > 0 {
			dotRows(k.id, sums[:], 4, w, 0, 0, 1, b.x, groups, 0)
		}
		y[r] += sums[0] - b.sum
	}
}
