package tritfmt

// A batch is vectors in the kernel's order, each padded to stride elements, with their sums.
type batch struct {
	x      []int8
	stride int
	sums   []int32
}

func (b *batch) vector(v int) []int8 { return b.x[v*b.stride:][:b.stride] }

// bandRows is the rows in one task of a batch: whole tiles, and whole cache lines of y.
const bandRows = 32

// bands returns how many tasks the matrix makes. The last also takes the rows
// that do not fill a tile.
func (k *kernel) bands(m *Matrix) int { return max(1, ceilDiv(k.tiledRows(m), bandRows)) }

func (k *kernel) tiledRows(m *Matrix) int { return k.inPlaceRows(m) / k.tileRows * k.tileRows }

// setBand sets the elements that belong to band i of each vector's part of y.
// tile is tileBytes of scratch.
func (k *kernel) setBand(y []int32, m *Matrix, b *batch, i int, tile []int8) {
	tiled, stride := k.tiledRows(m), rowBytes(m.cols)
	first, end := i*bandRows, min(tiled, (i+1)*bandRows)

	// Rows too long for one tile are cut into equal parts.
	groups := b.stride / k.groupCols
	partGroups := ceilDiv(groups, ceilDiv(groups, k.tileGroups))
	for group := 0; group < groups; group += partGroups {
		n, col := min(partGroups, groups-group), group*k.groupCols
		for row := first; row < end; row += k.tileRows {
			w := m.data[row*stride+col/colsPerByte:][:(k.tileRows-1)*stride+n*k.groupCols/colsPerByte]
			decodeTile(k.id, tile[:k.tileRows*n*k.groupCols], w, stride, n, k.tileRows*stride)
			k.multiplyTile(y[row:], m.rows, tile, n, b, col)
		}
	}
	if end == tiled {
		for v, sum := range b.sums {
			k.setSingleRows(y[v*m.rows:][:m.rows], m, b.vector(v), sum, tiled)
		}
	}
}

// multiplyTile multiplies a tile whose first column is col with every vector.
// The first part of a row sets y, and later parts add to it.
func (k *kernel) multiplyTile(y []int32, rows int, tile []int8, groups int, b *batch, col int) {
	vectors := len(b.sums)
	y, x := y[:(vectors-1)*rows+k.tileRows], b.x[col:]
	passes := vectors / k.tileVectors
	if passes > 0 {
		dotTile(k.id, y, 4*rows, tile, groups, x, b.stride, b.sums, passes, col)
	}
	if v := passes * k.tileVectors; v < vectors {
		dotTileSingly(k.id, y[v*rows:], 4*rows, tile, groups, x[v*b.stride:], b.stride, b.sums[v:], vectors-v, col)
	}
}
