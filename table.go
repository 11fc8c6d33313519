package tritfmt

// Large batches through tables of sums, for kernels that have no tiles.
// gen/table.go explains the method.

import (
	"encoding/binary"
	"slices"
)

const (
	// A band's rows share the cost of building its tables, which is that of looking up
	// about 60 rows. Beyond maxTableRows, its sums outgrow the second-level cache.
	minTableRows, maxTableRows = 128, 1024

	// rowOffsetsBytes is the size of one row's offsets into one block's tables.
	rowOffsetsBytes = 2 * tablesPerBlock

	// maxOffsetsBytes bounds the offsets that a worker keeps for its band.
	maxOffsetsBytes = 4 << 20

	// narrowBlocks is the most blocks whose sum fits an int16. Eight could reach 32,768.
	narrowBlocks = 7
)

// tableVectors is the number of vectors that share an entry.
func (g *geometry) tableVectors() int { return g.width / 2 }

// tableCols is the width of a row with its padding, all of which the tables cover.
func tableCols(cols int) int { return roundUp(cols, beatCols) }

// tableBandLimit returns the most rows that a band of this width may have.
func tableBandLimit(cols int) int {
	return min(maxTableRows, maxOffsetsBytes/(tableCols(cols)/blockCols*rowOffsetsBytes))
}

// tableBands cuts a matrix into bands, each of which makes a task with each pass.
// If there are few tasks, it tries for a number that the workers can share equally.
func tableBands(m *Matrix, passes, workers int) evenParts {
	const enoughToBalance = 8
	bands := partsOfAtMost(m.rows, tableBandLimit(m.cols))
	for bands.parts*passes%workers != 0 && bands.parts*passes < enoughToBalance*workers && m.rows/(bands.parts+1) >= 2*minTableRows {
		bands.parts++
	}
	return bands
}

// transpose writes a register for each column of at most tableVectors vectors.
// Missing vectors and padding columns are zero.
func (k *kernel) transpose(columns, x []int8, cols int) {
	vectors, done := len(x)/cols, 0
	if vectors == k.tableVectors() && cols >= beatCols {
		done = cols / beatCols * beatCols
		transposeInputs(k.id, columns[:done*k.width], x, cols, done/16)
	}
	const partCols, maxVectors = 4 * beatCols, 16
	for ; done < cols; done += partCols {
		var padded [maxVectors * partCols]int8
		for v := range vectors {
			copy(padded[v*partCols:][:partCols], x[v*cols+done:(v+1)*cols])
		}
		n := min(partCols, tableCols(cols)-done)
		transposeInputs(k.id, columns[done*k.width:][:n*k.width], padded[:k.tableVectors()*partCols], partCols, n/16)
	}
}

// A tabler is one worker's scratch. Its tasks in a row mostly have the same band,
// so it keeps the band's offsets.
type tabler struct {
	matrix     *Matrix // that offsets is for; nil at the start of a round
	firstRow   int
	offsets    []int8
	blockBytes int // from one block's offsets to the next one's

	offsetsBuffer, sumsBuffer []int8
}

// index sets the offsets for the rows in w.
func (t *tabler) index(k *kernel, w []byte, cols int) {
	stride := rowBytes(cols)
	rows, beats := len(w)/stride, stride/beatBytes
	// The extra line spreads the blocks over the cache's sets, and takes the last row's copies.
	t.blockBytes = roundUp(rows*rowOffsetsBytes, 2*cacheLine) + cacheLine
	t.offsets = growAligned(&t.offsetsBuffer, 2*beats*t.blockBytes)

	var constants [3 * 16]byte
	for nibble := range 16 {
		digits := byte(nibble&1 + 3*(nibble>>1&1) + 9*(nibble>>2&1) + 27*(nibble>>3))
		constants[nibble], constants[16+nibble] = digits, tableEntries/2-digits
	}
	for table := range tablesPerBlock {
		binary.LittleEndian.PutUint16(constants[32+2*table:], uint16(table*tableEntries*k.width))
	}
	// Assembly cannot be preempted, so a call takes only a few rows.
	for r := 0; r < rows; {
		fours, apart := min(bandRows, rows-r)/tableRows, stride
		if fours == 0 {
			fours, apart = 1, 0 // one row, written tableRows times
		}
		indexRows(k.id, t.offsets[r*rowOffsetsBytes:], t.blockBytes, w[r*stride:], apart, fours, beats, constants[:])
		r += max(1, fours*tableRows*apart/stride)
	}
}

// multiply sets the results of count rows from first on, for the vectors of one pass.
// y is those vectors' results, and columns their transpose.
func (t *tabler) multiply(k *kernel, y []int32, m *Matrix, first, count int, columns []int8) {
	if stride := rowBytes(m.cols); t.matrix != m || t.firstRow != first {
		t.index(k, m.data[first*stride:][:count*stride], m.cols)
		t.matrix, t.firstRow = m, first
	}
	fours := ceilDiv(count, tableRows)
	tablesBytes, narrowBytes := tablesPerBlock*tableEntries*k.width, fours*tableRows*k.width
	scratch := growAligned(&t.sumsBuffer, tablesBytes+3*narrowBytes)
	tables, sums := scratch[:tablesBytes], scratch[tablesBytes:]
	clear(sums)
	narrow, wide := sums[:narrowBytes], asInt32s(sums[narrowBytes:])

	for block, blocks := 0, ceilDiv(m.cols, blockCols); block < blocks; block++ {
		buildTables(k.id, tables, columns[block*blockCols*k.width:][:blockCols*k.width])
		offsets := t.offsets[block*t.blockBytes:][:fours*tableRows*rowOffsetsBytes]
		if (blocks-1-block)%narrowBlocks == 0 {
			flushEntries(k.id, narrow, tables, offsets, fours, wide)
		} else {
			addEntries(k.id, narrow, tables, offsets, fours)
		}
	}

	// The assembly stores squares of four rows and four vectors.
	for v, four := 0, 0; v < len(y)/m.rows; v, four = v+1, (v+1)/4*4 {
		done := 0
		if (four+4)*m.rows <= len(y) {
			done = count / tableRows * tableRows
		}
		if v == four && done > 0 {
			storeSums(k.id, y[v*m.rows+first:][:3*m.rows+done], 4*m.rows, wide[v:], done/tableRows)
		}
		for r := done; r < count; r++ {
			y[v*m.rows+first+r] = wide[r*k.tableVectors()+v]
		}
	}
}

// suitsTables says whether the matrices are tall and narrow enough to repay building tables.
func suitsTables(out []Product) bool {
	tall := func(p Product) bool { return p.W.rows >= minTableRows }
	return tableBandLimit(out[0].W.cols) >= minTableRows && slices.ContainsFunc(out, tall)
}
