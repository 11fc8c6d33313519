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

	x      []int8    // the round's vectors as given
	y      [][]int32 // for each matrix, all of its results
	starts []int32   // minus the sum of each of the round's vectors, and then as many zeros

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
	j.choose(remaining, split.RoundUp(j.cols(), maxChunkCols), k.passVectors+1)
	switch j.method {
	case inGo:
		j.batch.passes = split.Even{} // it reads x as it is
	case byTables:
		j.layTables(2 * BeatCols)
	case byTiles:
		j.layTiles(k.tileVectors, blockCols)
	default:
		j.layPasses(k.passVectors, split.CeilDiv(j.cols(), k.ChunkCols()), k.ChunkCols(), split.Streams*k.passVectors*k.width)
	}
	j.cut()
	j.starts = slices.Grow(j.starts[:0], 2*j.vectors)[:2*j.vectors]
	clear(j.starts)
}

// prepare is the task that puts one pass of the batch in the kernel's order.
func (j *ExactJob) prepare(_, task int) {
	cols := j.cols()
	p := j.batch.pass(task)
	x := ofPass(j.x, p, cols)
	switch j.method {
	case byTables:
		j.kernel.transpose(p.X, x, cols)
	case byTiles:
		j.kernel.reorderForTiles(p, j.starts[p.first:], x, cols)
	default:
		for v := range p.vectors {
			j.starts[p.first+v] = -j.kernel.Reorder(p.vector(v), x[v*cols:][:cols])
		}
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
		first, count := genericBands(m).Part(index)
		stride := m.Stride()
		rows := Matrix{Data: m.Data[first*stride:][:count*stride], Rows: count, Cols: m.Cols}
		for v := range j.vectors {
			j.setSlice(k, y[v*m.Rows+first:][:count], rows, Input{X: j.x[v*m.Cols:][:m.Cols]}, 0, split.Slice{})
		}
	case byStreams, byPasses:
		s := j.stripe(m).Slice(index)
		k.prefetchStart(m.Data, m.Stride(), s)
		if j.method == byStreams {
			j.setSlice(k, y, *m, j.batch.pass(0).Input, -j.starts[0], s)
		} else {
			j.setPasses(y, m, s, j.scratchOf(worker))
		}
	case byTiles:
		j.tiler(worker, m).multiply(y, index, j.starts)
	case byTables:
		t, pass, _ := j.tablers.begin(k, worker, m, index, j.batch.passes.Parts)
		p := j.batch.pass(pass)
		t.multiply(ofPass(y, p, m.Rows), p.X)
	}
}

// setPasses sets a slice of every vector's results.
func (j *ExactJob) setPasses(y []int32, m *Matrix, s split.Slice, scratch []int8) {
	k := &j.kernel
	for i := range j.batch.passes.Parts {
		p := j.batch.pass(i)
		for v := range p.vectors {
			results := y[(p.first+v)*m.Rows:][:m.Rows]
			start := j.starts[p.first+v]
			for stream := range split.Streams {
				Fill(results[s.First+stream*s.Apart:][:s.Count], start)
			}
			if s.Leftover < m.Rows {
				j.setSlice(k, results, *m, p.vector(v), -start, split.Slice{Leftover: s.Leftover})
			}
		}
		k.addPass(ofPass(y, p, m.Rows), m, p, s, scratch)
	}
}
