package ternary

// A GroupedJob multiplies matrices that have scale groups with float vectors, and keeps its scratch from call to call.
type GroupedJob struct {
	job
	x        []float32 // the round's vectors as given
	products []groupedProduct

	lanes, lanesBuffer []int8 // a band's worth for each worker

	// Tasks are bound once, because making a method value allocates.
	prepareTask, multiplyTask func(worker, index int)
}

type groupedProduct struct {
	w *Grouped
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
	j.products = append(j.products, groupedProduct{w, y})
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
	j.choose(remaining, chunks*chunkBytes)
	switch j.method {
	case byTables:
		j.layTables(tableBeatBytes)
	case byPasses:
		j.batch.lay(j.vectors, j.kernel.groupedVectors, chunks, chunkBytes)
		j.lanes = growAligned(&j.lanesBuffer, j.workers*bandLanesBytes)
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
	if j.method == byTables {
		j.kernel.prepareForTables(p.X, x, cols)
		return
	}
	for v := range p.vectors {
		j.kernel.prepare(p.vector(v), x[v*cols:][:cols])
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
		b := j.banding(m).band(index)
		for v := range j.vectors {
			g.setRowsGeneric(y[v*m.Rows+b.first:][:b.count], b.first, j.batch.pass(v).X)
		}
	case byStreams:
		k.setGroupedSlice(y, g, j.batch.pass(0).Input, j.stripe(m).Slice(index))
	case byTables:
		t, pass, isNew := j.tablers.begin(k, worker, m, index, j.batch.passes.Parts)
		if isNew {
			t.gatherScales(g)
		}
		p := j.batch.pass(pass)
		t.multiplyGrouped(ofPass(y, p, m.Rows), g.groupCols, p.X)
	default:
		j.setBand(y, g, j.banding(m).band(index), j.lanes[worker*bandLanesBytes:][:bandLanesBytes])
	}
}

func (j *GroupedJob) setBand(y []float32, g *Grouped, b band, lanes []int8) {
	rows := g.trits.Rows
	b.touch(g.trits.Data, g.trits.Stride())
	b.touch(g.scales.Data, g.scales.Stride)
	for i := range j.batch.passes.Parts {
		p := j.batch.pass(i)
		if b.count > 0 {
			j.kernel.setGroupedPass(ofPass(y, p, rows), g, p, b, lanes)
		}
		if b.leftover == rows {
			continue
		}
		for v := range p.vectors {
			j.kernel.setLastGroupedRows(y[(p.first+v)*rows:][:rows], g, p.vector(v), b.leftover)
		}
	}
}
