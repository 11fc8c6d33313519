package ternary

// Arithmetic on one beat, in portable Go. It shares no step with the assembly.

import (
	"encoding/binary"
	"math/bits"
)

// LowBits has the lowest bit of each byte set.
const LowBits = 0x0101010101010101

// byteMasks[b] has byte k all ones if bit k of b is set. It is never written again.
var byteMasks = func() (masks [256]uint64) {
	for b := range masks {
		for k := range 8 {
			masks[b] |= uint64(b>>k&1) * 0xff << (8 * k)
		}
	}
	return masks
}()

// Planes returns the two words of the beat at the start of b.
func Planes(b []byte) (pos, neg uint64) {
	_ = b[BeatBytes-1]
	return binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint64(b[8:])
}

// Unpack decodes a row of beats into len(row) trits.
func Unpack(row []int8, beats []byte) {
	for start := 0; start < len(row); start += BeatCols {
		beat := (*[BeatBytes]byte)(beats[start/ColsPerByte:])
		var trits [BeatCols]byte
		for k := range 8 {
			binary.LittleEndian.PutUint64(trits[8*k:], byteMasks[beat[k]]&LowBits|byteMasks[beat[8+k]])
		}
		copy(AsBytes(row[start:]), trits[:])
	}
}

// DotHalves multiplies each half of a beat with its 32 activations, eight to a word.
//
// Since -x is ^x + 1, a byte is complemented where the weight is -1 and cleared
// where it is 0, and the +1s are added at the end as a population count. That
// keeps -128 exact. Bytes are biased by 128 so that they add as unsigned 16-bit lanes.
func DotHalves(beat []byte, x *[BeatCols]byte) (low, high int32) {
	const (
		evenBytes = 0x00ff00ff00ff00ff
		signBits  = LowBits << 7
		laneSum   = 0x0001000100010001
	)
	pos, neg := Planes(beat)
	nonzero := pos ^ neg
	minus := neg &^ pos
	low = int32(bits.OnesCount32(uint32(minus))) - 128*blockCols
	high = int32(bits.OnesCount32(uint32(minus>>blockCols))) - 128*blockCols
	var lowLanes, highLanes uint64
	for k := 0; k < blockCols; k += 8 {
		terms := (binary.LittleEndian.Uint64(x[k:])^byteMasks[byte(minus)])&byteMasks[byte(nonzero)] ^ signBits
		lowLanes += terms&evenBytes + terms>>8&evenBytes
		terms = (binary.LittleEndian.Uint64(x[k+blockCols:])^byteMasks[byte(minus>>blockCols)])&byteMasks[byte(nonzero>>blockCols)] ^ signBits
		highLanes += terms&evenBytes + terms>>8&evenBytes
		nonzero >>= 8
		minus >>= 8
	}
	return low + int32(lowLanes*laneSum>>48), high + int32(highLanes*laneSum>>48)
}
