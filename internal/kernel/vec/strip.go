package vec

// gen/dense_strip.go explains strips.
const (
	minStripVectors = 16

	stripFloats    = 3 << 10 // a strip stays in the first-level cache while vectors and sums pass through
	stripSumFloats = 6 << 10
)

// stripCols returns the columns of each strip but a row's last, which may have fewer.
func (b *Batch) stripCols() int {
	return ceilDiv(b.cols/lineCols, ceilDiv(b.cols/lineCols, stripFloats/b.shape.stripRows/lineCols)) * lineCols
}

// setPairs lays x out for strips, as [strip][pair][part][block][2][lane].
// If the vectors are odd in number, the last is paired with itself.
func (b *Batch) setPairs(x []float32) {
	pairs, width, stripCols := ceilDiv(b.vectors, 2), b.shape.partLanes, b.stripCols()
	dst := b.x
	for c := 0; c < b.cols; c += stripCols {
		n := min(stripCols, b.cols-c)
		for pair := range pairs {
			first, second := x[2*pair*b.cols+c:][:n], x[min(2*pair+1, b.vectors-1)*b.cols+c:][:n]
			zipParts(b.kernel, dst[:2*n], 4*2*n/lanes*width, first, second)
			dst = dst[2*n:]
		}
	}
}

// dotStrips is DotRows for a batch that setPairs laid out.
func (b *Batch) dotStrips(y []float32, yStride int, w []byte, elementBytes, rows int) {
	k, stride, stripRows, stripCols := b.kernel, b.cols*elementBytes, b.shape.stripRows, b.stripCols()
	var memory [stripFloats + stripSumFloats + lanes]float32
	strip, sums := alignBlock(memory[:])[:stripFloats], alignBlock(memory[:])[stripFloats:]
	allPairs, parts := ceilDiv(b.vectors, 2), lanes/b.shape.partLanes
	perRound := ceilDiv(allPairs, ceilDiv(allPairs, stripSumFloats/(2*stripRows*lanes)))

	for first := 0; first < allPairs; first += perRound {
		pairs := min(perRound, allPairs-first)
		for row := 0; row < rows; row += stripRows {
			for c := 0; c < b.cols; c += stripCols {
				n, from := min(stripCols, b.cols-c), w[row*stride+c*elementBytes:]
				if partBytes := 4 * n * stripRows / parts; elementBytes == 2 {
					widenStripBF16(k, strip, partBytes, from, stride, n/lanes)
				} else {
					widenStripF32(k, strip, partBytes, from, stride, n/lanes)
				}
				// Each strip prefetches its share of the next strips' rows.
				far := (row+stripRows)*stride + c*elementBytes*stripRows
				farLines := ceilDiv(n*elementBytes*stripRows/cacheLine, pairs*parts)
				addStrip(k, sums, strip, n/lineCols, b.x[2*(c*allPairs+first*n):], pairs, w, far, farLines)
			}
			for pair := range pairs {
				v, sums := 2*(first+pair), sums[pair*2*stripRows*lanes:][:2*stripRows*lanes]
				foldTiles(k, y[v*yStride+row:], 4*yStride, sums, 4*2*lanes, stripRows, min(2, b.vectors-v))
				if v+1 == b.vectors {
					clear(sums)
				}
			}
		}
	}
}
