package model

import (
	"context"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

// A Span is the next tokens of one sequence, which must have reserved room for them.
// A prompt, a decoded token, a draft and a text to score are all spans.
type Span struct {
	Sequence *kv.Sequence
	Tokens   []int
	Outputs  int // how many of the last tokens have their outputs wanted
}

// Forward takes spans of different sequences through the layers together. It returns
// Hidden floats for each wanted output, in order, which are valid until the next pass.
// The caller then commits each sequence. If ctx ends first, none of them is of further use.
func (r *Runner) Forward(ctx context.Context, spans []Span) ([]float32, error) {
	m := r.model
	r.begin(spans)
	x := r.embed()
	for i := range m.layers {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		l := &m.layers[i]
		r.lastLayer = i == len(m.layers)-1
		r.add(x, l.mixer.mix(r, r.normalise(r.normed, x, l.mixerNorm)))
		r.add(x, l.feedForward(r, r.normalise(r.normed, x, l.ffnNorm)))
	}
	r.normalise(x, x, m.finalNorm)
	r.scale(x, 1/m.LogitScale)
	return x.first(len(r.rows)), nil
}

// Logits multiplies outputs of Forward with the head. It returns Vocab floats for each,
// which are valid until the next call.
func (r *Runner) Logits(outputs []float32) []float32 {
	m := r.model
	n := len(outputs) / m.Hidden
	r.rows, r.lap = r.rows[:n], time.Now()
	r.logits = slices.Grow(r.logits[:0], n*m.Vocab)[:n*m.Vocab]
	r.multiply(r.prepare(matrix{outputs, m.Hidden}, m.head), []linear{*m.head}, []matrix{{r.logits, m.Vocab}}, &r.Profile.Head)
	return r.logits
}

// embed starts the residual, and works out each row's angles for RoPE.
func (r *Runner) embed() matrix {
	r.eachRow(operands{}, func(r *Runner, _ *operands, t int) { r.lookUp(r.residual.row(t), r.rows[t].id) })
	r.scale(r.residual, r.model.EmbeddingScale)
	r.setAngles()
	return r.residual
}

// feedForward is down(norm(activation(gate(h)) * up(h))).
func (l *layer) feedForward(r *Runner, h matrix) matrix {
	r.project(h, l.gateUp[:], r.gate, r.up)
	r.eachRow(operands{}, func(r *Runner, _ *operands, t int) {
		if r.model.Activation == arch.ReLU2 {
			vec.GateReLU2(r.kernel, r.gate.row(t), r.up.row(t))
		} else {
			vec.GateSiLU(r.kernel, r.gate.row(t), r.up.row(t))
		}
	})
	return r.projectOne(r.normalise(r.gate, r.gate, l.ffnSubNorm), &l.down)
}

// normalise sets dst to the norm of x and returns it, or returns x if there is no norm.
// A gain that is shorter than a row serves each head in turn.
func (r *Runner) normalise(dst, x matrix, n norm) matrix {
	if n.gain == nil {
		return x
	}
	r.eachRow(operands{dst: dst, a: x, vector: n.gain, factor: n.eps}, func(r *Runner, o *operands, t int) {
		dst, x, size := o.dst.row(t), o.a.row(t), len(o.vector)
		for at := 0; at < len(x); at += size {
			vec.RMSNorm(r.kernel, dst[at:][:size], x[at:], o.vector, o.factor)
		}
	})
	return dst
}

// add joins a branch to the residual.
func (r *Runner) add(residual, branch matrix) {
	r.eachRow(operands{dst: residual, a: branch}, func(r *Runner, o *operands, t int) {
		vec.Blend(r.kernel, o.dst.row(t), o.a.row(t), 1, r.model.ResidualScale)
	})
}

func (r *Runner) scale(x matrix, factor float32) {
	if factor == 1 {
		return
	}
	r.eachRow(operands{dst: x, factor: factor}, func(r *Runner, o *operands, t int) {
		vec.Scale(r.kernel, o.dst.row(t), o.dst.row(t), o.factor)
	})
}
