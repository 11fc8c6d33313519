package model

import (
	"cmp"
	"context"
	"time"
)

// Forward takes spans of different sequences through the layers as one batch. It returns
// Hidden floats for each wanted output, in order, which are valid until the next call.
// The caller then commits each sequence. After an error, none of them is of further use.
func (r *Runner) Forward(ctx context.Context, spans []Span) ([]float32, error) {
	m, w := r.model, r.workers
	w.ctx, w.err = ctx, nil
	defer r.Profile.chargeRest(time.Now(), r.Profile.total())

	r.tokens, r.wanted = appendTokens(r.tokens[:0], r.wanted[:0], spans)
	b := batch{tokens: r.tokens, needed: r.tokens, angles: m.rope.angles(w, r.tokens)}

	x := r.residual.matrix(len(b.tokens), m.Hidden)
	m.embeddings.lookUp(w, x, b.tokens)
	x.scale(w, m.EmbeddingScale)
	for i, layer := range m.layers {
		if err := cmp.Or(w.err, ctx.Err()); err != nil {
			return nil, err
		}
		if i == len(m.layers)-1 && m.draftBlock == nil {
			b.needed = r.wanted // no later layer will look at the others
		}
		x = layer.forward(w, x, b)
	}
	m.finalNorm.apply(w, x, x)
	if m.draftBlock != nil {
		m.draftBlock.follow(w, x, b)
		x = x.keep(r.wanted)
	}
	x.scale(w, 1/m.LogitScale)
	return x.data, w.err
}

// Logits multiplies outputs of Forward with the head. It returns Vocab floats for each,
// which are valid until the next call.
func (r *Runner) Logits(outputs []float32) []float32 { return r.multiplyHead(r.model.head, outputs) }

func (r *Runner) multiplyHead(head *linear, outputs []float32) []float32 {
	defer charge(&r.Profile.Head, time.Now())
	m := r.model
	x := matrix{outputs, len(outputs) / m.Hidden, m.Hidden}
	logits := r.logits.matrix(x.rows, m.Vocab)
	linears{*head}.multiply(r.workers, x, []matrix{logits})
	return logits.data
}
