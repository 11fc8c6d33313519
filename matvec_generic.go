package tritfmt

import (
	"encoding/binary"
	"math/bits"
)

// addProductGeneric adds to y the products of x with the columns from col on of
// len(y) rows that are stride bytes apart. It is the portable kernel, and shares
// no step with the SIMD ones.
func addProductGeneric(y []int32, rows []byte, col, stride int, x []int8) {
	whole := len(x) / beatCols * beatCols
	var tail [beatCols]byte // zeros under the padding columns
	copy(tail[:], asBytes(x[whole:]))
	for r := range y {
		beats, sum := rows[r*stride+col/colsPerByte:], y[r]
		for rest := asBytes(x[:whole]); len(rest) >= beatCols; rest = rest[beatCols:] {
			sum += dotBeat(beats, (*[beatCols]byte)(rest))
			beats = beats[beatBytes:]
		}
		if whole < len(x) {
			sum += dotBeat(beats, &tail)
		}
		y[r] = sum
	}
}

// dotBeat multiplies one beat with 64 activations, eight to a word.
//
// Since -x is ^x + 1, a byte is complemented where the weight is -1 and cleared
// where it is 0, and the +1s are added at the end as a population count. That
// keeps -128 exact. Bytes are biased by 128 so that they add as unsigned 16-bit lanes.
func dotBeat(beat []byte, x *[beatCols]byte) int32 {
	const evenBytes, signBits, laneSum = 0x00ff00ff00ff00ff, lowBits << 7, 0x0001000100010001
	pos, neg := planes(beat)
	nonzero, minus := pos^neg, neg&^pos
	correction := bits.OnesCount64(minus) - 128*beatCols
	var lanes uint64
	for k := 0; k < beatCols; k += 8 {
		terms := (binary.LittleEndian.Uint64(x[k:])^byteMasks[byte(minus)])&byteMasks[byte(nonzero)] ^ signBits
		lanes += terms&evenBytes + terms>>8&evenBytes
		nonzero, minus = nonzero>>8, minus>>8
	}
	return int32(lanes*laneSum>>48) + int32(correction)
}
