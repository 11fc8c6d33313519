package model

import (
	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

// RunnerOptions change how a model is computed, and never a result.
type RunnerOptions struct {
	Engine tritfmt.Options

	// Accelerator, if set, takes the layers' products with one scale in place of the engine.
	Accelerator Multiplier

	// NoCopies saves the memory of the copies of weights that make decoding faster.
	NoCopies bool
}

// A Runner takes one batch at a time through a model. Goroutines may not share it.
type Runner struct {
	// Profile adds up where the time goes.
	Profile Profile

	model   *Model
	workers *workers

	tokens, wanted   []token
	residual, logits buffer
}

// NewRunner starts the workers, and with them checks the planes of every matrix but the experts'.
func NewRunner(m *Model, o RunnerOptions) (*Runner, error) {
	r := &Runner{model: m}
	var err error
	r.workers, err = newWorkers(o, &r.Profile)
	if err != nil {
		return nil, err
	}
	if err := m.checkPlanes(r.Engine()); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// For returns a runner for another model on the same workers, and checks that model's planes.
// The two must take turns, and closing either closes both.
func (r *Runner) For(m *Model) (*Runner, error) {
	other := &Runner{model: m}
	other.workers = workersOn(r.Engine(), r.Kernel(), &other.Profile)
	return other, m.checkPlanes(r.Engine())
}

// Close stops the workers.
func (r *Runner) Close() { r.Engine().Close() }

// Engine lends the workers, for use between forward passes.
func (r *Runner) Engine() *tritfmt.Engine { return r.workers.engine }

// Kernel returns the kernel that does all of the runner's arithmetic.
func (r *Runner) Kernel() cpu.Kernel { return r.workers.kernel }

// Workers returns how many threads a forward pass uses.
func (r *Runner) Workers() int { return r.workers.count() }

const usualBatchTokens = 128

// MaxTokens returns the most tokens that a batch should have.
func (r *Runner) MaxTokens() int {
	// All blocks' scratch together comes to about this many times the widest activation.
	const maxScratchFloats, widestPerToken = 16 << 20, 4
	fit := maxScratchFloats / widestPerToken / r.model.widest
	return max(1, min(r.model.batchTokens, fit))
}
