package vec

import (
	"slices"
	"unsafe"

	"github.com/tritfmt/tritfmt/internal/cpu"
)

const (
	lineCols = lineBlocks * lanes // what a tile takes in one step

	// A tile works on pieces of its vectors and on sums that together fit the first-level cache.
	pieceFloats = 5 << 10
	sumFloats   = 2 << 10

	// gen/dense_tile.go explains the near and the far prefetch. With so few vectors
	// that the near one alone keeps memory busy, the far one only gets in its way.
	minNear            = 2 << 10 // bytes
	memoryBoundVectors = 3
	cacheLine          = 64
)

// CanTile says whether a Batch can hold that many vectors of that length.
func CanTile(k cpu.Kernel, cols, vectors int) bool {
	return k != cpu.Generic && vectors >= 2 && cols > 0 && cols%lineCols == 0
}

// A Batch is a copy of some vectors, in the order in which tiles read them. They are dealt
// into teams, as many as a tile takes or nearly, and a team is [block][vector][lane].
type Batch struct {
	kernel               cpu.Kernel
	cols, vectors, teams int
	x, memory            []float32
}

// Set copies the vectors of x, which must satisfy CanTile, reusing the batch's memory.
func (b *Batch) Set(k cpu.Kernel, x []float32, cols int) {
	_, most := tileShape(k)
	b.kernel, b.cols, b.vectors = k, cols, len(x)/cols
	b.teams = (b.vectors + most - 1) / most
	b.memory = slices.Grow(b.memory[:0], len(x)+lanes)
	b.x = alignBlock(b.memory[:cap(b.memory)])[:len(x)]
	for team := range b.teams {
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

func (b *Batch) team(i int) (first, size int) {
	size, larger := b.vectors/b.teams, b.vectors%b.teams
	if i < larger {
		return i * (size + 1), size + 1
	}
	return i*size + larger, size
}

// alignBlock skips as many as 15 elements, so that no block of the rest straddles two cache lines.
func alignBlock(x []float32) []float32 {
	return x[-uintptr(unsafe.Pointer(unsafe.SliceData(x)))%cacheLine/4:]
}

// DotRows multiplies each vector v with the first rows of w, as the function DotRows does, and
// stores the results from y[v*yStride] on. rows must be a multiple of Streams. As many
// rows again are prefetched, so a caller does best to go through a matrix in order.
func (b *Batch) DotRows(y []float32, yStride int, w []byte, elementBytes, rows int) {
	k, stride := b.kernel, b.cols*elementBytes
	y, w = y[:(b.vectors-1)*yStride+rows], w[:rows*stride]
	tileRows, _ := tileShape(k)
	apart := rows / tileRows                         // tile t has rows t, t+apart, ...
	near := (minNear + stride - 1) / stride * stride // whole rows, so the same piece of them
	far, farStep := len(w), (cacheLine+b.teams-1)/b.teams
	if b.vectors <= memoryBoundVectors {
		far, farStep = 0, 0
	}
	var memory [sumFloats + lanes]float32
	sums := alignBlock(memory[:])

	for team := range b.teams {
		first, size := b.team(team)
		x, tileFloats := b.x[first*b.cols:], tileRows*size*lanes
		pieces := (size*b.cols + pieceFloats - 1) / pieceFloats
		pieceCols := (b.cols/lineCols + pieces - 1) / pieces * lineCols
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
