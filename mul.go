package tritfmt

import (
	"slices"

	"github.com/tritfmt/tritfmt/internal/cpu"
)

const (
	// roundBytes is the most reordered input in one round; it should fit the second-level cache.
	roundBytes = 512 << 10

	reorderTaskVectors = 8
)

// A mulJob is one round of [Engine.Mul], cut into tasks, and the scratch that rounds reuse.
type mulJob struct {
	kernel      *kernel
	workers     int
	x           []int8 // the round's vectors as given
	cols        int
	vectors     int
	tiled       bool
	parts       []mulPart
	weightBytes int64

	batch   batch
	scratch []int8 // holds batch.x
	tiles   []int8 // one for each worker
}

// A mulPart is one matrix's share of a round.
type mulPart struct {
	Product           // Y is cut down to the round
	striping striping // unless the round is tiled
	endTask  int
}

// roundLimit returns the most vectors that a round should have.
func (j *mulJob) roundLimit(cols int) int {
	const enoughToTile = 8
	return max(enoughToTile, roundBytes/roundUp(cols, maxGroupCols))
}

// plan sets up a round for the given run of vectors.
func (j *mulJob) plan(x []int8, out []Product, first, vectors int) {
	k, simd := j.kernel, j.kernel.id != cpu.Generic
	j.cols, j.vectors = out[0].W.cols, vectors
	j.x = x[first*j.cols:][:vectors*j.cols]
	j.tiled = simd && vectors >= k.minBatch

	j.parts, j.weightBytes = j.parts[:0], 0
	for _, p := range out {
		j.weightBytes += int64(len(p.W.data))
	}
	tasks, sliceBytes := 0, sliceBytesFor(j.weightBytes, j.workers)
	for _, p := range out {
		m := p.W
		part := mulPart{Product: Product{m, p.Y[first*m.rows:][:vectors*m.rows]}}
		switch {
		case !simd:
			tasks += ceilDiv(m.rows, bandRows)
		case j.tiled:
			tasks += k.bands(m)
		default:
			part.striping = k.stripe(m, sliceBytes)
			tasks += part.striping.slices()
		}
		part.endTask = tasks
		j.parts = append(j.parts, part)
	}
	if simd {
		j.growScratch()
	}
}

func (j *mulJob) growScratch() {
	b := &j.batch
	b.stride = roundUp(j.cols, j.kernel.groupCols)
	j.scratch = slices.Grow(j.scratch[:0], j.vectors*b.stride+cacheLine)
	b.x = alignLine(j.scratch[:cap(j.scratch)], j.vectors*b.stride)
	b.sums = slices.Grow(b.sums[:0], j.vectors)[:j.vectors]
	if j.tiled && j.tiles == nil {
		j.tiles = alignLine(make([]int8, j.workers*tileBytes+cacheLine), j.workers*tileBytes)
	}
}

// forget drops the references to the caller's memory.
func (j *mulJob) forget() {
	clear(j.parts)
	j.x = nil
}

func (j *mulJob) vector(v int) []int8 { return j.x[v*j.cols:][:j.cols] }

func (j *mulJob) reorderTasks() int {
	if j.kernel.id == cpu.Generic {
		return 0
	}
	return ceilDiv(j.vectors, reorderTaskVectors)
}

func (j *mulJob) reorder(_, task int) {
	for v := task * reorderTaskVectors; v < min(j.vectors, (task+1)*reorderTaskVectors); v++ {
		j.batch.sums[v] = j.kernel.reorder(j.batch.vector(v), j.vector(v))
	}
}

func (j *mulJob) tasks() int { return j.parts[len(j.parts)-1].endTask }

func (j *mulJob) multiply(worker, task int) {
	part, index := &j.parts[0], task
	for i := 1; task >= part.endTask; i++ {
		part, index = &j.parts[i], task-part.endTask
	}
	k, m := j.kernel, part.W
	if j.tiled {
		k.setBand(part.Y, m, &j.batch, index, j.tiles[worker*tileBytes:][:tileBytes])
		return
	}
	// The first vector brings the task's weights into cache for the rest.
	for v := range j.vectors {
		y := part.Y[v*m.rows:][:m.rows]
		if k.id != cpu.Generic {
			k.setSlice(y, m, j.batch.vector(v), j.batch.sums[v], part.striping, index)
			continue
		}
		first, stride := index*bandRows, rowBytes(m.cols)
		y = y[first:min(m.rows, first+bandRows)]
		clear(y)
		addProductGeneric(y, m.data[first*stride:], 0, stride, j.vector(v))
	}
}
