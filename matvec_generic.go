package tritfmt

import "github.com/tritfmt/tritfmt/internal/kernel/ternary"

// addProductGeneric adds to y the products of x with the columns from col on of
// len(y) rows that are stride bytes apart. It is the portable kernel, and shares
// no step with the SIMD ones.
func addProductGeneric(y []int32, rows []byte, col, stride int, x []int8) {
	whole := len(x) / beatCols * beatCols
	var tail [beatCols]byte // zeros under the padding columns
	copy(tail[:], ternary.AsBytes(x[whole:]))
	for r := range y {
		beats := rows[r*stride+col/colsPerByte:]
		sum := y[r]
		for rest := ternary.AsBytes(x[:whole]); len(rest) >= beatCols; rest = rest[beatCols:] {
			sum += dotBeat(beats, (*[beatCols]byte)(rest))
			beats = beats[beatBytes:]
		}
		if whole < len(x) {
			sum += dotBeat(beats, &tail)
		}
		y[r] = sum
	}
}

func dotBeat(beat []byte, x *[beatCols]byte) int32 {
	low, high := ternary.DotHalves(beat, x)
	return low + high
}
