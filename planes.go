package tritfmt

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/tritfmt/tritfmt/internal/kernel/split"
	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
)

// paddingMask marks the bits of a row's last beat that are past its last column.
func paddingMask(cols int) uint64 {
	return ^uint64(1) << ((cols - 1) % beatCols)
}

// checkBeats checks P1 and P2 on a run of whole beats of the named tensor,
// which begins with beat number first. It returns the earliest *PlaneError.
func checkBeats(name string, cols int, first uint64, beats []byte) error {
	perRow := uint64(split.CeilDiv(cols, beatCols))
	padding := paddingMask(cols)

	// Nearly every run is clean, so first find out only whether this one is.
	stray := overlap(beats)
	if padding != 0 {
		for i := perRow - 1 - first%perRow; i < uint64(len(beats)/beatBytes); i += perRow {
			pos, neg := ternary.Planes(beats[i*beatBytes:])
			stray |= (pos | neg) & padding
		}
	}
	if stray == 0 {
		return nil
	}

	for i := first; len(beats) > 0; i, beats = i+1, beats[beatBytes:] {
		pos, neg := ternary.Planes(beats)
		beat := i % perRow
		bad := pos & neg
		inPadding := bad == 0 && beat == perRow-1
		if inPadding {
			bad = (pos | neg) & padding
		}
		if bad != 0 {
			return &PlaneError{
				Tensor: name, Row: int(i / perRow), Beat: int(beat),
				Column: int(beat)*beatCols + bits.TrailingZeros64(bad), Padding: inPadding,
			}
		}
	}
	return nil
}

// overlap returns the union of pos & neg over whole beats, a cache line at a time.
func overlap(beats []byte) (both uint64) {
	le := binary.LittleEndian
	for ; len(beats) >= 64; beats = beats[64:] {
		b := (*[64]byte)(beats)
		both |= le.Uint64(b[0:])&le.Uint64(b[8:]) | le.Uint64(b[16:])&le.Uint64(b[24:]) |
			le.Uint64(b[32:])&le.Uint64(b[40:]) | le.Uint64(b[48:])&le.Uint64(b[56:])
	}
	for ; len(beats) > 0; beats = beats[beatBytes:] {
		pos, neg := ternary.Planes(beats)
		both |= pos & neg
	}
	return both
}

// countSigns counts the +1 and -1 weights of whole beats.
func countSigns(beats []byte) (plus, minus int64) {
	for ; len(beats) >= beatBytes; beats = beats[beatBytes:] {
		pos, neg := ternary.Planes(beats)
		plus += int64(bits.OnesCount64(pos))
		minus += int64(bits.OnesCount64(neg))
	}
	return plus, minus
}

// appendRow packs a row of trits onto dst. Its index is for the error message.
func appendRow(dst []byte, row []int8, index int) ([]byte, error) {
	// gather moves the low bit of byte k of its operand to bit 56+k of the product.
	const gather = 0x0102040810204080
	le := binary.LittleEndian
	for start := 0; start < len(row); start += beatCols {
		var trits [beatCols]byte
		copy(trits[:], ternary.AsBytes(row[start:]))
		var pos, neg uint64
		for k := 0; k < beatCols; k += 8 {
			word := le.Uint64(trits[k:])
			minus := word >> 7 & ternary.LowBits
			plus := word & ternary.LowBits &^ minus
			if wrong := word ^ (plus | minus*0xff); wrong != 0 {
				col := start + k + bits.TrailingZeros64(wrong)/8
				return nil, fmt.Errorf("row %d, column %d: %d is not -1, 0 or +1", index, col, row[col])
			}
			pos |= plus * gather >> 56 << k
			neg |= minus * gather >> 56 << k
		}
		dst = le.AppendUint64(le.AppendUint64(dst, pos), neg)
	}
	return dst, nil
}
