// Package model runs decoders straight from a .trit mapping.
//
// A [Model] is the weights, which never change. A [Runner] has the workers and the
// scratch for a pass over them, and package kv has what each sequence remembers.
//
// Results are the same bits on every CPU, for any number of threads, and however
// the tokens are dealt into passes. A model that needs anything which is not
// implemented is refused by name.
package model

import (
	"cmp"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

// A Model is a checked config and views of its weights. Goroutines may share
// it. It is valid until its file is closed.
type Model struct {
	*arch.Config

	// Embedder says that the model was trained to embed a text, not to continue it.
	Embedder bool

	embeddings linear // its rows are looked up, not multiplied
	layers     []layer
	finalNorm  norm
	head       *linear // nil if an embedder has none

	attentionLayers, deltaLayers int
	matrices                     []*tritfmt.Matrix
}

// A layer mixes tokens, and then transforms each on its own.
type layer struct {
	mixerNorm, ffnNorm norm
	mixer              mixer
	gateUp             [2]linear
	ffnSubNorm         norm
	down               linear
}

// A mixer is the part of a layer that looks at earlier tokens.
type mixer interface {
	// mix returns what to add to the residual, given its norm.
	mix(r *Runner, h matrix) matrix
}

// A norm divides by the root mean square and multiplies by a gain. Without a gain, there is no norm.
type norm struct {
	gain []float32
	eps  float32
}

// CacheLayout describes what the model remembers of a sequence.
func (m *Model) CacheLayout(half bool) kv.Layout {
	return kv.Layout{
		Layers: m.attentionLayers, Heads: m.KVHeads, HeadDim: m.HeadDim, Half: half,
		StateFloats: int64(m.deltaLayers) * deltaStateFloats(&m.Delta),
	}
}

// MaxOutputs returns the most outputs that should have logits at one time, since those take far more memory than the rest of a pass.
func (m *Model) MaxOutputs() int {
	const maxLogits, fastestMultiple = 16 << 20, 16
	n := min(maxPassTokens, maxLogits/m.Vocab)
	if n > fastestMultiple {
		n -= n % fastestMultiple
	}
	return n
}

// HasHead reports whether the model can give logits.
func (m *Model) HasHead() bool { return m.head != nil }

// DenseHead returns the head if the logits are nothing but its product with a pass's output, and nil otherwise.
func (m *Model) DenseHead() *tritfmt.Dense {
	if m.head == nil || m.head.block != 0 {
		return nil
	}
	return m.head.dense
}

// checkPlanes makes sure that every ternary weight is valid, since the kernels do not look.
func (m *Model) checkPlanes(engine *tritfmt.Engine) error {
	errs := make([]error, len(m.matrices))
	engine.Each(len(errs), func(i int) { errs[i] = m.matrices[i].Verify() })
	return cmp.Or(errs...)
}
