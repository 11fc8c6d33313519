// Package model runs decoders straight from a .trit mapping.
//
// A [Model] is a stack of layers, and a layer is two blocks: a mixer and a feed-forward
// block. A block has its weights and its scratch, and one method from its input to its
// output, made of steps that the workers share. A [Runner] has the workers, and package
// kv has what each sequence remembers.
//
// Results are the same bits on every CPU, for any number of threads, and however
// the tokens are dealt into batches. A model that needs anything which is not
// implemented is refused by name.
package model

import (
	"cmp"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

// A Model is a checked config and its blocks. It is valid until its file is closed.
// Goroutines may share it, but as the blocks have scratch, only one forward pass can use it at a time.
type Model struct {
	*arch.Config

	// Embedder says that the model was trained to embed a text, not to continue it.
	Embedder bool

	embeddings linear // its rows are looked up, not multiplied
	rope       rope
	layers     []*layer
	finalNorm  norm
	head       *linear     // nil if an embedder has none
	draftBlock *draftBlock // nil for none

	cache       kv.Layout // each mixer has added what it remembers
	widest      int       // of any layer's activations
	batchTokens int       // from which more would add memory, and hardly any speed
	matrices    []*tritfmt.Matrix
}

// CacheLayout describes what the model remembers of a sequence.
func (m *Model) CacheLayout(cacheType kv.Type) kv.Layout {
	layout := m.cache
	layout.Type = cacheType
	layout.MaxUncommitted = m.batchTokens + kv.PageTokens // a draft model's guesses come on top of a batch
	return layout
}

// MaxOutputs returns the most outputs that should have logits at one time,
// since those take far more memory than the rest of a forward pass.
func (m *Model) MaxOutputs() int {
	const maxLogits, fastestMultiple = 16 << 20, 16
	n := min(usualBatchTokens, maxLogits/m.Vocab)
	if n > fastestMultiple {
		n -= n % fastestMultiple
	}
	return n
}

// HasHead reports whether the model can give logits.
func (m *Model) HasHead() bool { return m.head != nil }

// DenseHead returns the head if the logits are nothing but its product with an output of Forward, and nil otherwise.
func (m *Model) DenseHead() *tritfmt.Dense {
	if m.head == nil || m.head.hadamard.block != 0 {
		return nil
	}
	return m.head.dense
}

// checkPlanes makes sure that the ternary weights which have been opened are valid, since the kernels do not look.
func (m *Model) checkPlanes(engine *tritfmt.Engine) error {
	errs := make([]error, len(m.matrices))
	engine.Each(len(errs), func(i int) { errs[i] = m.matrices[i].Verify() })
	return cmp.Or(errs...)
}
