package scheduler

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/runtime/screen"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

const (
	// A smaller head stays in the processor's cache, where reading less of it gains nothing.
	minScreenedBytes = 1 << 20

	// With more outputs than this, the full head's batch tile is about as fast.
	maxScreenedOutputs = 32
)

// A head turns the outputs of a pass into logits: through the screen where
// only the largest are needed, and otherwise through the full matrix.
type head struct {
	model  *model.Model
	runner *model.Runner

	screen *screen.Screen // nil if there is to be none
	built  chan struct{}  // nil until the screen's build starts, and closed when that ends

	queries        []screen.Query
	logits, inputs []float32
}

func newHead(m *model.Model, runner *model.Runner, screened bool) head {
	h := head{model: m, runner: runner}
	if dense := m.DenseHead(); screened && dense != nil && len(dense.Bytes()) >= minScreenedBytes {
		s := screen.New(dense, runner.Kernel())
		if memory := sysmem.Limit(); memory == 0 || s.Bytes() <= memory/4 {
			h.screen = s
		}
	}
	return h
}

// prepare starts to build the screen, beside the passes, unless that has been done.
func (h *head) prepare(ctx context.Context, whenBuilt func()) {
	if h.screen == nil || h.built != nil {
		return
	}
	s, built := h.screen, make(chan struct{})
	h.built = built
	go func() {
		// If this fails the screen is never ready, and the full head meets the same fault.
		_ = mmap.Guard(func() error { return s.Build(ctx) })
		close(built)
		whenBuilt()
	}()
}

func (h *head) preparing() bool {
	select {
	case <-h.built:
		return false
	default:
		return h.built != nil
	}
}

// wait returns when the screen's build, whose context must have ended, no longer reads the weights.
func (h *head) wait() {
	if h.built != nil {
		<-h.built
	}
}

// apply gives logits to the outputs that want them, and returns how many it screened.
func (h *head) apply(outputs []output) (screened int) {
	if h.screen != nil && h.screen.Ready() {
		screened = h.applyScreen(outputs)
	}
	wantsFull := func(o *output) bool { return !o.job.request.Hidden && !o.screened }
	h.inputs = h.inputs[:0]
	for i := range outputs {
		if wantsFull(&outputs[i]) {
			h.inputs = append(h.inputs, outputs[i].values...)
		}
	}
	if len(h.inputs) == 0 {
		return screened
	}
	logits := h.runner.Logits(h.inputs)
	for i := range outputs {
		if o := &outputs[i]; wantsFull(o) {
			o.values, logits = logits[:h.model.Vocab], logits[h.model.Vocab:]
		}
	}
	return screened
}

func (h *head) applyScreen(outputs []output) (screened int) {
	// If any output takes the full head, the others can share that read for less than a screening.
	needsAll := func(o output) bool { return o.job.request.Top == 0 }
	if len(outputs) == 0 || len(outputs) > maxScreenedOutputs || slices.ContainsFunc(outputs, needsAll) {
		return 0
	}
	start, vocab := time.Now(), h.model.Vocab
	h.queries, h.logits = h.queries[:0], slices.Grow(h.logits[:0], len(outputs)*vocab)[:len(outputs)*vocab]
	for i, o := range outputs {
		if i == 0 || o.job != outputs[i-1].job {
			o.job.listPenalised()
		}
		r := &o.job.request
		h.queries = append(h.queries, screen.Query{X: o.values, Logits: h.logits[i*vocab:][:vocab], Top: r.Top, Slack: r.Slack, Always: o.job.penalised})
	}
	h.screen.Score(h.runner.Engine(), h.queries)
	for i, q := range h.queries {
		if q.Screened {
			outputs[i].values, outputs[i].screened = q.Logits, true
			screened++
		}
	}
	h.runner.Profile.Head += time.Since(start)
	return screened
}

// finite keeps broken weights from passing for a model that talks nonsense.
func (h *head) finite(values []float32) bool {
	return !math.IsNaN(float64(vec.Multiplier(h.runner.Kernel(), values)))
}
