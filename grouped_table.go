package tritfmt

// Large batches with scale groups, through tables.

import (
	"math/bits"
	"slices"

	"github.com/tritfmt/tritfmt/internal/vec"
)

// tableBeatBytes is what a beat's worth of one vector takes in a pass: an int16
// for each column, and a scale for each block.
const tableBeatBytes = 2*beatCols + 4*beatCols/blockCols

// splitTableInput returns the two parts of a pass: a register for each column, and
// for each block the scales of all the vectors.
func (k *kernel) splitTableInput(prepared []int8, cols int) (columns []int8, scales []float32) {
	return prepared[:tableCols(cols)*k.width], viewAs[float32](prepared[tableCols(cols)*k.width:])
}

// prepareForTables quantizes and transposes at most tableVectors vectors.
func (k *kernel) prepareForTables(prepared []int8, x []float32, cols int) {
	columns, scales := k.splitTableInput(prepared, cols)
	clear(scales)
	var codes paddedInput
	for col := 0; col < cols; col += paddedCols {
		for v := range len(x) / cols {
			part := x[v*cols+col : (v+1)*cols]
			if len(part) < paddedCols {
				var last [paddedCols]float32
				copy(last[:], part)
				part = last[:]
			}
			var partScales [paddedCols / blockCols]float32
			quantizeBlocks(k.id, codes[v*paddedCols:][:paddedCols], partScales[:], part[:paddedCols], len(partScales)/4)
			for i, scale := range partScales[:min(len(partScales), ceilDiv(cols-col, blockCols))] {
				scales[(col/blockCols+i)*k.tableVectors()+v] = scale
			}
		}
		k.transposePadded(columns, &codes, col, cols)
	}
}

// gatherScales copies the band's scales, so that those of one group are adjacent.
func (t *tabler) gatherScales(g *Grouped) {
	groups, height := g.Cols()/g.groupCols, t.fours*tableRows
	t.scales = slices.Grow(t.scales[:0], groups*height)[:groups*height]
	// A few rows at a time stay in cache while their groups go by.
	for first := 0; first < t.rows; first += bandRows {
		for group := range groups {
			dst := t.scales[group*height+first:][:min(bandRows, t.rows-first)]
			for r := range dst {
				dst[r] = g.scales.at(t.first+first+r, group)
			}
		}
	}
}

// multiplyGrouped sets the band's part of y, the results of one prepared pass.
//
// Holding all of a row's float lanes would take too much cache. It finishes one
// lane after another instead, in an order that lets it add them up as it goes:
//
//	((0 + 8) + (4 + 12)) + ((2 + 10) + (6 + 14)) + ...
func (t *tabler) multiplyGrouped(y []float32, groupCols int, prepared []int8) {
	const depth = 5 // of that tree
	k, n, cols, height := t.kernel, t.sumsPerSet(), t.matrix.cols, t.fours*tableRows
	columns, inputScales := k.splitTableInput(prepared, cols)
	stack := viewAs[int32](growAligned(&t.sumsBuffer, depth*4*n))
	clear(stack)
	set := func(level int) []int32 { return stack[level*n:][:n] }

	level := 0
	for i := range uint8(floatLanes) {
		lane := int(bits.Reverse8(i) >> 4)
		for block := lane; block*blockCols < cols; block += floatLanes {
			scaleEntries(k.id, set(level), t.tables, t.build(columns, block), t.fours,
				t.scales[block*blockCols/groupCols*height:][:height], inputScales[block*k.tableVectors():][:k.tableVectors()])
		}
		for done := i + 1; done%2 == 0; done /= 2 {
			moveSums(k.id, set(level-1), set(level), t.fours)
			level--
		}
		level++
	}
	t.store(vec.AsInts(y), set(0))
}
