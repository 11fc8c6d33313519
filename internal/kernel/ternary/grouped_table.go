package ternary

// Large batches with scale groups, through tables.

import (
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/split"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// tableBeatBytes is what a beat's worth of one vector takes in a pass: an int16
// for each column, and a scale for each block.
const tableBeatBytes = 2*BeatCols + 4*BeatCols/blockCols

// splitTableInput returns the two parts of a pass: a register for each column, and
// for each block the scales of all the vectors.
func (k *Kernel) splitTableInput(prepared []int8, cols int) (columns []int8, scales []float32) {
	return prepared[:tableCols(cols)*k.width], viewAs[float32](prepared[tableCols(cols)*k.width:])
}

// prepareForTables quantizes and transposes at most tableVectors vectors.
func (k *Kernel) prepareForTables(prepared []int8, x []float32, cols int) {
	columns, scales := k.splitTableInput(prepared, cols)
	clear(scales)
	var codes paddedInput
	for col := 0; col < cols; col += paddedCols {
		for v := range len(x) / cols {
			var partScales [paddedCols / blockCols]float32
			k.quantizePart(codes[v*paddedCols:][:paddedCols], partScales[:], x[v*cols+col:(v+1)*cols])
			for i, scale := range partScales[:min(len(partScales), split.CeilDiv(cols-col, blockCols))] {
				scales[(col/blockCols+i)*k.tableVectors()+v] = scale
			}
		}
		k.transposePadded(columns, &codes, col, cols)
	}
}

// gatherScales copies the band's scales.
func (t *tabler) gatherScales(g *Grouped) {
	height := t.fours * tableRows
	t.scales = slices.Grow(t.scales[:0], g.groups()*height)[:g.groups()*height]
	g.gatherScales(t.scales, t.first, t.rows, height)
}

// A laneTree adds up the float lanes of a band and a pass. Holding all of them
// would take too much cache, so it finishes one lane after another, in an order
// that lets it add them as it goes:
//
//	((0 + 8) + (4 + 12)) + ((2 + 10) + (6 + 14)) + ...
type laneTree struct {
	*tabler
	groupCols, blocks int
	columns           []int8
	inputScales       []float32
}

// multiplyGrouped sets the band's part of y, the results of one prepared pass.
func (t *tabler) multiplyGrouped(y []float32, groupCols int, prepared []int8) {
	const depth = 5 // of the tree
	tree := laneTree{tabler: t, groupCols: groupCols, blocks: split.CeilDiv(t.matrix.Cols, blockCols)}
	tree.columns, tree.inputScales = t.kernel.splitTableInput(prepared, t.matrix.Cols)
	sets := viewAs[int32](growAligned(&t.sumsBuffer, depth*4*t.sumsPerSet()))
	tree.total(sets, 0, 1)
	t.store(vec.AsInts(y), sets)
}

// total sets the first set of sums to the total of lane, lane+step and so on. The other sets are scratch.
func (t *laneTree) total(sets []int32, lane, step int) {
	if step == floatLanes {
		for block := lane; block < t.blocks; block += floatLanes {
			t.addBlock(block, min(1, block-lane), sets, nil)
		}
		return
	}
	t.total(sets, lane, 2*step)
	switch lane, next := lane+step, sets[t.sumsPerSet():]; {
	case lane >= t.blocks: // nothing but zeros
	case 2*step == floatLanes && lane+floatLanes < t.blocks:
		// The last block of a single lane can add it to the total on the way.
		block := lane
		for ; block+floatLanes < t.blocks; block += floatLanes {
			t.addBlock(block, min(1, block-lane), next, nil)
		}
		t.addBlock(block, 2, sets, next)
	default:
		t.total(next, lane, 2*step)
		addSums(t.kernel.ID, sets, next[:t.sumsPerSet()], t.fours)
	}
}

func (t *laneTree) addBlock(block, addends int, dst, src []int32) {
	k, height := t.kernel, t.fours*tableRows
	scaleEntries(k.ID, &scaleEntriesArgs{
		dst: dst[:t.sumsPerSet()], src: src, addends: addends,
		tables: t.tables, offsets: t.build(t.columns, block), fours: t.fours,
		weightScales: t.scales[block*blockCols/t.groupCols*height:][:height],
		inputScales:  t.inputScales[block*k.tableVectors():][:k.tableVectors()],
	})
}
