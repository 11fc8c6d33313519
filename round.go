package tritfmt

import (
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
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

// roundBytes is the most reordered input in one round; it should fit the second-level cache.
const roundBytes = 512 << 10

// roundVectors returns how many of the remaining vectors to take next. A long
// batch goes in equal rounds, so that its vectors stay in cache.
func roundVectors(remaining, vectorBytes int) int {
	const enoughToShare = 8
	_, n := partsOfAtMost(remaining, max(enoughToShare, roundBytes/vectorBytes)).part(0)
	return n
}

// A round is as many of a call's vectors as are multiplied together, cut into
// tasks, and the scratch that rounds reuse.
type round struct {
	kernel  *kernel
	workers int

	method      method
	cols        int
	vectors     int
	matrices    []*Matrix
	weightBytes int64
	tasks       taskList
	batch       batch
	tablers     tablers
}

// choose sets the method for the matrices, and how many of the remaining vectors it takes.
// A vector has the given size once it is prepared.
func (r *round) choose(remaining, vectorBytes int) {
	tallest := 0
	for _, m := range r.matrices {
		tallest = max(tallest, m.rows)
	}
	r.vectors = roundVectors(remaining, vectorBytes)
	switch n := r.kernel.tableRound(remaining, tallest, r.cols); {
	case r.kernel.id == cpu.Generic:
		r.method = inGo
	case n > 0:
		r.method, r.vectors = byTables, n
	case r.vectors == 1:
		r.method = byStreams
	default:
		r.method = byPasses
	}
}

// layTables makes room for a round of tables, whose last pass has the room of a full one.
func (r *round) layTables(bytesPerBeat int) {
	perPass := r.kernel.tableVectors()
	r.batch.lay(roundUp(r.vectors, perPass), perPass, ceilDiv(r.cols, beatCols), bytesPerBeat)
	r.tablers = slices.Grow(r.tablers[:0], r.workers)[:r.workers]
}

// cut numbers the tasks, once the batch is laid.
func (r *round) cut() {
	r.tasks, r.weightBytes = r.tasks[:0], 0
	for _, m := range r.matrices {
		r.weightBytes += int64(len(m.data))
	}
	for _, m := range r.matrices {
		switch passes := r.batch.passes.parts; r.method {
		case byStreams:
			r.tasks.add(r.stripe(m).slices())
		case byTables:
			r.tasks.add(tableBands(m, passes, r.workers).parts * passes)
		default:
			r.tasks.add(r.band(m).bands())
		}
	}
}

func (r *round) stripe(m *Matrix) striping {
	return r.kernel.stripe(m, sliceBytesFor(r.weightBytes, r.workers))
}

func (r *round) band(m *Matrix) banding {
	if r.method == byTiles {
		return r.kernel.band(m, r.kernel.tileRows, r.vectors)
	}
	return r.kernel.band(m, r.kernel.passRows, r.vectors)
}

// forget drops the references to the caller's memory.
func (r *round) forget() {
	clear(r.matrices)
	r.matrices = r.matrices[:0]
	r.tablers.forget()
}

// vectorsOf returns the part of all that belongs to the pass, given the length of each vector.
func vectorsOf[T any](all []T, p pass, length int) []T {
	return all[p.first*length : min(len(all), (p.first+p.vectors)*length)]
}
