package ternary

import "github.com/tritfmt/tritfmt/internal/kernel/split"

// addTiles adds to the band's rows their products with a batch that has
// one vector to a pass. tile is tileBytes of scratch.
func (k *Kernel) addTiles(y []int32, m *Matrix, in *batch, b band, tile []int8) {
	stride := m.Stride()
	vectors := in.passes.Things
	xStride := in.vectorBytes()
	turns := vectors / k.tileVectors
	spans := split.AtMost(in.chunks, k.tileChunks)
	for i := range spans.Parts {
		chunk, n := spans.Part(i)
		x := in.x[chunk*k.ChunkCols():]
		for row := b.first; row < b.first+b.count; row += k.tileRows {
			w := m.Data[row*stride+chunk*k.ChunkBytes():][:(k.tileRows-1)*stride+n*k.ChunkBytes()]
			decodeTile(k.ID, tile[:k.tileRows*n*k.ChunkCols()], w, stride, n, k.tileRows*stride)
			y := y[row:][:(vectors-1)*m.Rows+k.tileRows]
			dotTile(k.ID, y, 4*m.Rows, tile, n, x, xStride, turns)
			if v := turns * k.tileVectors; v < vectors {
				dotTileSingly(k.ID, y[v*m.Rows:], 4*m.Rows, tile, n, x[v*xStride:], xStride, vectors-v)
			}
		}
	}
}
