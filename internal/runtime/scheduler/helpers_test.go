package scheduler

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func load(file []byte) *model.Model {
	return testkit.Must(model.Load(testkit.Must(tritfmt.Parse(file)), model.Options{}))
}

func recurrent(t testing.TB) []byte {
	return modeltest.Converted(t, convert.Options{Input: "../../../testdata/models/qwen35-hadamard/q2_0.gguf"})
}

// A rig is a scheduler with a clock that moves only when the test says so.
type rig struct {
	*Scheduler
	elapsed atomic.Int64
}

const plenty = 1 << 12

// newCache returns a cache in which one sequence of that many pages fits.
func newCache(m *model.Model, pages int) *kv.Cache {
	layout := m.CacheLayout(kv.F32)
	return kv.New(layout, layout.Bytes(pages*kv.PageTokens), m.Context)
}

func newRig(t testing.TB, m *model.Model, pages int, o Options) *rig {
	r := new(rig)
	o.clock = func() time.Time { return time.Unix(1, r.elapsed.Load()) }
	r.Scheduler = New(m, testkit.Must(model.NewRunner(m, model.RunnerOptions{})), newCache(m, pages), o)
	t.Cleanup(r.Close)
	return r
}

func demoRig(t testing.TB, pages int) *rig {
	return newRig(t, load(demo.Model), pages, Options{NoDrafts: true})
}

// together has the jobs that submit starts arrive at one moment, by holding
// up a forward pass meanwhile. It returns how many passes came before theirs.
func (r *rig) together(submit func()) (passes int64) {
	gate := testkit.Must(r.Submit(Request{Tokens: []int{0}, Outputs: 1, Once: true, Client: clientFunc(func() {
		passes = r.Stats().Passes
		submit()
	})}))
	<-gate.Done()
	return passes
}

// A clientFunc is called for each output, and chooses token 0.
type clientFunc func()

func (clientFunc) Room() int { return 1 }

func (f clientFunc) Take([]float32) (int, bool) {
	f()
	return 0, true
}

// A runner is a job that notes the forward pass of each of its outputs.
type runner struct {
	*Job
	rig     *rig
	allowed atomic.Int64 // how many more outputs it takes before it pauses
	passes  []int64
	each    func(outputs int) // if set, is called after each
}

func (c *runner) Room() int { return int(c.allowed.Load()) }

func (c *runner) Take([]float32) (int, bool) {
	c.allowed.Add(-1)
	c.passes = append(c.passes, c.rig.Stats().Passes)
	if c.each != nil {
		c.each(len(c.passes))
	}
	return 0, true
}

// A plan describes a runner.
type plan struct {
	prompt     []int
	outputs    int
	pauseAfter int // 0 for never
	marks      []int
	each       func(outputs int)
}

func (r *rig) start(p plan) *runner {
	c := &runner{rig: r, each: p.each}
	c.allowed.Store(int64(p.outputs))
	if p.pauseAfter > 0 {
		c.allowed.Store(int64(p.pauseAfter))
	}
	c.Job = testkit.Must(r.Submit(Request{Tokens: p.prompt, From: len(p.prompt) - 1, Outputs: p.outputs, Marks: p.marks, Client: c}))
	return c
}

// race runs jobs that arrive together to their ends. Their passes are counted from their arrival.
func (r *rig) race(plans ...plan) []*runner {
	var runners []*runner
	before := r.together(func() {
		for _, p := range plans {
			runners = append(runners, r.start(p))
		}
	})
	for _, c := range runners {
		<-c.Done()
		for i := range c.passes {
			c.passes[i] -= before
		}
	}
	return runners
}

func (c *runner) last() int64 { return c.passes[len(c.passes)-1] }

func repeat(id, n int) []int { return slices.Repeat([]int{id}, n) }

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes thousands of tokens through a model")
	}
}
