package sparse

import (
	"encoding/binary"

	"github.com/tritfmt/tritfmt/internal/kernel/split"
	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

const (
	lineRows  = 4 * ternary.CacheLine
	wordCodes = 32
)

// Columns is a copy of a ternary matrix, one column after another. A column is whole cache
// lines of two-bit codes, each its weight plus one, with row r in bits 2*(r%4) of byte r/4.
type Columns struct {
	rows, cols int
	lines      int // in a column
	codes      []byte

	registerBytes int
	places        [lineRows]uint8 // where the assembly leaves the sum of each row of a line
}

func (c *Columns) stride() int { return c.lines * ternary.CacheLine }

// Transpose copies a matrix whose planes are valid, on all workers.
// It returns nil for one that MulColumns would not be faster with.
func (m *Multiplier) Transpose(w ternary.Matrix) *Columns {
	if !m.suits(w) || w.Rows < lineRows {
		return nil
	}
	c := &Columns{
		rows:          w.Rows,
		cols:          w.Cols,
		lines:         split.CeilDiv(w.Rows, lineRows),
		registerBytes: m.kernel.ChunkBytes() / 2,
	}
	for r := range c.places {
		c.places[r] = uint8(placeOf(r, c.registerBytes))
	}
	beats := split.CeilDiv(w.Cols, ternary.BeatCols)
	c.codes = sysmem.Large[byte](int64(beats * ternary.BeatCols * c.stride()))
	m.pool.Run(beats, func(_, beat int) { c.copyBeat(w, beat) })
	return c
}

// placeOf follows a row of a line through the assembly: see gen/sparse.go.
func placeOf(row, registerBytes int) int {
	field := row % 4
	register := row / 4 / registerBytes
	quad := row / 4 % registerBytes / quadBytes
	half := row / 4 % quadBytes / 8
	narrowLane := row / 4 % 8

	narrowRegister := (register*2+half)*4 + field
	wideRegister := 2*narrowRegister + narrowLane%2
	return wideRegister*registerBytes/4 + 4*quad + narrowLane/2
}

// copyBeat copies the 64 columns of one beat of every row.
func (c *Columns) copyBeat(w ternary.Matrix, beat int) {
	const evenBits = 0x5555555555555555
	le := binary.LittleEndian
	dst := c.codes[beat*ternary.BeatCols*c.stride():]
	for first := 0; first < w.Rows; first += wordCodes {
		var even, odd [wordCodes]uint64 // the codes of the even and odd columns
		for i := range min(wordCodes, w.Rows-first) {
			src := w.Data[(first+i)*w.Stride()+beat*ternary.BeatBytes:]
			plus := le.Uint64(src)
			notMinus := ^le.Uint64(src[8:])
			even[i] = plus&evenBits + notMinus&evenBits
			odd[i] = plus>>1&evenBits + notMinus>>1&evenBits
		}
		transposeCodes(&even)
		transposeCodes(&odd)
		for i := range wordCodes {
			le.PutUint64(dst[2*i*c.stride()+first/4:], even[i])
			le.PutUint64(dst[(2*i+1)*c.stride()+first/4:], odd[i])
		}
	}
}

// transposeCodes swaps code j of word i with code i of word j, by swapping ever smaller blocks.
func transposeCodes(words *[wordCodes]uint64) {
	lowHalves := uint64(0x00000000ffffffff)
	for size := wordCodes / 2; size > 0; size /= 2 {
		shift := 2 * size & 63
		for block := 0; block < wordCodes; block += 2 * size {
			for i := block; i < block+size; i++ {
				differing := (words[i]>>shift ^ words[i+size]) & lowHalves
				words[i] ^= differing << shift
				words[i+size] ^= differing
			}
		}
		lowHalves ^= lowHalves << size
	}
}
