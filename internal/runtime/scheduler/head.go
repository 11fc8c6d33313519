package scheduler

import (
	"context"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/runtime/sample"
	"github.com/tritfmt/tritfmt/internal/runtime/screen"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

// An output is what one position gives its job.
type output struct {
	input       []float32 // the head's
	values      []float32 // that input, until the head replaces it with logits
	wantsLogits bool
	needs       sample.Needs
	broken      bool // the head's input was not finite
	screened    bool // some logits are -Inf, and all would have been finite
}

func (out output) screenable() bool { return out.needs.Top > 0 }

// A head turns the outputs of a forward pass into logits: through the screen
// where only the largest are needed, and otherwise through the full matrix.
type head struct {
	runner *model.Runner
	vocab  int

	screen    *screen.Screen // nil if there is to be none
	built     chan struct{}  // nil until the screen's build starts, and closed when that ends
	stopBuild context.CancelFunc

	queries        []screen.Query
	screenedLogits []float32
	fullInputs     []float32
}

func newHead(m *model.Model, runner *model.Runner, wantScreen bool) *head {
	h := &head{runner: runner, vocab: m.Vocab}
	dense := m.DenseHead()
	if !wantScreen || dense == nil || !screen.Suits(dense) {
		return h
	}
	unbuilt := screen.New(dense, runner.Kernel())
	memory := sysmem.Limit()
	affordable := memory == 0 || unbuilt.Bytes() <= memory/4
	if affordable {
		h.screen = unbuilt
	}
	return h
}

// startBuild starts to build the screen on a goroutine of its own, unless that has been done.
func (h *head) startBuild(whenBuilt func()) {
	if h.screen == nil || h.built != nil {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	h.stopBuild = stop
	h.built = make(chan struct{})
	go func() {
		// If this fails the screen is never ready, and the full head meets the same fault.
		_ = mmap.Guard(func() error { return h.screen.Build(ctx) })
		close(h.built)
		whenBuilt()
	}()
}

func (h *head) building() bool {
	select {
	case <-h.built:
		return false
	default:
		return h.built != nil
	}
}

// close returns when the screen's build no longer reads the weights.
func (h *head) close() {
	if h.built != nil {
		h.stopBuild()
		<-h.built
	}
}

// apply gives logits to the outputs that want them, and returns how many it screened.
func (h *head) apply(outputs []output) (screened int) {
	if h.worthScreening(outputs) {
		screened = h.applyScreen(outputs)
	}
	h.applyFull(outputs)
	return screened
}

func (h *head) worthScreening(outputs []output) bool {
	if h.screen == nil || !h.screen.Ready() {
		return false
	}
	if len(outputs) == 0 || len(outputs) > screen.MaxQueries {
		return false
	}
	// If any output takes the full head, the others can share that read for less than a screening.
	needsAll := func(out output) bool { return !h.screen.Gains(out.needs.Top) }
	return !slices.ContainsFunc(outputs, needsAll)
}

func (h *head) applyScreen(outputs []output) (screened int) {
	start := time.Now()
	h.screenedLogits = slices.Grow(h.screenedLogits[:0], len(outputs)*h.vocab)
	h.queries = h.queries[:0]
	for i, out := range outputs {
		h.queries = append(h.queries, screen.Query{
			X:      out.values,
			Logits: h.screenedLogits[i*h.vocab : (i+1)*h.vocab],
			Top:    out.needs.Top,
			Slack:  out.needs.Slack,
			Always: out.needs.Always,
		})
	}
	h.screen.Score(h.runner.Engine(), h.queries)
	for i, query := range h.queries {
		if query.Screened {
			outputs[i].values = query.Logits
			outputs[i].screened = true
			screened++
		}
	}
	h.runner.Profile.Head += time.Since(start)
	return screened
}

// applyFull serves the outputs that still lack their logits.
func (h *head) applyFull(outputs []output) {
	lacksLogits := func(out output) bool { return out.wantsLogits && !out.screened }
	h.fullInputs = h.fullInputs[:0]
	for _, out := range outputs {
		if lacksLogits(out) {
			h.fullInputs = append(h.fullInputs, out.values...)
		}
	}
	if len(h.fullInputs) == 0 {
		return
	}
	logits := h.runner.Logits(h.fullInputs)
	for i, out := range outputs {
		if lacksLogits(out) {
			outputs[i].values = logits[:h.vocab]
			logits = logits[h.vocab:]
		}
	}
}
