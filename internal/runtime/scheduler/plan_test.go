package scheduler

import (
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// A race is a scheduler whose jobs note the pass of each of their outputs. A first
// job holds it up while the others are submitted, so that no timing can matter.
type race struct{ *Scheduler }

func newRace(t *testing.T) *race {
	m := testkit.Must(model.Load(testkit.Must(tritfmt.Parse(demo.Model)), model.Options{}))
	s := New(m, testkit.Must(model.NewRunner(m, model.RunnerOptions{})), kv.New(m.CacheLayout(false), 1<<30, m.Context), Options{NoDrafts: true})
	t.Cleanup(s.Close)
	return &race{Scheduler: s}
}

type entrant struct{ first, prompt, outputs int }

// run returns the passes of each entrant's outputs, counted from the start.
func (r *race) run(entrants ...entrant) [][]int64 {
	var start int64
	passes, jobs := make([][]int64, len(entrants)), make([]*Job, len(entrants))
	gate := testkit.Must(r.Submit(Request{Tokens: []int{0}, Outputs: 1, Client: clientFunc(func() {
		start = r.Stats().Passes
		for i, e := range entrants {
			note := func() { passes[i] = append(passes[i], r.Stats().Passes-start) }
			jobs[i] = testkit.Must(r.Submit(Request{Tokens: slices.Repeat([]int{e.first}, e.prompt), From: e.prompt - 1, Outputs: e.outputs, Client: clientFunc(note)}))
		}
	})}))
	<-gate.Done()
	for _, j := range jobs {
		<-j.Done()
	}
	return passes
}

func TestALongPromptLetsOthersDecode(t *testing.T) {
	passes := newRace(t).run(entrant{1, 1, 20}, entrant{2, 255, 1})
	if decoder, prompt := passes[0], passes[1][0]; decoder[19] != 20 || prompt != 1+128/promptSlice {
		t.Errorf("the decoder had passes %v, and the prompt ended in %d", decoder, prompt)
	}
}

func TestACachedPromptPassesALongOne(t *testing.T) {
	r := newRace(t)
	r.run(entrant{3, 250, 1})
	if passes := r.run(entrant{1, 1, 20}, entrant{2, 240, 1}, entrant{3, 253, 1}); passes[2][0] > 2 {
		t.Errorf("three new tokens waited for pass %d", passes[2][0])
	}
}

func TestManyDecodersTakeTurns(t *testing.T) {
	for i, passes := range newRace(t).run(slices.Repeat([]entrant{{1, 1, 12}}, 160)...) {
		if passes[0] > 4 || passes[11]-passes[0] > 22 {
			t.Errorf("job %d had passes %v", i, passes)
		}
	}
}
