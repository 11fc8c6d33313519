package screen

import (
	"encoding/binary"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

const (
	finePlanes = 2
	lineCols   = 8 * lineBytes

	// fineShare is the length of what a fine plane holds of a row, over that of what was left before it.
	// This is about the best for errors of rounding, and halves them.
	fineShare = 0.85

	// The assembly prefetches about aheadBytes of the rows to come, and at most maxAhead rows.
	aheadBytes = 16 << 10
	maxAhead   = 64

	// slotRoom is what dot needs beyond the sums that it returns.
	slotRoom = maxAhead + fineRows
)

// A finePlane is the sign of what the planes before it leave of each weight. gen/screen.go has the layout.
type finePlane struct {
	lines int // in a row
	bits  []byte
}

func (p *finePlane) rowBytes() int { return p.lines * lineBytes }

// pack stores a row from codes of 0 or 1, padded to whole lines.
func (p *finePlane) pack(row int, codes []int8) {
	le := binary.LittleEndian
	for line := range p.lines {
		dst := p.bits[(row*p.lines+line)*lineBytes:][:lineBytes]
		src := (*[lineCols]byte)(asBytes(codes[line*lineCols:]))
		for j := 0; j < lineBytes; j += 8 {
			var packed uint64
			for bit := range 8 {
				packed |= le.Uint64(src[bit*lineBytes+j:]) << bit
			}
			le.PutUint64(dst[j:], packed)
		}
	}
}

// dot sets sums[i] to the product of x with the bits of rows[i].
func (p *finePlane) dot(k cpu.Kernel, sums, rows []int32, x []int8) {
	turns := ceilDiv(len(rows), fineRows)
	ahead := min(maxAhead, ceilDiv(aheadBytes, p.rowBytes()))
	slots := sums[:turns*fineRows+ahead]
	quads := int32(p.rowBytes() / quadBytes)
	for i := range slots {
		slots[i] = rows[min(i, len(rows)-1)] * quads
	}
	dotFine(k, slots, turns, 4*ahead, p.bits, p.lines, x[:p.lines*lineCols])
}
