package tritfmt

import "github.com/tritfmt/tritfmt/internal/cpu"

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

// A groupedJob is one round of [Engine.MulGrouped], cut into tasks, and the scratch that rounds reuse.
type groupedJob struct {
	kernel  *kernel
	workers int

	method      method           // inGo, byStreams or byPasses
	x           []float32        // the round's vectors as given
	out         []GroupedProduct // with each Y cut down to the round
	tasks       taskList
	cols        int
	vectors     int
	weightBytes int64

	batch              batch
	lanes, lanesBuffer []int8 // a band's worth for each worker
}

// plan sets up a round that begins with the given vector.
func (j *groupedJob) plan(x []float32, out []GroupedProduct, first int) {
	k := j.kernel
	j.cols = out[0].W.Cols()
	chunks, chunkBytes := k.preparedChunks(j.cols)
	j.vectors = roundVectors(len(x)/j.cols-first, chunks*chunkBytes)
	j.x = x[first*j.cols:][:j.vectors*j.cols]
	switch {
	case k.id == cpu.Generic:
		j.method = inGo
	case j.vectors == 1:
		j.method = byStreams
	default:
		j.method, j.lanes = byPasses, growAligned(&j.lanesBuffer, j.workers*k.bandLanesBytes())
	}
	j.batch.lay(j.vectors, max(1, k.groupedVectors), chunks, chunkBytes)

	j.out, j.tasks, j.weightBytes = j.out[:0], j.tasks[:0], 0
	for _, p := range out {
		j.out = append(j.out, GroupedProduct{p.W, p.Y[first*p.W.Rows():][:j.vectors*p.W.Rows()]})
		j.weightBytes += int64(len(p.W.trits.data))
	}
	for _, p := range out {
		if j.method == byStreams {
			j.tasks.add(j.stripe(p.W).slices())
		} else {
			j.tasks.add(j.band(p.W).bands())
		}
	}
}

// forget drops the references to the caller's memory.
func (j *groupedJob) forget() {
	clear(j.out)
	j.x = nil
}

func (j *groupedJob) stripe(g *Grouped) striping {
	return j.kernel.stripe(g.trits, sliceBytesFor(j.weightBytes, j.workers))
}

func (j *groupedJob) band(g *Grouped) banding {
	return j.kernel.band(g.trits, j.kernel.passRows, j.vectors)
}

// prepare is the task that quantizes one pass of the batch.
func (j *groupedJob) prepare(_, task int) {
	p := j.batch.pass(task)
	for v := range p.vectors {
		j.kernel.prepare(p.vector(v), j.x[(p.first+v)*j.cols:][:j.cols])
	}
}

// multiply is the task that sets one slice or band of one product.
func (j *groupedJob) multiply(worker, task int) {
	product, index := j.tasks.find(task)
	k, g, rows := j.kernel, j.out[product].W, j.out[product].W.Rows()
	if j.method == byStreams {
		k.setGroupedSlice(j.out[product].Y, g, j.batch.pass(0).input, j.stripe(g), index)
		return
	}
	first, count, leftover := j.band(g).band(index)
	touchBand(g.trits.data, rowBytes(j.cols), first, count)
	touchBand(g.scales.data, g.scales.stride, first, count)
	for i := range j.batch.passes.parts {
		p := j.batch.pass(i)
		y := j.out[product].Y[p.first*rows:]
		if j.method == inGo {
			g.setRowsGeneric(y[first:][:count], first, p.x)
			continue
		}
		if count > 0 {
			k.setGroupedPass(y, g, p, first, count, j.lanes[worker*k.bandLanesBytes():][:k.bandLanesBytes()])
		}
		for v := 0; v < p.vectors && leftover < rows; v++ {
			k.setLastGroupedRows(y[v*rows:][:rows], g, p.vector(v), leftover)
		}
	}
}
