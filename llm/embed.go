package llm

import (
	"context"
	"math"
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/runtime/scheduler"
)

// Embed returns a vector of length 1 for a text: the model's last layer, after its norm, at the
// last token. For a model that was trained to embed, that is an end token added to the text, and
// a query should begin with an instruction, as its authors describe.
func (m *Model) Embed(ctx context.Context, text string) ([]float32, error) {
	p, err := m.Prompt(Request{Prompt: text})
	if err != nil {
		return nil, err
	}
	return m.EmbedIDs(ctx, p.IDs)
}

// EmbedIDs is [Model.Embed] for a text that has been encoded.
func (m *Model) EmbedIDs(ctx context.Context, ids []int) ([]float32, error) {
	if end, ok := m.poolingToken(); ok && len(ids) > 0 && ids[len(ids)-1] != end {
		ids = append(slices.Clip(ids), end)
	}
	if err := m.checkIDs(ids); err != nil {
		return nil, err
	}
	var embedding []float32
	c := newCopier(1)
	r := scheduler.Request{Tokens: ids, From: len(ids) - 1, Outputs: 1, Hidden: true, Once: true, Client: c}
	_, err := follow(ctx, m, r, c.queue, func(last []float32) (bool, error) {
		embedding = last
		return false, nil
	})
	if err != nil {
		return nil, err
	}
	var squares float64
	for _, v := range embedding {
		squares += float64(v) * float64(v) // the product is exact, so fusing it changes nothing
	}
	vec.Scale(m.kernel, embedding, embedding, float32(1/max(math.Sqrt(squares), 1e-12)))
	return embedding, nil
}

// poolingToken returns the token that a model which was trained to embed expects after a text.
func (m *Model) poolingToken() (id int, ok bool) {
	if !m.weights.Embedder {
		return 0, false
	}
	if t := m.text.tokenizer; t != nil {
		if id, ok := t.AddedToken("<|endoftext|>"); ok {
			return id, true
		}
	}
	if ends := m.weights.EndTokens; len(ends) > 0 {
		return ends[0], true
	}
	return 0, false
}
