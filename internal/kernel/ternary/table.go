package ternary

// Large batches through tables of sums, for kernels that have no tiles.
// gen/table.go explains the method.

import (
	"encoding/binary"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/split"
)

const (
	// MinTableRows is the fewest rows of a band. They share the cost of building
	// its tables, which is that of looking up about 100 rows.
	MinTableRows = 128

	// MaxTableRows is the most. Beyond that, a band's sums outgrow the second-level cache.
	MaxTableRows = 1536

	// rowOffsetsBytes is the size of one row's offsets into one block's tables.
	rowOffsetsBytes = 2 * tablesPerBlock

	// maxOffsetsBytes bounds the offsets that a worker keeps for its band.
	maxOffsetsBytes = 5 << 20

	// TableRoundVectors is the most vectors in a round. Their input need fit no cache.
	TableRoundVectors = 128

	// indexCallRows is the most rows that one call of indexRows takes.
	indexCallRows = 32

	// narrowBlocks is the most blocks whose sum fits an int16. Eight could reach 32,768.
	narrowBlocks = 7
)

// HasTables reports whether large batches go through tables.
func (k *Kernel) HasTables() bool { return k.ID != cpu.Generic && k.tileRows == 0 }

// tableVectors is the number of vectors that share an entry.
func (g *geometry) tableVectors() int { return g.width / 2 }

// tableCols is the width of a row with its padding, all of which the tables cover.
func tableCols(cols int) int { return split.RoundUp(cols, BeatCols) }

// tableBandLimit returns the most rows that a band of this width may have.
func tableBandLimit(cols int) int {
	return min(MaxTableRows, maxOffsetsBytes/(tableCols(cols)/blockCols*rowOffsetsBytes))
}

// tableBands cuts a matrix into bands, each of which makes a task with each pass.
// If there are few tasks, it tries for a number that the workers can share equally.
func tableBands(m *Matrix, passes, workers int) split.Even {
	const enoughToBalance = 8
	bands := split.AtMost(m.Rows, tableBandLimit(m.Cols))
	for ; m.Rows/(bands.Parts+1) >= 2*MinTableRows; bands.Parts++ {
		tasks := bands.Parts * passes
		if tasks%workers == 0 || tasks >= enoughToBalance*workers {
			break
		}
	}
	return bands
}

// tableRound returns how many of the remaining vectors should go through tables in
// the next round, given the tallest of its matrices. That may be none.
func (k *Kernel) tableRound(remaining, rows, cols int) int {
	if !k.HasTables() || rows < MinTableRows || tableBandLimit(cols) < MinTableRows {
		return 0
	}
	// A table costs the same however few vectors it has, so a short rest is left to passes.
	vectors := min(remaining, TableRoundVectors)
	if rest := vectors % k.tableVectors(); 4*rest <= 3*k.tableVectors() {
		vectors -= rest
	}
	return vectors
}

// A paddedInput holds a few columns of every vector of a pass, where they cannot be read in place.
type paddedInput [maxTableVectors * paddedCols]int8

const (
	maxTableVectors = 16
	paddedCols      = 4 * BeatCols
)

// transposePadded writes a register for each of the padded columns, the first of which is col.
func (k *Kernel) transposePadded(columns []int8, padded *paddedInput, col, cols int) {
	n := min(paddedCols, tableCols(cols)-col)
	transposeInputs(k.ID, columns[col*k.width:][:n*k.width], padded[:k.tableVectors()*paddedCols], paddedCols, n/16)
}

// transpose writes a register for each column of at most tableVectors vectors.
// Missing vectors and padding columns are zero.
func (k *Kernel) transpose(columns, x []int8, cols int) {
	vectors, col := len(x)/cols, 0
	if vectors == k.tableVectors() && cols >= BeatCols {
		col = cols / BeatCols * BeatCols
		transposeInputs(k.ID, columns[:col*k.width], x, cols, col/16)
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
	kernel      *Kernel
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
func (all tablers) begin(k *Kernel, worker int, m *Matrix, task, passes int) (t *tabler, pass int, isNew bool) {
	t = &all[worker]
	first, rows := tableBands(m, passes, len(all)).Part(task / passes)
	isNew = t.matrix != m || t.first != first
	if isNew {
		t.kernel = k
		t.first, t.rows = first, rows
		t.fours = split.CeilDiv(rows, tableRows)
		t.tables = growAligned(&t.tablesBuffer, tablesPerBlock*tableEntries*k.width)
		t.index(m.Data[first*m.Stride():][:rows*m.Stride()], m.Stride())
		t.matrix = m
	}
	return t, task % passes, isNew
}

// index sets the offsets for the rows in w.
func (t *tabler) index(w []byte, stride int) {
	k := t.kernel
	rows := t.rows
	beats := stride / BeatBytes
	// The extra line spreads the blocks over the cache's sets, and takes the last row's copies.
	t.blockBytes = split.RoundUp(rows*rowOffsetsBytes, 2*CacheLine) + CacheLine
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
	for r := 0; r < whole; r += indexCallRows {
		n := min(indexCallRows, whole-r)
		indexRows(k.ID, t.offsets[r*rowOffsetsBytes:], t.blockBytes, w[r*stride:][:n*stride], stride, n/tableRows, beats, constants[:])
	}
	for r := whole; r < rows; r++ { // with a stride of 0, which writes one row several times
		indexRows(k.ID, t.offsets[r*rowOffsetsBytes:], t.blockBytes, w[r*stride:][:stride], 0, 1, beats, constants[:])
	}
}

// build sets the tables for a block of the columns, and returns the band's offsets into them.
func (t *tabler) build(columns []int8, block int) (offsets []int8) {
	k := t.kernel
	buildTables(k.ID, t.tables, columns[block*blockCols*k.width:][:blockCols*k.width])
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
	for block, blocks := 0, split.CeilDiv(t.matrix.Cols, blockCols); block < blocks; block++ {
		offsets := t.build(columns, block)
		if (blocks-1-block)%narrowBlocks == 0 {
			flushEntries(k.ID, narrow, t.tables, offsets, t.fours, wide)
		} else {
			addEntries(k.ID, narrow, t.tables, offsets, t.fours)
		}
	}
	t.store(y, wide)
}

// store copies the wide sums to the band's part of y.
func (t *tabler) store(y, wide []int32) {
	k, height := t.kernel, t.matrix.Rows
	vectors := len(y) / height
	// The assembly takes squares of four rows and four vectors.
	wholeRows, wholeVectors := t.rows/tableRows*tableRows, vectors/4*4
	for v := 0; v < wholeVectors && wholeRows > 0; v += 4 {
		storeSums(k.ID, y[v*height+t.first:][:3*height+wholeRows], 4*height, wide[v:], wholeRows/tableRows)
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
