package tritfmt

import "slices"

// A mulJob is one round of [Engine.Mul].
type mulJob struct {
	round
	x    []int8    // the round's vectors as given
	y    [][]int32 // their results, for each matrix
	sums []int32   // of each vector

	tiles, tilesBuffer []int8 // one for each worker
}

// plan sets up a round that begins with the given vector.
func (j *mulJob) plan(x []int8, out []Product, first int) {
	j.forget()
	for _, p := range out {
		j.matrices = append(j.matrices, p.W)
	}
	k := j.kernel
	j.cols = out[0].W.cols
	j.choose(len(x)/j.cols-first, roundUp(j.cols, maxChunkCols))
	switch {
	case j.method == inGo:
		j.batch.passes = evenParts{} // it reads x as it is
	case j.method == byTables:
		j.layTables(2 * beatCols)
	case k.tileRows > 0 && j.vectors > k.passVectors:
		j.method, j.tiles = byTiles, growAligned(&j.tilesBuffer, j.workers*tileBytes)
		j.batch.lay(j.vectors, 1, ceilDiv(j.cols, k.chunkCols()), k.chunkCols())
	default:
		j.batch.lay(j.vectors, k.passVectors, ceilDiv(j.cols, k.chunkCols()), k.chunkCols())
	}
	j.cut()
	j.x, j.sums = x[first*j.cols:][:j.vectors*j.cols], slices.Grow(j.sums[:0], j.vectors)[:j.vectors]
	for _, p := range out {
		j.y = append(j.y, p.Y[first*p.W.rows:][:j.vectors*p.W.rows])
	}
}

// forget drops the references to the caller's memory.
func (j *mulJob) forget() {
	j.round.forget()
	clear(j.y)
	j.x, j.y = nil, j.y[:0]
}

// prepare is the task that puts one pass of the batch in the kernel's order.
func (j *mulJob) prepare(_, task int) {
	p := j.batch.pass(task)
	x := vectorsOf(j.x, p, j.cols)
	if j.method == byTables {
		j.kernel.transpose(p.x, x, j.cols)
		return
	}
	for v := range p.vectors {
		j.sums[p.first+v] = j.kernel.reorder(p.vector(v), x[v*j.cols:][:j.cols])
	}
}

// multiply is the task that sets one slice or band of one product.
func (j *mulJob) multiply(worker, task int) {
	product, index := j.tasks.find(task)
	k, m, y := j.kernel, j.matrices[product], j.y[product]
	switch j.method {
	case inGo:
		first, count, _ := j.band(m).band(index)
		for v := range j.vectors {
			y, stride := y[v*m.rows+first:][:count], rowBytes(m.cols)
			clear(y)
			addProductGeneric(y, m.data[first*stride:], 0, stride, j.x[v*j.cols:][:j.cols])
		}
	case byStreams:
		k.setSlice(y, m, j.batch.pass(0).input, j.sums[0], j.stripe(m), index)
	case byPasses, byTiles:
		j.setBand(y, m, index, worker)
	case byTables:
		t, i, _ := j.tablers.begin(k, worker, m, index, j.batch.passes.parts)
		p := j.batch.pass(i)
		t.multiply(vectorsOf(y, p, m.rows), p.x)
	}
}

func (j *mulJob) setBand(y []int32, m *Matrix, index, worker int) {
	k, b := j.kernel, &j.batch
	first, count, leftover := j.band(m).band(index)
	touchBand(m.data, rowBytes(m.cols), first, count)
	for v, sum := range j.sums {
		setEach(y[v*m.rows+first:][:count], -sum)
	}
	if j.method == byTiles {
		k.addTiles(y, m, b, first, count, j.tiles[worker*tileBytes:][:tileBytes])
	}
	for i := 0; i < b.passes.parts && j.method == byPasses && count > 0; i++ {
		p := b.pass(i)
		k.addPass(vectorsOf(y, p, m.rows), m, p, first, count)
	}
	for i := 0; i < b.passes.parts && leftover < m.rows; i++ {
		p := b.pass(i)
		for v := range p.vectors {
			k.setLastRows(y[(p.first+v)*m.rows:][:m.rows], m, p.vector(v), j.sums[p.first+v], leftover)
		}
	}
}
