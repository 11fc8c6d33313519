package vec

// gen/dense_tile.go explains tiles.
const (
	// A tile works on pieces of its vectors and on sums that together fit the first-level cache.
	pieceFloats = 5 << 10
	sumFloats   = 2 << 10

	minNear = 2 << 10 // bytes

	// With so few vectors that the near prefetch keeps memory busy, the far one only gets in its way.
	memoryBoundVectors = 3
)

// The vectors are dealt into teams, each as many as a tile takes or nearly.
func (b *Batch) teams() int { return ceilDiv(b.vectors, b.shape.tileVectors) }

func (b *Batch) team(i int) (first, size int) {
	size, larger := b.vectors/b.teams(), b.vectors%b.teams()
	if i < larger {
		return i * (size + 1), size + 1
	}
	return i*size + larger, size
}

// setTeams lays x out for tiles, as [team][block][vector][lane].
func (b *Batch) setTeams(x []float32) {
	cols := b.cols
	for team := range b.teams() {
		first, size := b.team(team)
		for v := range size {
			dst, src := b.x[first*cols+v*lanes:], x[(first+v)*cols:][:cols]
			for c := 0; c < cols; c += lanes {
				block := [lanes]float32(src[c:]) // by way of a variable, the copy needs no call
				*(*[lanes]float32)(dst[c*size:]) = block
			}
		}
	}
}

// dotTiles is DotRows for a batch that setTeams laid out.
func (b *Batch) dotTiles(y []float32, yStride int, w []byte, elementBytes, rows int) {
	k, stride, tileRows := b.kernel, b.cols*elementBytes, b.shape.tileRows
	apart := rows / tileRows                  // tile t has rows t, t+apart, ...
	near := ceilDiv(minNear, stride) * stride // whole rows, so the same piece of them
	far, farStep := len(w), ceilDiv(cacheLine, b.teams())
	if b.vectors <= memoryBoundVectors {
		far, farStep = 0, 0
	}
	var memory [sumFloats + lanes]float32
	sums := alignBlock(memory[:])

	for team := range b.teams() {
		first, size := b.team(team)
		x, tileFloats := b.x[first*b.cols:], tileRows*size*lanes
		pieces := ceilDiv(size*b.cols, pieceFloats)
		pieceCols := ceilDiv(b.cols/lineCols, pieces) * lineCols
		for row := 0; row < apart; row += sumFloats / tileFloats {
			tiles := min(sumFloats/tileFloats, apart-row)
			for c := 0; c < b.cols; c += pieceCols {
				at, lines := row*stride+c*elementBytes, min(pieceCols, b.cols-c)/lineCols
				if elementBytes == 2 {
					addTilesBF16(k, sums, w[at:], apart*stride, stride, tiles, x[c*size:], size, lines, near, far-at, farStep)
				} else {
					addTilesF32(k, sums, w[at:], apart*stride, stride, tiles, x[c*size:], size, lines, near, far-at, farStep)
				}
				far += tiles * tileRows * (lines * lineCols * elementBytes / cacheLine) * farStep
			}
			for i := range tileRows {
				foldTiles(k, y[first*yStride+row+i*apart:], 4*yStride, sums[i*size*lanes:], 4*tileFloats, tiles, size)
			}
		}
	}
}
