package scheduler

import (
	"math"

	"github.com/tritfmt/tritfmt/internal/model"
	"github.com/tritfmt/tritfmt/internal/vec"
)

// A head turns the outputs of a pass into logits.
type head struct {
	model  *model.Model
	runner *model.Runner
	inputs []float32
}

func newHead(m *model.Model, runner *model.Runner, _ bool) head {
	return head{model: m, runner: runner}
}

func (h *head) close() {}

// apply gives logits to the outputs that want them, and returns how many it screened.
func (h *head) apply(outputs []output) (screened int) {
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

// finite keeps broken weights from passing for a model that talks nonsense.
func (h *head) finite(values []float32) bool {
	return !math.IsNaN(float64(vec.Multiplier(h.runner.Kernel(), values)))
}
