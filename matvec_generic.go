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

func dotBeat(beat []byte, x *[beatCols]byte) int32 {
	low, high := dotBlocks(beat, x)
	return low + high
}

// dotBlocks multiplies each half of a beat with its 32 activations, eight to a word.
//
// Since -x is ^x + 1, a byte is complemented where the weight is -1 and cleared
// where it is 0, and the +1s are added at the end as a population count. That
// keeps -128 exact. Bytes are biased by 128 so that they add as unsigned 16-bit lanes.
func dotBlocks(beat []byte, x *[beatCols]byte) (low, high int32) {
	const evenBytes, signBits, laneSum = 0x00ff00ff00ff00ff, lowBits << 7, 0x0001000100010001
	pos, neg := planes(beat)
	nonzero, minus := pos^neg, neg&^pos
	low = int32(bits.OnesCount32(uint32(minus))) - 128*blockCols
	high = int32(bits.OnesCount32(uint32(minus>>blockCols))) - 128*blockCols
	var lowLanes, highLanes uint64
	for k := 0; k < blockCols; k += 8 {
		terms := (binary.LittleEndian.Uint64(x[k:])^byteMasks[byte(minus)])&byteMasks[byte(nonzero)] ^ signBits
		lowLanes += terms&evenBytes + terms>>8&evenBytes
		terms = (binary.LittleEndian.Uint64(x[k+blockCols:])^byteMasks[byte(minus>>blockCols)])&byteMasks[byte(nonzero>>blockCols)] ^ signBits
		highLanes += terms&evenBytes + terms>>8&evenBytes
		nonzero, minus = nonzero>>8, minus>>8
	}
	return low + int32(lowLanes*laneSum>>48), high + int32(highLanes*laneSum>>48)
}
