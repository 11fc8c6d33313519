package model

import (
	"context"
	"time"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

// A draftBlock guesses the token after the next, from the next token and the model's output before
// that. arch.DraftJoin has the formula.
//
// Its keys and values are one more layer of the sequence's pages, which every forward pass fills.
// The first token of a span needs the output before it, so the last output is kept as a part
// of the recurrent state. The cache then shares and rolls back both without knowing of them.
type draftBlock struct {
	embeddings, head          *linear // often the model's own
	embeddingNorm, outputNorm norm
	join                      linear
	layer                     *layer
	finalNorm                 norm
	stateAt                   int // where the last output lies in a state

	tokens                     []token
	embedded, previous, joined buffer
	residual                   buffer
}

func loadDraftBlock(l *loader) *draftBlock {
	d := &draftBlock{
		embeddings:    &l.embeddings,
		head:          l.head,
		embeddingNorm: l.norm(arch.DraftEmbeddingNorm, l.Hidden),
		outputNorm:    l.norm(arch.DraftStateNorm, l.Hidden),
		join:          l.projection(arch.DraftJoin, l.Hidden, 2*l.Hidden, false),
		layer:         loadLayer(l, arch.DraftLayer, 0, []kind[mixer]{{anyLayer, loadAttention}}),
		finalNorm:     l.finalNorm,
		stateAt:       int(l.cache.StateFloats),
	}
	l.cache.StateFloats += int64(l.Hidden)
	if l.has(arch.Weight(arch.DraftNorm)) {
		d.finalNorm = l.norm(arch.DraftNorm, l.Hidden)
	}
	if l.hasMatrix(arch.DraftEmbeddings) {
		own := l.matrix(arch.DraftEmbeddings, l.Vocab, l.Hidden)
		d.embeddings = &own
	}
	if l.hasMatrix(arch.DraftHead) {
		d.head = l.storedHead(arch.DraftHead)
	}
	return d
}

// forward takes each token with its row of previous outputs, which it spoils, and returns an output for each token that is needed.
func (d *draftBlock) forward(w *workers, previous matrix, b batch) matrix {
	embedded := d.embedded.like(previous)
	d.embeddings.lookUp(w, embedded, b.tokens)
	d.embeddingNorm.apply(w, embedded, embedded)
	d.outputNorm.apply(w, previous, previous)

	joined := d.joined.matrix(previous.rows, 2*previous.cols)
	for row := range joined.rows {
		copy(joined.row(row), embedded.row(row))
		copy(joined.row(row)[embedded.cols:], previous.row(row))
	}
	x := d.join.apply(w, joined, &d.residual)
	x = d.layer.forward(w, x, b)
	return d.finalNorm.apply(w, x, x)
}

// follow stores the keys and values of a batch, given the model's output for each of its tokens.
func (d *draftBlock) follow(w *workers, outputs matrix, b batch) {
	lastOutput := func(state []float32) []float32 { return state[d.stateAt:][:outputs.cols] }
	previous := d.previous.like(outputs)
	for row, t := range b.tokens {
		kept := lastOutput(t.sequence.State())
		copy(previous.row(row), kept)
		copy(kept, outputs.row(row))
		if saved := t.sequence.Saved(t.position + 1); saved != nil {
			copy(lastOutput(saved), kept)
		}
	}
	b.needed = nil
	d.forward(w, previous, b)
}

// A Guess asks the draft block what follows a token that the model has not seen yet.
type Guess struct {
	Sequence *kv.Sequence
	Position int // reserved; every earlier one has been through Forward or Guess
	Token    int
	State    []float32 // the output of Forward or Guess for the position before
}

// HasDraftBlock reports whether [Runner.Guess] can be called.
func (m *Model) HasDraftBlock() bool { return m.draftBlock != nil }

// Guess takes tokens of different sequences through the draft block. It returns Hidden floats for
// each, which are valid until the next Guess or Forward. Nothing is to be committed.
func (r *Runner) Guess(ctx context.Context, guesses []Guess) ([]float32, error) {
	m, w := r.model, r.workers
	w.ctx, w.err = ctx, nil
	defer r.Profile.chargeRest(time.Now(), r.Profile.total())

	d := m.draftBlock
	d.tokens = d.tokens[:0]
	previous := d.previous.matrix(len(guesses), m.Hidden)
	for row, g := range guesses {
		d.tokens = append(d.tokens, token{row: row, id: g.Token, sequence: g.Sequence, position: g.Position})
		copy(previous.row(row), g.State)
	}
	b := batch{tokens: d.tokens, needed: d.tokens, angles: m.rope.angles(w, d.tokens)}
	return d.forward(w, previous, b).data, w.err
}

// GuessLogits is Logits for outputs of Guess.
func (r *Runner) GuessLogits(outputs []float32) []float32 {
	return r.multiplyHead(r.model.draftBlock.head, outputs)
}
