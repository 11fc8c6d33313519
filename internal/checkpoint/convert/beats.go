package convert

import (
	"encoding/binary"
	"math"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

const (
	beatCols  = checkpoint.BeatLen
	beatBytes = 16

	// A uint64 holds four BF16 values as 16-bit lanes.
	laneOnes  = 0x0001_0001_0001_0001
	laneSigns = laneOnes << 15
)

// appendBeat appends the planes for masks of the non-zero and the negative columns.
func appendBeat(dst []byte, nonZero, negative uint64) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, nonZero&^negative)
	return binary.LittleEndian.AppendUint64(dst, nonZero&negative)
}

// appendRow appends the beats of a row. Magnitudes under threshold become 0.
func appendRow(dst []byte, row []float32, threshold uint32) []byte {
	carry := 1<<31 - threshold // lifts a magnitude of threshold or more into bit 31
	for len(row) > 0 {
		n := min(len(row), beatCols)
		var nonZero, negative uint64
		for i := n - 1; i >= 0; i-- {
			v := math.Float32bits(row[i])
			nonZero = 2*nonZero + uint64((v&magnitudeMask+carry)>>31)
			negative = 2*negative + uint64(v>>31)
		}
		dst, row = appendBeat(dst, nonZero, negative), row[n:]
	}
	return dst
}

// appendRowBF16 is appendRow for stored BF16 values, four at a time.
func appendRowBF16(dst, row []byte, threshold uint32) []byte {
	carry := laneSigns - laneOnes*uint64((threshold+0xffff)>>16)
	var padded [2 * beatCols]byte
	for len(row) > 0 {
		beat := &padded
		if len(row) >= len(padded) {
			beat, row = (*[2 * beatCols]byte)(row), row[len(padded):]
		} else {
			row = row[copy(padded[:], row):]
		}
		var nonZero, negative uint64
		for i := len(beat) - 8; i >= 0; i -= 8 {
			four := binary.LittleEndian.Uint64(beat[i:])
			nonZero = nonZero<<4 | gatherSigns(four&^laneSigns+carry)
			negative = negative<<4 | gatherSigns(four)
		}
		dst = appendBeat(dst, nonZero, negative)
	}
	return dst
}

// gatherSigns returns the top bit of each lane, the first lane's lowest.
// The multiplication moves bits 15, 31, 47 and 63 to 60, 61, 62 and 63.
func gatherSigns(lanes uint64) uint64 {
	return lanes & laneSigns * (1<<45 | 1<<30 | 1<<15 | 1) >> 60
}

// storedAsBeats reports whether a matrix can be read a beat at a time, without decoding each value.
func storedAsBeats(t *checkpoint.Tensor) bool {
	stored, inOrder := t.Values.(*checkpoint.Stored)
	return inOrder && stored.Encoding.DecodeBeats != nil
}

// magnitudesOf returns values that have a matrix's magnitudes in order, and how many
// columns each stands for: the scales of its beats if it can, or else its own values.
func magnitudesOf(t *checkpoint.Tensor) (values checkpoint.Values, stride int) {
	if storedAsBeats(t) {
		return beatScales{t.Values.Storage()}, beatCols
	}
	return t.Values, 1
}

type beatScales struct{ *checkpoint.Stored }

func (b beatScales) Read(dst []float32, start int64, scratch *checkpoint.Scratch) error {
	beats, err := b.Beats(start, len(dst), scratch)
	for i := range beats {
		dst[i] = beats[i].Scale
	}
	return err
}
