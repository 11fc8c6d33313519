// Package model runs BitNet and Llama decoders straight from a .trit mapping.
//
// Logits are the same bits on every CPU, for any number of threads, and however
// the tokens are batched. A model that needs anything which is not implemented
// is refused by name.
package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt"
)

// A Model is a checked config and views of its weights. Goroutines may share
// it. It is valid until its file is closed.
type Model struct {
	config
	embedding, head *tritfmt.Dense
	blocks          []block
	finalNorm       []float32
	frequencies     []float32
}

// A block is one layer. Its sub-norms are nil in a graph without them.
type block struct {
	attentionNorm, attentionSubNorm []float32
	ffnNorm, ffnSubNorm             []float32
	qkv                             [3]linear
	gateUp                          [2]linear
	output, down                    [1]linear
}

// A linear is a projection, stored one way or the other.
type linear struct {
	ternary *tritfmt.Matrix
	dense   *tritfmt.Dense
}

// Load finds the model in f, and checks the planes of its matrices on the engine's workers.
func Load(f *tritfmt.File, engine *tritfmt.Engine) (*Model, error) {
	c, err := parseConfig(f.Config())
	if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	l := &loader{file: f, unused: map[string]tritfmt.Tensor{}}
	for _, t := range f.Tensors() {
		l.unused[t.Name] = t
	}
	m := &Model{config: c, embedding: l.dense("model.embed_tokens.weight", c.vocab, c.hidden)}
	for i := 0; i < c.layers && l.err == nil; i++ {
		m.blocks = append(m.blocks, l.block(&c, fmt.Sprintf("model.layers.%d.", i)))
	}
	m.finalNorm = l.gain("model.", "norm", c.hidden)
	// As in transformers, a head that is stored wins over tie_word_embeddings.
	const headName = "lm_head.weight"
	if _, stored := l.unused[headName]; stored || !c.tied {
		m.head = l.dense(headName, c.vocab, c.hidden)
	} else {
		m.head = m.embedding
	}
	if err := cmp.Or(l.err, l.checkNoneLeft()); err != nil {
		return nil, err
	}
	m.frequencies = c.rope.frequencies(c.headDim)

	errs := make([]error, len(l.matrices))
	engine.Each(len(errs), func(i int) { errs[i] = l.matrices[i].Verify() })
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	return m, nil
}

// Vocab returns the number of token ids.
func (m *Model) Vocab() int { return m.vocab }

// Context returns the most tokens that a sequence may have.
func (m *Model) Context() int { return m.context }

// EndTokens returns the config's eos_token_id.
func (m *Model) EndTokens() []int { return m.endTokens }

// A loader hands out each tensor once, and keeps its first error.
type loader struct {
	file     *tritfmt.File
	unused   map[string]tritfmt.Tensor
	matrices []*tritfmt.Matrix
	err      error
}

func (l *loader) block(c *config, prefix string) block {
	queries, keys := c.heads*c.headDim, c.kvHeads*c.headDim
	project := func(name string, rows, cols int) linear { return l.linear(prefix+name+"_proj.weight", rows, cols) }
	return block{
		attentionNorm:    l.gain(prefix, "input_layernorm", c.hidden),
		qkv:              [3]linear{project("self_attn.q", queries, c.hidden), project("self_attn.k", keys, c.hidden), project("self_attn.v", keys, c.hidden)},
		attentionSubNorm: l.gain(prefix, c.graph.attentionSubNorm, queries),
		output:           [1]linear{project("self_attn.o", c.hidden, queries)},
		ffnNorm:          l.gain(prefix, "post_attention_layernorm", c.hidden),
		gateUp:           [2]linear{project("mlp.gate", c.ffn, c.hidden), project("mlp.up", c.ffn, c.hidden)},
		ffnSubNorm:       l.gain(prefix, c.graph.ffnSubNorm, c.ffn),
		down:             [1]linear{project("mlp.down", c.hidden, c.ffn)},
	}
}

// take reports whether the tensor exists with the given shape, and there has been no error.
func (l *loader) take(name string, shape ...int) bool {
	switch t, ok := l.unused[name]; {
	case l.err != nil:
	case !ok:
		l.err = fmt.Errorf("tensor %q is missing", name)
	case !slices.Equal(t.Shape, shape):
		l.err = fmt.Errorf("tensor %q has shape %v, but the config calls for %v", name, t.Shape, shape)
	}
	delete(l.unused, name)
	return l.err == nil
}

func (l *loader) dense(name string, shape ...int) (d *tritfmt.Dense) {
	if l.take(name, shape...) {
		d, l.err = l.file.Dense(name)
	}
	return d
}

func (l *loader) linear(name string, rows, cols int) (p linear) {
	if l.unused[name].Type != tritfmt.Trit {
		p.dense = l.dense(name, rows, cols)
	} else if l.take(name, rows, cols) {
		p.ternary, l.err = l.file.Matrix(name)
		l.matrices = append(l.matrices, p.ternary)
	}
	return p
}

// gain returns a norm's weights, or nil if the norm has no name in this graph.
func (l *loader) gain(prefix, norm string, size int) []float32 {
	if norm == "" {
		return nil
	}
	d := l.dense(prefix+norm+".weight", size)
	if d == nil {
		return nil
	}
	gain, lent := d.Floats()
	if !lent {
		gain = make([]float32, size)
		d.Row(gain, 0)
	}
	return gain
}

// checkNoneLeft refuses a tensor that the graph has no place for: running without it would be another model.
func (l *loader) checkNoneLeft() error {
	for _, name := range slices.Sorted(maps.Keys(l.unused)) {
		switch {
		case strings.HasSuffix(name, ".rotary_emb.inv_freq"): // old checkpoints saved it; transformers computes it anew
		case strings.HasSuffix(name, ".bias"):
			return fmt.Errorf("tensor %q is a bias, which is not implemented", name)
		default:
			return fmt.Errorf("tensor %q has no place in the graph that the config describes", name)
		}
	}
	return nil
}
