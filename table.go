package tritfmt

// Large batches through tables of sums, for kernels that have no tiles.
// gen/table.go explains the method.

import (
	"encoding/binary"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

const (
	// A band's rows share the cost of building its tables, which is that of looking up
	// about 100 rows. Beyond maxTableRows, its sums outgrow the second-level cache.
	minTableRows, maxTableRows = 128, 1536

	// rowOffsetsBytes is the size of one row's offsets into one block's tables.
	rowOffsetsBytes = 2 * tablesPerBlock

	// maxOffsetsBytes bounds the offsets that a worker keeps for its band.
	maxOffsetsBytes = 5 << 20

	// tableRoundVectors is the most vectors in a round. Their input need fit no cache.
	tableRoundVectors = 128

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

// tableRound returns how many of the remaining vectors should go through tables in
// the next round, given the tallest of its matrices. That may be none.
func (k *kernel) tableRound(remaining, rows, cols int) int {
	if k.id == cpu.Generic || k.tileRows > 0 || rows < minTableRows || tableBandLimit(cols) < minTableRows {
		return 0
	}
	// A table costs the same however few vectors it has, so a short rest is left to passes.
	vectors := min(remaining, tableRoundVectors)
	if rest := vectors % k.tableVectors(); 4*rest <= 3*k.tableVectors() {
		vectors -= rest
	}
	return vectors
}

// A paddedInput holds a few columns of every vector of a pass, where they cannot be read in place.
type paddedInput [maxTableVectors * paddedCols]int8

const maxTableVectors, paddedCols = 16, 4 * beatCols

// transposePadded writes a register for each of the padded columns, the first of which is col.
func (k *kernel) transposePadded(columns []int8, padded *paddedInput, col, cols int) {
	n := min(paddedCols, tableCols(cols)-col)
	transposeInputs(k.id, columns[col*k.width:][:n*k.width], padded[:k.tableVectors()*paddedCols], paddedCols, n/16)
}

// transpose writes a register for each column of at most tableVectors vectors.
// Missing vectors and padding columns are zero.
func (k *kernel) transpose(columns, x []int8, cols int) {
	vectors, col := len(x)/cols, 0
	if vectors == k.tableVectors() && cols >= beatCols {
		col = cols / beatCols * beatCols
		transposeInputs(k.id, columns[:col*k.width], x, cols, col/16)
	}
	for ; col < cols; col += paddedCols {
		var padded paddedInput
		for v := range vectors {
			copy(padded[v*paddedCols:][:paddedCols], x[v*cols+col:(v+1)*cols])
		}
		k.transposePadded(columns, &padded, col, cols)
	}
}

// A tabler is one worker's scratch, and the band that it is working on.
type tabler struct {
	kernel      *kernel
	matrix      *Matrix // nil at the start of a round
	first, rows int
	fours       int // of rows, rounded up

	offsets    []int8
	blockBytes int // from one block's offsets to the next one's
	tables     []int8
	scales     []float32 // with scale groups: for each group, those of the band's rows

	offsetsBuffer, tablesBuffer, sumsBuffer []int8
}

// tablers is a tabler for each worker.
type tablers []tabler

// forget drops the bands, and with them the references to the caller's memory.
func (all tablers) forget() {
	for i := range all {
		all[i].matrix = nil
	}
}

// begin returns the worker's tabler for a task, and the index of the task's pass.
// A worker's tasks in a row mostly have the same band, and it reports whether this is a new one.
func (all tablers) begin(k *kernel, worker int, m *Matrix, task, passes int) (t *tabler, pass int, isNew bool) {
	t = &all[worker]
	first, rows := tableBands(m, passes, len(all)).part(task / passes)
	if isNew = t.matrix != m || t.first != first; isNew {
		t.kernel, t.first, t.rows, t.fours = k, first, rows, ceilDiv(rows, tableRows)
		t.tables = growAligned(&t.tablesBuffer, tablesPerBlock*tableEntries*k.width)
		t.index(m.data[first*rowBytes(m.cols):][:rows*rowBytes(m.cols)], rowBytes(m.cols))
		t.matrix = m
	}
	return t, task % passes, isNew
}

// index sets the offsets for the rows in w.
func (t *tabler) index(w []byte, stride int) {
	k, rows, beats := t.kernel, t.rows, stride/beatBytes
	// The extra line spreads the blocks over the cache's sets, and takes the last row's copies.
	t.blockBytes = roundUp(rows*rowOffsetsBytes, 2*cacheLine) + cacheLine
	t.offsets = growAligned(&t.offsetsBuffer, 2*beats*t.blockBytes)

	var constants [3 * 16]byte
	for nibble := range 16 {
		digits := byte(nibble&1 + 3*(nibble>>1&1) + 9*(nibble>>2&1) + 27*(nibble>>3))
		constants[nibble], constants[16+nibble] = digits, tableEntries/2-digits // for pos, and for ^neg
	}
	for table := range tablesPerBlock {
		binary.LittleEndian.PutUint16(constants[32+2*table:], uint16(table*tableEntries*k.width))
	}
	// Assembly cannot be preempted, so a call takes only a few rows.
	whole := rows / tableRows * tableRows
	for r := 0; r < whole; r += bandRows {
		n := min(bandRows, whole-r)
		indexRows(k.id, t.offsets[r*rowOffsetsBytes:], t.blockBytes, w[r*stride:][:n*stride], stride, n/tableRows, beats, constants[:])
	}
	for r := whole; r < rows; r++ { // with a stride of 0, which writes one row several times
		indexRows(k.id, t.offsets[r*rowOffsetsBytes:], t.blockBytes, w[r*stride:][:stride], 0, 1, beats, constants[:])
	}
}

// build sets the tables for a block of the columns, and returns the band's offsets into them.
func (t *tabler) build(columns []int8, block int) (offsets []int8) {
	k := t.kernel
	buildTables(k.id, t.tables, columns[block*blockCols*k.width:][:blockCols*k.width])
	return t.offsets[block*t.blockBytes:][:t.fours*tableRows*rowOffsetsBytes]
}

// sumsPerSet is the number of sums that the band has with a pass, padding included.
func (t *tabler) sumsPerSet() int { return t.fours * tableRows * t.kernel.tableVectors() }

// multiply sets the band's part of y, the results of one pass. columns is the pass's transpose.
func (t *tabler) multiply(y []int32, columns []int8) {
	k, n := t.kernel, t.sumsPerSet()
	sums := growAligned(&t.sumsBuffer, 2*n+4*n)
	clear(sums)
	narrow, wide := sums[:2*n], viewAs[int32](sums[2*n:])
	for block, blocks := 0, ceilDiv(t.matrix.cols, blockCols); block < blocks; block++ {
		if offsets := t.build(columns, block); (blocks-1-block)%narrowBlocks == 0 {
			flushEntries(k.id, narrow, t.tables, offsets, t.fours, wide)
		} else {
			addEntries(k.id, narrow, t.tables, offsets, t.fours)
		}
	}
	t.store(y, wide)
}

// store copies the wide sums to the band's part of y.
func (t *tabler) store(y, wide []int32) {
	k, height := t.kernel, t.matrix.rows
	vectors := len(y) / height
	// The assembly takes squares of four rows and four vectors.
	wholeRows, wholeVectors := t.rows/tableRows*tableRows, vectors/4*4
	for v := 0; v < wholeVectors && wholeRows > 0; v += 4 {
		storeSums(k.id, y[v*height+t.first:][:3*height+wholeRows], 4*height, wide[v:], wholeRows/tableRows)
	}
	for v := range vectors {
		r := 0
		if v < wholeVectors {
			r = wholeRows
		}
		for ; r < t.rows; r++ {
			y[v*height+t.first+r] = wide[r*k.tableVectors()+v]
		}
	}
}
