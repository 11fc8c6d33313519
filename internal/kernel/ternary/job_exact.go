package ternary

import (
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/split"
)

// A SliceSetter is the exact product with one vector, which the root package has. It sets the elements
// of y that belong to the slice. The generic kernel is given the vector as it is, and sets all of y.
type SliceSetter func(k *Kernel, y []int32, w Matrix, x Input, xSum int32, s split.Slice)

// An ExactJob multiplies matrices with int8 vectors, and keeps its scratch from call to call.
type ExactJob struct {
	job
	setSlice SliceSetter

	x    []int8    // the round's vectors as given
	y    [][]int32 // for each matrix, all of its results
	sums []int32   // of each of the round's vectors

	tiles, tilesBuffer []int8 // one for each worker

	// Tasks are bound once, because making a method value allocates.
	prepareTask, multiplyTask func(worker, index int)
}

// NewExactJob returns a job whose tasks run will spread over the given number of workers.
func NewExactJob(k Kernel, workers int, run Runner, setSlice SliceSetter) *ExactJob {
	j := &ExactJob{job: job{kernel: k, workers: workers, run: run}, setSlice: setSlice}
	j.prepareTask = j.prepare
	j.multiplyTask = j.multiply
	return j
}

// Add gives the next Run a matrix, and the place for its results.
func (j *ExactJob) Add(w Matrix, y []int32) {
	j.add(w)
	j.y = append(j.y, y)
}

// Run multiplies the vectors of x with the matrices that were added, and forgets them.
func (j *ExactJob) Run(x []int8) {
	defer j.forget()
	vectors := len(x) / j.cols()
	for j.first = 0; j.first < vectors; j.first += j.vectors {
		j.plan(vectors - j.first)
		j.x = ofRound(x, &j.job, j.cols())
		j.run(j.batch.passes.Parts, int64(len(j.x)), j.prepareTask)
		j.run(j.tasks.total(), j.weightBytes*int64(j.vectors), j.multiplyTask)
	}
}

func (j *ExactJob) forget() {
	j.job.forget()
	clear(j.y)
	j.y = j.y[:0]
	j.x = nil
}

// plan sets up the next round.
func (j *ExactJob) plan(remaining int) {
	k := &j.kernel
	j.choose(remaining, split.RoundUp(j.cols(), maxChunkCols))
	switch {
	case j.method == inGo:
		j.batch.passes = split.Even{} // it reads x as it is
	case j.method == byTables:
		j.layTables(2 * BeatCols)
	case k.tileRows > 0 && j.vectors > k.passVectors:
		j.method = byTiles
		j.tiles = growAligned(&j.tilesBuffer, j.workers*tileBytes)
		j.batch.lay(j.vectors, 1, split.CeilDiv(j.cols(), k.ChunkCols()), k.ChunkCols())
	default:
		j.batch.lay(j.vectors, k.passVectors, split.CeilDiv(j.cols(), k.ChunkCols()), k.ChunkCols())
	}
	j.cut()
	j.sums = slices.Grow(j.sums[:0], j.vectors)[:j.vectors]
}

// prepare is the task that puts one pass of the batch in the kernel's order.
func (j *ExactJob) prepare(_, task int) {
	cols := j.cols()
	p := j.batch.pass(task)
	x := ofPass(j.x, p, cols)
	if j.method == byTables {
		j.kernel.transpose(p.X, x, cols)
		return
	}
	for v := range p.vectors {
		j.sums[p.first+v] = j.kernel.Reorder(p.vector(v), x[v*cols:][:cols])
	}
}

// multiply is the task that sets one slice or band of one product.
func (j *ExactJob) multiply(worker, task int) {
	product, index := j.tasks.find(task)
	k := &j.kernel
	m := &j.matrices[product]
	y := ofRound(j.y[product], &j.job, m.Rows)
	switch j.method {
	case inGo:
		b := j.banding(m).band(index)
		stride := m.Stride()
		rows := Matrix{Data: m.Data[b.first*stride:][:b.count*stride], Rows: b.count, Cols: m.Cols}
		for v := range j.vectors {
			j.setSlice(k, y[v*m.Rows+b.first:][:b.count], rows, Input{X: j.x[v*m.Cols:][:m.Cols]}, 0, split.Slice{})
		}
	case byStreams:
		j.setSlice(k, y, *m, j.batch.pass(0).Input, j.sums[0], j.stripe(m).Slice(index))
	case byPasses, byTiles:
		j.setBand(y, m, j.banding(m).band(index), worker)
	case byTables:
		t, pass, _ := j.tablers.begin(k, worker, m, index, j.batch.passes.Parts)
		p := j.batch.pass(pass)
		t.multiply(ofPass(y, p, m.Rows), p.X)
	}
}

func (j *ExactJob) setBand(y []int32, m *Matrix, b band, worker int) {
	k := &j.kernel
	b.touch(m.Data, m.Stride())
	for v, sum := range j.sums {
		Fill(y[v*m.Rows+b.first:][:b.count], -sum)
	}
	if j.method == byTiles {
		k.addTiles(y, m, &j.batch, b, j.tiles[worker*tileBytes:][:tileBytes])
	}
	for i := range j.batch.passes.Parts {
		p := j.batch.pass(i)
		if j.method == byPasses && b.count > 0 {
			k.addPass(ofPass(y, p, m.Rows), m, p, b)
		}
		if b.leftover == m.Rows {
			continue
		}
		for v := range p.vectors {
			vector := p.first + v
			j.setSlice(k, y[vector*m.Rows:][:m.Rows], *m, p.vector(v), j.sums[vector], split.Slice{Leftover: b.leftover})
		}
	}
}
