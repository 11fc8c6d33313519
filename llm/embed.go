package llm

import (
	"context"
	"fmt"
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
	ids, err := m.withPoolingToken(ids)
	if err != nil {
		return nil, err
	}
	vectors, err := m.embed(ctx, [][]int{ids})
	if err != nil {
		return nil, err
	}
	return vectors[0], nil
}

// EmbedAll returns what [Model.Embed] does for each text, to the bit. The texts share
// forward passes, so many short ones are about as fast as one long one.
func (m *Model) EmbedAll(ctx context.Context, texts []string) ([][]float32, error) {
	encoded := make([][]int, len(texts))
	for i, text := range texts {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		p, err := m.Prompt(Request{Prompt: text})
		if err != nil {
			return nil, fmt.Errorf("text %d: %w", i, err)
		}
		encoded[i] = p.IDs
	}
	return m.EmbedAllIDs(ctx, encoded)
}

// EmbedAllIDs is [Model.EmbedAll] for texts that have been encoded.
func (m *Model) EmbedAllIDs(ctx context.Context, texts [][]int) ([][]float32, error) {
	pooled := make([][]int, len(texts))
	for i, text := range texts {
		ids, err := m.withPoolingToken(text)
		if err != nil {
			return nil, fmt.Errorf("text %d: %w", i, err)
		}
		pooled[i] = ids
	}
	return m.embed(ctx, pooled)
}

func (m *Model) embed(ctx context.Context, texts [][]int) ([][]float32, error) {
	vectors := make([][]float32, len(texts))
	err := m.runTogether(ctx, len(texts), 0, func(i int) scheduler.Request {
		keep := taker(func(last []float32) { vectors[i] = m.unitVector(last) })
		return scheduler.Request{Tokens: texts[i], From: len(texts[i]) - 1, Outputs: 1, Hidden: true, Once: true, Client: keep}
	})
	if err != nil {
		return nil, err
	}
	return vectors, nil
}

// unitVector returns a copy of x, scaled to length 1.
func (m *Model) unitVector(x []float32) []float32 {
	var squares float64
	for _, v := range x {
		squares += float64(v) * float64(v) // the product is exact, so fusing it changes nothing
	}
	unit := make([]float32, len(x))
	vec.Scale(m.kernel, unit, x, float32(1/max(math.Sqrt(squares), 1e-12)))
	return unit
}

// withPoolingToken ends a text as the model expects, and checks it.
func (m *Model) withPoolingToken(ids []int) ([]int, error) {
	if end, ok := m.poolingToken(); ok && len(ids) > 0 && ids[len(ids)-1] != end {
		ids = append(slices.Clip(ids), end)
	}
	return ids, m.checkIDs(ids)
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
