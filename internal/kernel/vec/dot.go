package vec

import (
	"encoding/binary"
	"math"

	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

// Streams is how many runs of rows DotRows reads side by side.
const Streams = streams

// DotRows multiplies x with little-endian rows of len(x) elements, which are
// BF16 if elementBytes is 2 and F32 if it is 4. It sets y[r] for the first count
// rows of each stream; stream s starts at row s*apart.
func DotRows(k cpu.Kernel, y []float32, w []byte, elementBytes int, x []float32, count, apart int) {
	stride, whole := len(x)*elementBytes, len(x)&^(lanes-1)
	rows := (streams-1)*apart + count
	y, w = y[:rows], w[:rows*stride]
	inAssembly := simd(k, len(x)) > 0
	switch {
	case !inAssembly:
	case elementBytes == 2:
		dotRowsBF16(k, y, 4*apart, w, apart*stride, stride, count, x[:whole])
	default:
		dotRowsF32(k, y, 4*apart, w, apart*stride, stride, count, x[:whole])
	}
	if inAssembly && whole == len(x) {
		return
	}
	for first := 0; first < rows; first += max(apart, count) {
		for r := first; r < first+count; r++ {
			row := w[r*stride:][:stride]
			if !inAssembly {
				y[r] = dotBlocks(row, elementBytes, x[:whole])
			}
			y[r] = addTail(y[r], row, elementBytes, x)
		}
	}
}

// DotChosenRows sets y[i] to what DotRows gives for row rows[i] of w.
func DotChosenRows(k cpu.Kernel, y []float32, w []byte, elementBytes int, x []float32, rows []int32) {
	stride, whole := len(x)*elementBytes, len(x)&^(lanes-1)
	for first := 0; first < len(rows); first += streams {
		var offsets [2 * streams]int // these rows and the next; the last one fills any gap
		for i := range offsets {
			offsets[i] = int(rows[min(first+i, len(rows)-1)]) * stride
			_ = w[offsets[i] : offsets[i]+stride : len(w)]
		}
		var sums [streams]float32
		switch {
		case simd(k, len(x)) == 0:
			for i := range sums {
				sums[i] = dotBlocks(w[offsets[i]:], elementBytes, x[:whole])
			}
		case elementBytes == 2:
			dotChosenBF16(k, sums[:], w, offsets[:], x[:whole])
		default:
			dotChosenF32(k, sums[:], w, offsets[:], x[:whole])
		}
		for i := range min(streams, len(rows)-first) {
			y[first+i] = addTail(sums[i], w[offsets[i]:], elementBytes, x)
		}
	}
}

// addTail adds the products that follow the last whole block.
func addTail(sum float32, row []byte, elementBytes int, x []float32) float32 {
	for c := len(x) &^ (lanes - 1); c < len(x); c++ {
		sum += float32(Element(row, elementBytes, c) * x[c])
	}
	return sum
}

func dotBlocks(row []byte, elementBytes int, x []float32) float32 {
	var l laneSums
	for c, v := range x {
		l[c%lanes] += float32(Element(row, elementBytes, c) * v)
	}
	return l.total()
}

// Element returns element c of a row, as DotRows reads it.
func Element(row []byte, elementBytes, c int) float32 {
	if elementBytes == 2 {
		return bf16.ToFloat32(binary.LittleEndian.Uint16(row[2*c : 2*c+2]))
	}
	return math.Float32frombits(binary.LittleEndian.Uint32(row[4*c : 4*c+4]))
}

// Widen fills dst from little-endian elements, as DotRows reads them.
func Widen(dst []float32, row []byte, elementBytes int) {
	row = row[:len(dst)*elementBytes]
	// A constant size takes the choice out of the loop, which whole checkpoints go through.
	if elementBytes == 2 {
		k := cpu.Best() // nothing is rounded, so there is no call for a choice
		n := simd(k, len(dst))
		for i := 0; i < n; i += callLimit {
			fromBF16Blocks(k, dst[i:min(n, i+callLimit)], row[2*i:])
		}
		for c := n; c < len(dst); c++ {
			dst[c] = Element(row, 2, c)
		}
		return
	}
	for c := range dst {
		dst[c] = Element(row, 4, c)
	}
}
