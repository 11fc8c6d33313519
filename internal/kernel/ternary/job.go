package ternary

import (
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/split"
)

// A Runner calls task for each index below tasks, and returns when every call has.
// Together the tasks read about the given number of bytes.
type Runner func(tasks int, bytes int64, task func(worker, index int))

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

// A job is what the two kinds of product have in common. It takes a call's vectors in
// rounds: it prepares those of a round, and then multiplies them with every matrix.
type job struct {
	kernel  Kernel
	workers int
	run     Runner

	matrices    []Matrix // all of one width
	weightBytes int64

	// The round.
	method         method
	first, vectors int
	batch          batch
	tasks          taskList

	tablers tablers
}

func (j *job) cols() int { return j.matrices[0].Cols }

func (j *job) add(m Matrix) {
	j.matrices = append(j.matrices, m)
	j.weightBytes += int64(len(m.Data))
}

// forget drops the references to the caller's memory.
func (j *job) forget() {
	clear(j.matrices)
	j.matrices = j.matrices[:0]
	j.weightBytes = 0
	j.tablers.forget()
}

// choose sets the round's method, and how many of the remaining vectors it takes.
// A vector has the given size once it is prepared.
func (j *job) choose(remaining, vectorBytes int) {
	tallest := 0
	for _, m := range j.matrices {
		tallest = max(tallest, m.Rows)
	}
	// A long batch goes in equal rounds, so that its vectors stay in cache.
	const enoughToShare = 8
	_, j.vectors = split.AtMost(remaining, max(enoughToShare, roundBytes/vectorBytes)).Part(0)
	forTables := j.kernel.tableRound(remaining, tallest, j.cols())
	switch {
	case j.kernel.ID == cpu.Generic:
		j.method = inGo
	case forTables > 0:
		j.method = byTables
		j.vectors = forTables
	case j.vectors == 1:
		j.method = byStreams
	default:
		j.method = byPasses
	}
}

// layTables makes room for a round of tables, whose last pass has the room of a full one.
func (j *job) layTables(bytesPerBeat int) {
	perPass := j.kernel.tableVectors()
	j.batch.lay(split.RoundUp(j.vectors, perPass), perPass, split.CeilDiv(j.cols(), BeatCols), bytesPerBeat)
	j.tablers = slices.Grow(j.tablers[:0], j.workers)[:j.workers]
	j.tablers.forget()
}

// cut numbers the round's tasks, once the batch is laid.
func (j *job) cut() {
	j.tasks = j.tasks[:0]
	passes := j.batch.passes.Parts
	for i := range j.matrices {
		m := &j.matrices[i]
		switch j.method {
		case byStreams:
			j.tasks.add(j.stripe(m).Slices())
		case byTables:
			j.tasks.add(tableBands(m, passes, j.workers).Parts * passes)
		default:
			j.tasks.add(j.banding(m).bands())
		}
	}
}

func (j *job) stripe(m *Matrix) split.Striping {
	return j.kernel.Stripe(m, split.SliceBytes(j.weightBytes, j.workers))
}

func (j *job) banding(m *Matrix) banding {
	if j.method == byTiles {
		return j.kernel.banding(m, j.kernel.tileRows, j.vectors)
	}
	return j.kernel.banding(m, j.kernel.passRows, j.vectors)
}

// ofRound returns the part of all that belongs to the job's round, given the length of each vector.
func ofRound[T any](all []T, j *job, length int) []T { return all[j.first*length:][:j.vectors*length] }

// A taskList numbers the tasks of several products in a row. It holds the end of each product's run.
type taskList []int

func (t taskList) total() int {
	if len(t) == 0 {
		return 0
	}
	return t[len(t)-1]
}

func (t *taskList) add(tasks int) { *t = append(*t, t.total()+tasks) }

// find returns a task's product, and its index among that product's tasks.
func (t taskList) find(task int) (product, index int) {
	start := 0
	for task >= t[product] {
		start = t[product]
		product++
	}
	return product, task - start
}
