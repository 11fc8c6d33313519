package model

import (
	"fmt"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/pool"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

// RunnerOptions change how a model is computed, and never a result.
type RunnerOptions struct {
	Engine tritfmt.Options

	// Multiply, if set, takes the place of Engine.Mul: for an accelerator.
	Multiply func(x []int8, out ...tritfmt.Product)
}

// A Profile splits the time of passes by the kind of work. Attention includes DeltaNet.
type Profile struct {
	Projections, Attention, Head, Other time.Duration
}

// A Runner has the workers and the scratch for one pass at a time. Goroutines may not share it.
type Runner struct {
	// Profile adds up where the time goes.
	Profile Profile

	model   *Model
	engine  *tritfmt.Engine
	kernel  cpu.Kernel
	workers int
	mul     func(x []int8, out ...tritfmt.Product)
	lap     time.Time

	rows      []row // the tokens of the pass whose results are still needed
	lastLayer bool
	scratch
	attending attending
	angles    angles
	logits    []float32

	// The job that the workers have. Tasks are bound once, because making a closure allocates.
	operands operands
	do       func(r *Runner, o *operands, index int)
	task     func(index int)
}

// A row is one token of a pass.
type row struct {
	sequence *kv.Sequence
	id       int
	position int
	wanted   bool // its output is
}

// A matrix holds floats for each row of a pass.
type matrix struct {
	data []float32
	cols int
}

func (m matrix) row(t int) []float32   { return m.data[t*m.cols:][:m.cols] }
func (m matrix) first(n int) []float32 { return m.data[:n*m.cols] }

// scratch is named for what it holds. It grows with the largest pass so far.
type scratch struct {
	capacity                 int // in rows
	residual, normed, update matrix
	gate, up                 matrix

	queries, keys, values matrix
	outputGate            matrix
	queriesAndGates       matrix
	cos, sin              matrix

	channels, convolved   matrix
	alpha, beta           matrix
	deltaGate, deltaHeads matrix

	// A product's input, whose width changes from one to the next.
	prepared []float32
	codes    []int8
	steps    []float32 // what one code is worth, for each row
	products []tritfmt.Product
	grouped  []tritfmt.GroupedProduct
}

// NewRunner starts the workers, and with them checks the planes of every matrix.
func NewRunner(m *Model, o RunnerOptions) (*Runner, error) {
	engine, err := tritfmt.NewEngine(o.Engine)
	if err != nil {
		return nil, err
	}
	if err := m.checkPlanes(engine); err != nil {
		engine.Close()
		return nil, err
	}
	r := &Runner{model: m, engine: engine, workers: pool.Size(o.Engine.Workers), mul: o.Multiply}
	r.kernel, _ = cpu.Find(o.Engine.Kernel) // the engine has accepted the name
	if r.mul == nil {
		r.mul = engine.Mul
	}
	r.task = func(index int) { r.do(r, &r.operands, index) }
	return r, nil
}

// Close stops the workers.
func (r *Runner) Close() { r.engine.Close() }

// Engine lends the workers, for use between passes.
func (r *Runner) Engine() *tritfmt.Engine { return r.engine }

// Kernel returns the kernel that does all of the runner's arithmetic.
func (r *Runner) Kernel() cpu.Kernel { return r.kernel }

// Workers returns how many threads a pass uses.
func (r *Runner) Workers() int { return r.workers }

const maxPassTokens = 128

// MaxTokens returns the most tokens that a pass should have. More would add memory, and hardly any speed.
func (r *Runner) MaxTokens() int {
	const maxFloats = 16 << 20
	perRow := int64(0)
	new(scratch).eachMatrix(r.model, func(_ *matrix, cols int) { perRow += int64(cols) })
	return int(max(1, min(maxPassTokens, maxFloats/perRow)))
}

// eachMatrix visits the matrices that the model needs, with their widths.
func (s *scratch) eachMatrix(m *Model, visit func(m *matrix, cols int)) {
	each := func(cols int, matrices ...*matrix) {
		for _, matrix := range matrices {
			visit(matrix, cols)
		}
	}
	each(m.Hidden, &s.residual, &s.normed, &s.update)
	each(m.FFN, &s.gate, &s.up)
	each(m.Rope.Dims/2, &s.cos, &s.sin)
	if m.attentionLayers > 0 {
		each(m.Heads*m.HeadDim, &s.queries)
		each(m.KVHeads*m.HeadDim, &s.keys, &s.values)
	}
	if m.attentionLayers > 0 && m.GatedOutput {
		each(m.Heads*m.HeadDim, &s.outputGate)
		each(2*m.Heads*m.HeadDim, &s.queriesAndGates)
	}
	if d := &m.Delta; m.deltaLayers > 0 {
		each(d.Channels(), &s.channels, &s.convolved)
		each(d.ValueHeads, &s.alpha, &s.beta)
		each(d.ValueHeads*d.ValueDim, &s.deltaGate, &s.deltaHeads)
	}
}

// begin lays out the rows of a pass, and makes room for them.
func (r *Runner) begin(spans []Span) {
	r.rows, r.lap = r.rows[:0], time.Now()
	for _, s := range spans {
		if s.Outputs < 0 || s.Outputs > len(s.Tokens) {
			panic(fmt.Sprintf("model: %d outputs from %d tokens", s.Outputs, len(s.Tokens)))
		}
		for i, id := range s.Tokens {
			r.rows = append(r.rows, row{s.Sequence, id, s.Sequence.Len() + i, i >= len(s.Tokens)-s.Outputs})
		}
	}
	if len(r.rows) <= r.capacity {
		return
	}
	n, widest := max(len(r.rows), min(2*r.capacity, r.MaxTokens())), 0
	r.eachMatrix(r.model, func(m *matrix, cols int) {
		*m, widest = matrix{make([]float32, n*cols), cols}, max(widest, cols)
	})
	r.capacity, r.prepared, r.codes, r.steps = n, make([]float32, n*widest), make([]int8, n*widest), make([]float32, n)
}

// dropUnwanted takes the rows whose outputs are not wanted out of the pass, the residual and
// the given matrices. It does so in the last layer only, when no other token will look at them.
func (r *Runner) dropUnwanted(matrices ...matrix) {
	if !r.lastLayer {
		return
	}
	kept := r.rows[:0]
	for t, row := range r.rows {
		if !row.wanted {
			continue
		}
		if len(kept) < t {
			copy(r.residual.row(len(kept)), r.residual.row(t))
			for _, m := range matrices {
				copy(m.row(len(kept)), m.row(t))
			}
		}
		kept = append(kept, row)
	}
	r.rows = kept
}

// operands are what a step works on. Passing them, instead of capturing them in
// a closure, is what keeps a pass from allocating.
type operands struct {
	dst, a    matrix
	vector    []float32
	factor    float32
	size      int
	attention *attention
	delta     *deltaNet
}

// eachRow does a step for every row, on all workers.
func (r *Runner) eachRow(o operands, do func(r *Runner, o *operands, t int)) {
	r.each(len(r.rows), o, do)
	r.charge(&r.Profile.Other)
}

func (r *Runner) each(n int, o operands, do func(r *Runner, o *operands, index int)) {
	r.operands, r.do = o, do
	r.engine.Each(n, r.task)
}

// charge adds the time since the last charge to one of the profile's accounts.
func (r *Runner) charge(account *time.Duration) {
	now := time.Now()
	*account += now.Sub(r.lap)
	r.lap = now
}
