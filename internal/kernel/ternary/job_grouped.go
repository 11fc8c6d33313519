package ternary

import (
	"github.com/tritfmt/tritfmt/internal/kernel/split"
)

// A GroupedJob multiplies matrices that have scale groups with float vectors, and keeps its scratch from call to call.
type GroupedJob struct {
	job
	x        []float32 // the round's vectors as given
	products []groupedProduct
	guides   guideCache

	// Tasks are bound once, because making a method value allocates.
	prepareTask, multiplyTask func(worker, index int)
}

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
	j.products = append(j.products, groupedProduct{guided{w, j.guides.get(&j.kernel, w)}, y})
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
		j.layPasses(k.groupedVectors, chunks, chunkBytes, spanRows*split.Streams*k.groupedVectors*lanesBytes)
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
	case byStreams, byPasses:
		s := j.stripe(m).Slice(index)
		k.prefetchStart(m.Data, m.Stride(), s)
		k.prefetchStart(g.scales.Data, g.scales.Stride, s)
		if j.method == byStreams {
			k.setGroupedSlice(y, g, j.batch.pass(0).Input, s)
		} else {
			j.setPasses(y, g, s, j.scratchOf(worker))
		}
	case byTiles:
		j.tiler(worker, m).multiplyGrouped(y, index, g.Grouped)
	case byTables:
		t, pass, isNew := j.tablers.begin(k, worker, m, index, j.batch.passes.Parts)
		if isNew {
			t.gatherScales(g.Grouped)
		}
		p := j.batch.pass(pass)
		t.multiplyGrouped(ofPass(y, p, m.Rows), g.groupCols, p.X)
	}
}

// setPasses sets a slice of every vector's results.
func (j *GroupedJob) setPasses(y []float32, g guided, s split.Slice, lanes []int8) {
	k, rows := &j.kernel, g.trits.Rows
	for i := range j.batch.passes.Parts {
		p := j.batch.pass(i)
		k.setGroupedPass(ofPass(y, p, rows), g, p, s, lanes)
		for v := 0; v < p.vectors && s.Leftover < rows; v++ {
			k.setLastGroupedRows(y[(p.first+v)*rows:][:rows], g, p.vector(v), s.Leftover)
		}
	}
}
