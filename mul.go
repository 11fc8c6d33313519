package tritfmt

import (
	"slices"

	"github.com/tritfmt/tritfmt/internal/cpu"
)

// A method is a way to multiply a round.
type method uint8

const (
	inGo      method = iota // the generic kernel
	byStreams               // one vector
	byPasses                // a few
	byTiles                 // many
	byTables                // many, on a kernel without tiles
)

const (
	// roundBytes is the most reordered input in one round; it should fit the second-level cache.
	roundBytes = 512 << 10

	// tableRoundVectors is the most vectors in a round of tables, whose input need fit no cache.
	tableRoundVectors = 128
)

// roundVectors returns how many of the remaining vectors to take next. A long
// batch goes in equal rounds, so that its vectors stay in cache.
func roundVectors(remaining, vectorBytes int) int {
	const enoughToShare = 8
	_, n := partsOfAtMost(remaining, max(enoughToShare, roundBytes/vectorBytes)).part(0)
	return n
}

// A mulJob is one round of [Engine.Mul], cut into tasks, and the scratch that rounds reuse.
type mulJob struct {
	kernel  *kernel
	workers int

	method      method
	x           []int8    // the round's vectors as given
	out         []Product // with each Y cut down to the round
	tasks       taskList
	cols        int
	vectors     int
	weightBytes int64

	batch              batch
	sums               []int32  // of each vector
	tiles, tilesBuffer []int8   // one for each worker
	tablers            []tabler // likewise
}

// choose returns the method for the next round, and how many of the remaining vectors it takes.
func (j *mulJob) choose(out []Product, remaining int) (method, int) {
	k := j.kernel
	vectors := roundVectors(remaining, roundUp(j.cols, maxChunkCols))
	switch {
	case k.id == cpu.Generic:
		return inGo, vectors
	case vectors == 1:
		return byStreams, 1
	case remaining <= k.passVectors:
		return byPasses, vectors
	case k.tileRows > 0 && vectors > k.passVectors:
		return byTiles, vectors
	case k.tileRows > 0 || !suitsTables(out):
		return byPasses, vectors
	}
	// A table costs the same however few vectors it has, so a short rest gets a round of its own.
	vectors = min(remaining, tableRoundVectors)
	if rest := vectors % k.tableVectors(); rest <= k.passVectors {
		vectors -= rest
	}
	return byTables, vectors
}

// plan sets up a round that begins with the given vector.
func (j *mulJob) plan(x []int8, out []Product, first int) {
	j.forget()
	j.cols = out[0].W.cols
	j.method, j.vectors = j.choose(out, len(x)/j.cols-first)
	j.x = x[first*j.cols:][:j.vectors*j.cols]
	j.layScratch()
	j.out, j.tasks, j.weightBytes = j.out[:0], j.tasks[:0], 0
	for _, p := range out {
		j.out = append(j.out, Product{p.W, p.Y[first*p.W.rows:][:j.vectors*p.W.rows]})
		j.weightBytes += int64(len(p.W.data))
	}
	for _, p := range out {
		j.tasks.add(j.tasksOf(p.W))
	}
}

func (j *mulJob) layScratch() {
	k, perPass := j.kernel, 1
	switch j.method {
	case inGo:
		j.batch.passes = evenParts{}
		return
	case byTables:
		// Only the last pass is short, and its room is that of a full one.
		j.batch.lay(roundUp(j.vectors, k.tableVectors()), k.tableVectors(), tableCols(j.cols), 2)
		j.tablers = slices.Grow(j.tablers[:0], j.workers)[:j.workers]
		return
	case byPasses:
		perPass = k.passVectors
	case byTiles:
		j.tiles = growAligned(&j.tilesBuffer, j.workers*tileBytes)
	case byStreams:
	}
	j.batch.lay(j.vectors, perPass, ceilDiv(j.cols, k.chunkCols()), k.chunkCols())
	j.sums = slices.Grow(j.sums[:0], j.vectors)[:j.vectors]
}

// forget drops the references to the caller's memory.
func (j *mulJob) forget() {
	clear(j.out)
	j.x = nil
	for i := range j.tablers {
		j.tablers[i].matrix = nil
	}
}

// prepare is the task that puts one pass of the batch in the kernel's order.
func (j *mulJob) prepare(_, task int) {
	p := j.batch.pass(task)
	x := j.x[p.first*j.cols : min(len(j.x), (p.first+p.vectors)*j.cols)]
	if j.method == byTables {
		j.kernel.transpose(p.x, x, j.cols)
		return
	}
	for v := range p.vectors {
		j.sums[p.first+v] = j.kernel.reorder(p.vector(v), x[v*j.cols:][:j.cols])
	}
}

func (j *mulJob) stripe(m *Matrix) striping {
	return j.kernel.stripe(m, sliceBytesFor(j.weightBytes, j.workers))
}

func (j *mulJob) band(m *Matrix) banding {
	if j.method == byTiles {
		return j.kernel.band(m, j.kernel.tileRows, j.vectors)
	}
	return j.kernel.band(m, j.kernel.passRows, j.vectors)
}

func (j *mulJob) tasksOf(m *Matrix) int {
	switch passes := j.batch.passes.parts; j.method {
	case byStreams:
		return j.stripe(m).slices()
	case byTables:
		return tableBands(m, passes, j.workers).parts * passes
	default:
		return j.band(m).bands()
	}
}

// multiply is the task that sets one slice or band of one product.
func (j *mulJob) multiply(worker, task int) {
	product, index := j.tasks.find(task)
	k, m, y := j.kernel, j.out[product].W, j.out[product].Y
	switch passes := j.batch.passes.parts; j.method {
	case inGo:
		first, count, _ := j.band(m).band(index)
		for v := range j.vectors {
			y, stride := y[v*m.rows+first:][:count], rowBytes(m.cols)
			clear(y)
			addProductGeneric(y, m.data[first*stride:], 0, stride, j.x[v*j.cols:][:j.cols])
		}
	case byStreams:
		k.setSlice(y, m, j.batch.pass(0).input, j.sums[0], j.stripe(m), index)
	case byTables:
		first, count := tableBands(m, passes, j.workers).part(index / passes)
		p := j.batch.pass(index % passes)
		y = y[p.first*m.rows : min(len(y), (p.first+p.vectors)*m.rows)]
		j.tablers[worker].multiply(k, y, m, first, count, p.x)
	case byPasses, byTiles:
		j.setBand(y, m, index, worker)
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
	for i := 0; i < b.passes.parts && (j.method == byPasses || leftover < m.rows); i++ {
		p := b.pass(i)
		if j.method == byPasses && count > 0 {
			k.addPass(y[p.first*m.rows:], m, p, first, count)
		}
		for v := 0; v < p.vectors && leftover < m.rows; v++ {
			k.setLastRows(y[(p.first+v)*m.rows:][:m.rows], m, p.vector(v), j.sums[p.first+v], leftover)
		}
	}
}
