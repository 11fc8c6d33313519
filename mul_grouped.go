package tritfmt

// A GroupedProduct is one matrix of a call to [Engine.MulGrouped], and the place
// for its results. Goroutines may share W, but not Y.
type GroupedProduct struct {
	W *Grouped
	Y []float32
}

// MulGrouped is [Grouped.Apply] on all workers, for one or more matrices of the
// same width and a batch laid out as in [Engine.Mul]. x is quantized once for
// all of them. A vector's results do not depend on the rest of the batch.
func (e *Engine) MulGrouped(x []float32, out ...GroupedProduct) {
	e.lock()
	defer e.mu.Unlock()
	if len(out) == 0 {
		return
	}
	vectors := 0
	for i, p := range out {
		if p.W == nil {
			panicNoMatrix(i)
		}
		vectors = checkProduct(i, p.W.trits, out[0].W.Cols(), len(x), len(p.Y))
	}
	j := &e.grouped
	defer j.forget()
	for first := 0; first < vectors; first += j.vectors {
		j.plan(x, out, first)
		e.run(j.batch.passes.parts, 4*int64(len(j.x)), e.prepareGroupedTask)
		e.run(j.tasks.total(), j.weightBytes*int64(j.vectors), e.mulGroupedTask)
	}
}

// A groupedJob is one round of [Engine.MulGrouped].
type groupedJob struct {
	round
	x   []float32        // the round's vectors as given
	out []GroupedProduct // with each Y cut down to the round

	lanes, lanesBuffer []int8 // a band's worth for each worker
}

// plan sets up a round that begins with the given vector.
func (j *groupedJob) plan(x []float32, out []GroupedProduct, first int) {
	j.forget()
	for _, p := range out {
		j.matrices = append(j.matrices, p.W.trits)
	}
	j.cols = out[0].W.Cols()
	chunks, chunkBytes := j.kernel.preparedChunks(j.cols)
	j.choose(len(x)/j.cols-first, chunks*chunkBytes)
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
	j.x = x[first*j.cols:][:j.vectors*j.cols]
	for _, p := range out {
		j.out = append(j.out, GroupedProduct{p.W, p.Y[first*p.W.Rows():][:j.vectors*p.W.Rows()]})
	}
}

// forget drops the references to the caller's memory.
func (j *groupedJob) forget() {
	j.round.forget()
	clear(j.out)
	j.x, j.out = nil, j.out[:0]
}

// prepare is the task that quantizes one pass of the batch.
func (j *groupedJob) prepare(_, task int) {
	p := j.batch.pass(task)
	x := vectorsOf(j.x, p, j.cols)
	if j.method == byTables {
		j.kernel.prepareForTables(p.x, x, j.cols)
		return
	}
	for v := range p.vectors {
		j.kernel.prepare(p.vector(v), x[v*j.cols:][:j.cols])
	}
}

// multiply is the task that sets one slice or band of one product.
func (j *groupedJob) multiply(worker, task int) {
	product, index := j.tasks.find(task)
	k, g, y := j.kernel, j.out[product].W, j.out[product].Y
	switch j.method {
	case inGo:
		first, count, _ := j.band(g.trits).band(index)
		for v := range j.vectors {
			g.setRowsGeneric(y[v*g.Rows()+first:][:count], first, j.batch.pass(v).x)
		}
	case byStreams:
		k.setGroupedSlice(y, g, j.batch.pass(0).input, j.stripe(g.trits), index)
	case byTables:
		t, i, isNew := j.tablers.begin(k, worker, g.trits, index, j.batch.passes.parts)
		if isNew {
			t.gatherScales(g)
		}
		p := j.batch.pass(i)
		t.multiplyGrouped(vectorsOf(y, p, g.Rows()), g.groupCols, p.x)
	default:
		j.setBand(y, g, index, j.lanes[worker*bandLanesBytes:][:bandLanesBytes])
	}
}

func (j *groupedJob) setBand(y []float32, g *Grouped, index int, lanes []int8) {
	first, count, leftover := j.band(g.trits).band(index)
	touchBand(g.trits.data, rowBytes(j.cols), first, count)
	touchBand(g.scales.data, g.scales.stride, first, count)
	for i := range j.batch.passes.parts {
		p, rows := j.batch.pass(i), g.Rows()
		if count > 0 {
			j.kernel.setGroupedPass(vectorsOf(y, p, rows), g, p, first, count, lanes)
		}
		for v := 0; v < p.vectors && leftover < rows; v++ {
			j.kernel.setLastGroupedRows(y[(p.first+v)*rows:][:rows], g, p.vector(v), leftover)
		}
	}
}
