// Package screen finds the largest logits of a dense head without reading all of it.
//
// It keeps a copy of the head at seven bits a weight, in planes of four, two and one.
// The first plane gives every row an estimate with a proven bound. A row that the bound
// cannot rule out goes on to the next plane, and after the last to the head itself.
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

	Screened  bool
	Survivors int // the rows of a screened query that hold exact logits
}

// A Screen is the copy of one head, and the scratch to use it.
// Build may run beside the other methods, but calls of Score must take turns.
type Screen struct {
	head   *tritfmt.Dense
	kernel cpu.Kernel
	ready  atomic.Bool

	planes [len(planeBits)]plane
	mean   []float32 // of each column; subtracted first
	gain   []float32 // of each column; brings them all to the same spread
	steps  []float32 // of each row: what a step of its first plane is worth
	norms  []rowNorms
	size   float64 // at least the length of any row plus that of mean

	outliers outliers
	probes   []*probe // the first active ones serve the call in progress
	active   int
	failures int // calls in a row that left too many survivors
	pause    int // calls to decline before the next try
	read     atomic.Int64

	// Tasks are bound once, because making a method value allocates.
	gatherTask, prepareTask, estimateTask, thresholdTask, refineTask func(int)
}

// rowNorms is what the bound needs to know of a row, in the units of the weights times gain.
type rowNorms struct {
	coarse   float32                 // at least the length of what the first plane holds
	residual [len(planeBits)]float32 // the length of what the planes up to each one leave out
}

// New returns a screen that declines every query until Build has run.
func New(head *tritfmt.Dense, k cpu.Kernel) *Screen {
	s := &Screen{head: head, kernel: k}
	for i, bits := range planeBits {
		s.planes[i] = newPlane(bits, head.Cols())
	}
	s.gatherTask, s.prepareTask = s.gatherOutliers, s.prepare
	s.estimateTask, s.thresholdTask, s.refineTask = s.estimate, s.findThreshold, s.refine
	return s
}

// Ready reports whether Build has made the copy.
func (s *Screen) Ready() bool { return s.ready.Load() }

// Bytes returns the size of the copy, whether or not it has been made yet.
func (s *Screen) Bytes() int64 {
	perRow := stepBytes + normBytes
	for i := range s.planes {
		perRow += s.planes[i].stride
	}
	return int64(s.head.Rows())*int64(perRow) + 4*int64(s.outlierFloats())
}

const stepBytes, normBytes = 4, 4 * (1 + len(planeBits))

// BytesRead returns how much of the copy and the head all calls of Score have read.
func (s *Screen) BytesRead() int64 { return s.read.Load() }

// Score answers the queries in one pass over the first plane, on the engine's workers.
// It allocates nothing once its scratch has grown to fit.
func (s *Screen) Score(e *tritfmt.Engine, queries []Query) {
	for i := range queries {
		q := &queries[i]
		if len(q.X) != s.head.Cols() || len(q.Logits) != s.head.Rows() {
			panic("screen: a query does not have the head's shape")
		}
		q.Screened, q.Survivors = false, 0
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
	for _, p := range s.probes[:s.active] {
		s.measure(p)
	}
	e.Each(s.active*len(s.planes), s.prepareTask)
	e.Each(s.slices(), s.estimateTask)
	e.Each(s.active, s.thresholdTask)
	e.Each(ceilDiv(s.head.Rows(), bandRows), s.refineTask)
	s.read.Add(int64(s.head.Rows()) * int64(s.planes[0].stride+stepBytes+normBytes+4*len(s.outliers.columns)))

	// One failure makes the caller read the whole head, and so wastes the whole call.
	failed := false
	for _, p := range s.probes[:s.active] {
		if p.overflowed() {
			failed = true
		} else {
			p.Screened, p.Survivors = true, int(p.survivors.Load())
		}
	}
	if failed {
		s.pause, s.failures = 1<<s.failures-1, min(s.failures+1, maxBackoff)
	} else {
		s.failures = 0
	}
}

// forget drops the references to the caller's memory.
func (s *Screen) forget() {
	for _, p := range s.probes {
		p.Query = nil
	}
	s.active = 0
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }
