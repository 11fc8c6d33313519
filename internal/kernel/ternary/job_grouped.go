package ternary

import (
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/split"
)

// A GroupedJob multiplies matrices that have scale groups with float vectors, and keeps its scratch from call to call.
type GroupedJob struct {
	job
	x        []float32 // the round's vectors as given
	products []groupedProduct
	guides   []guide // of the shapes that were multiplied lately

	// Tasks are bound once, because making a method value allocates.
	prepareTask, multiplyTask func(worker, index int)
}

type guide struct {
	shape   scaleShape
	entries []int8
}

// A scaleShape is all that a guide depends on.
type scaleShape struct{ cols, groupCols, size int }

type groupedProduct struct {
	w guided
	y []float32
}

// NewGroupedJob returns a job whose tasks run will spread over the given number of workers.
func NewGroupedJob(k Kernel, workers int, run Runner) *GroupedJob {
	j := &GroupedJob{job: job{kernel: k, workers: workers, run: run}}
	j.prepareTask = j.prepare
	j.multiplyTask = j.multiply
	return j
}

// Add gives the next Run a matrix, and the place for its results.
func (j *GroupedJob) Add(w *Grouped, y []float32) {
	j.add(w.trits)
	j.products = append(j.products, groupedProduct{guided{w, j.guideFor(w)}, y})
}

// guideFor returns the guide for a matrix. A model has thousands of matrices, but only a few shapes.
func (j *GroupedJob) guideFor(w *Grouped) []int8 {
	if j.kernel.ID == cpu.Generic || w.trits.Rows == 0 {
		return nil
	}
	shape := scaleShape{cols: w.trits.Cols, groupCols: w.groupCols, size: w.scales.Size}
	for _, g := range j.guides {
		if g.shape == shape {
			return g.entries
		}
	}
	const maxGuides = 64
	if len(j.guides) == maxGuides {
		j.guides = nil
	}
	entries := j.kernel.writeGuide(make([]int8, j.kernel.guideBytes(shape.cols)+CacheLine), w)
	j.guides = append(j.guides, guide{shape, entries})
	return entries
}

// Run multiplies the vectors of x with the matrices that were added, and forgets them.
func (j *GroupedJob) Run(x []float32) {
	defer j.forget()
	vectors := len(x) / j.cols()
	for j.first = 0; j.first < vectors; j.first += j.vectors {
		j.plan(vectors - j.first)
		j.x = ofRound(x, &j.job, j.cols())
		j.run(j.batch.passes.Parts, 4*int64(len(j.x)), j.prepareTask)
		j.run(j.tasks.total(), j.weightBytes*int64(j.vectors), j.multiplyTask)
	}
}

func (j *GroupedJob) forget() {
	j.job.forget()
	clear(j.products)
	j.products = j.products[:0]
	j.x = nil
}

// plan sets up the next round.
func (j *GroupedJob) plan(remaining int) {
	chunks, chunkBytes := j.kernel.preparedChunks(j.cols())
	j.choose(remaining, chunks*chunkBytes, minForGroupedTiles(j.cols()))
	switch j.method {
	case byTables:
		j.layTables(tableBeatBytes)
	case byTiles:
		j.layTiles(j.kernel.groupedTileVectors, blockCols+blockExtraBytes)
	case byPasses:
		k := &j.kernel
		j.layPasses(k.groupedVectors, chunks, chunkBytes, spanRows*k.passSums(k.groupedVectors)*lanesBytes)
	default:
		j.batch.lay(j.vectors, 1, chunks, chunkBytes)
	}
	j.cut()
}

// prepare is the task that quantizes one pass of the batch.
func (j *GroupedJob) prepare(_, task int) {
	cols := j.cols()
	p := j.batch.pass(task)
	x := ofPass(j.x, p, cols)
	switch j.method {
	case byTables:
		j.kernel.prepareForTables(p.X, x, cols)
	case byTiles:
		j.kernel.quantizeForTiles(p, x, cols)
	default:
		for v := range p.vectors {
			j.kernel.prepare(p.vector(v), x[v*cols:][:cols])
		}
	}
}

// multiply is the task that sets one slice or band of one product.
func (j *GroupedJob) multiply(worker, task int) {
	product, index := j.tasks.find(task)
	k := &j.kernel
	g := j.products[product].w
	m := &j.matrices[product]
	y := ofRound(j.products[product].y, &j.job, m.Rows)
	switch j.method {
	case inGo:
		first, count := genericBands(m).Part(index)
		for v := range j.vectors {
			g.setRowsGeneric(y[v*m.Rows+first:][:count], first, j.batch.pass(v).X)
		}
	case byStreams:
		k.setGroupedSlice(y, g, j.batch.pass(0).Input, j.stripe(m).Slice(index))
	case byTiles:
		j.tiler(worker, m).multiplyGrouped(y, index, g.Grouped)
	case byTables:
		t, pass, isNew := j.tablers.begin(k, worker, m, index, j.batch.passes.Parts)
		if isNew {
			t.gatherScales(g.Grouped)
		}
		p := j.batch.pass(pass)
		t.multiplyGrouped(ofPass(y, p, m.Rows), g.groupCols, p.X)
	default:
		j.setPasses(y, g, j.stripe(m).Slice(index), j.scratchOf(worker))
	}
}

// setPasses sets a slice of every vector's results.
func (j *GroupedJob) setPasses(y []float32, g guided, s split.Slice, lanes []int8) {
	k, rows := &j.kernel, g.trits.Rows
	k.warm(g.trits.Data, g.trits.Stride(), s)
	k.warm(g.scales.Data, g.scales.Stride, s)
	for i := range j.batch.passes.Parts {
		p := j.batch.pass(i)
		k.setGroupedPass(ofPass(y, p, rows), g, p, s, lanes)
		for v := 0; v < p.vectors && s.Leftover < rows; v++ {
			k.setLastGroupedRows(y[(p.first+v)*rows:][:rows], g, p.vector(v), s.Leftover)
		}
	}
}
