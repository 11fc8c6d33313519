// Package screen finds the largest logits of a dense head without reading all of it.
//
// It keeps a copy of the head at about seven bits a weight: a coarse plane of five, and two
// fine planes of one. The coarse plane gives every row an estimate with a proven bound. A row
// that the bound cannot rule out goes on to the next plane, and after the last to the head itself.
// docs/internals/screening.md has the proof, in the names that this package uses.
package screen

import (
	"sync/atomic"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

// MaxLogit bounds the magnitude of every logit of a query that was screened.
const MaxLogit = 1e4

const (
	// Within these limits no sum overflows, and what underflows is negligible.
	maxCols      = 1 << 16
	maxMagnitude = 1 << 20

	maxTop = 1024

	// maxBackoff makes a screen that keeps failing try once in 2^maxBackoff calls.
	maxBackoff = 7
)

// MaxQueries is the most in one call for which a screen is faster than the full head.
const MaxQueries = 32

// Suits reports whether a head is worth a screen. A smaller one stays in the processor's
// cache, where reading less of it gains nothing.
func Suits(head *tritfmt.Dense) bool { return len(head.Bytes()) >= 16<<20 }

// Gains reports whether finding so many of the largest logits is faster than computing them all.
func (s *Screen) Gains(top int) bool {
	const rowsForEach = 512
	return top >= 1 && top <= min(maxTop, s.head.Rows()/rowsForEach)
}

// A Query asks for the largest logits of one vector.
//
// If Screened is set on return, Logits holds the full head's bits for every row in Always,
// and for every other row whose logit is at least the Top-th largest of those outside
// Always, less Slack. Each remaining element is exact or -Inf. If Screened is not set,
// Logits holds nothing of use, and the caller must use the full head.
type Query struct {
	X, Logits []float32
	Top       int
	Slack     float32
	Always    []int32 // in any order, and with any repeats

	Screened bool
}

// A Screen is the copy of one head, and the scratch to use it.
// Build may run beside the other methods, but calls of Score must take turns.
type Screen struct {
	head   *tritfmt.Dense
	kernel cpu.Kernel
	ready  atomic.Bool

	// Build sets these before ready.
	headCopy
	outliers outliers

	probes   []*probe // the first active ones serve the call in progress
	active   int
	rounded  []roundedGroup // the groups of each rounding of each probe's z in turn
	failures int            // calls in a row that left too many survivors
	pause    int            // calls to decline before the next try
	read     atomic.Int64

	// Tasks are bound once, because making a method value allocates.
	gatherTask, prepareTask, estimateTask, thresholdTask, refineTask func(int)
}

// New returns a screen that declines every query until Build has run.
func New(head *tritfmt.Dense, k cpu.Kernel) *Screen {
	s := &Screen{head: head, kernel: k}
	s.gatherTask = s.gatherOutliers
	s.prepareTask = s.prepare
	s.estimateTask = s.estimate
	s.thresholdTask = s.findThreshold
	s.refineTask = s.refine
	return s
}

// Ready reports whether Build has made the copy.
func (s *Screen) Ready() bool { return s.ready.Load() }

// Bytes returns the size of the copy, whether or not it has been made yet.
func (s *Screen) Bytes() int64 {
	rows := s.head.Rows()
	shape := newCopy(s.head.Cols())
	perRow := finePlanes*shape.fine[0].rowBytes() + 4*floatsPerRow
	return shape.coarse.bytes(rows) + int64(rows)*int64(perRow) + 4*int64(outlierFloats(rows))
}

// BytesRead returns how much of the copy and the head all calls of Score have read.
func (s *Screen) BytesRead() int64 { return s.read.Load() }

// Score answers the queries in one pass over the coarse plane, on the engine's workers.
// It allocates nothing once its scratch has grown to fit.
func (s *Screen) Score(e *tritfmt.Engine, queries []Query) {
	for i := range queries {
		q := &queries[i]
		if len(q.X) != s.head.Cols() || len(q.Logits) != s.head.Rows() {
			panic("screen: a query does not have the head's shape")
		}
		q.Screened = false
	}
	if !s.Ready() {
		return
	}
	if s.pause > 0 {
		s.pause--
		return
	}
	defer s.forget()
	for i := range queries {
		s.admit(&queries[i])
	}
	if s.active == 0 {
		return
	}
	s.reviewOutliers(e)
	rows := s.head.Rows()
	e.Each(s.active, s.prepareTask)
	e.Each(s.bands(), s.estimateTask)
	e.Each(s.active, s.thresholdTask)
	e.Each(ceilDiv(rows, refinedRows), s.refineTask)
	s.read.Add(s.coarse.bytes(rows) + 4*int64(rows)*int64(floatsPerRow+len(s.outliers.columns)))
	s.conclude()
}

// conclude marks the queries that were screened, and pauses the screen if any was not:
// one failure makes the caller read the whole head, and so wastes the whole call.
func (s *Screen) conclude() {
	failed := false
	for _, p := range s.probes[:s.active] {
		p.Screened = !p.overflowed()
		failed = failed || p.overflowed()
	}
	if !failed {
		s.failures = 0
		return
	}
	s.pause = 1<<s.failures - 1
	s.failures = min(s.failures+1, maxBackoff)
}

// forget drops the references to the caller's memory.
func (s *Screen) forget() {
	for _, p := range s.probes {
		p.Query = nil
	}
	s.active = 0
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
