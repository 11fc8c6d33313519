package model

import (
	"context"
	"math"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/vec"
)

// A matrix holds one row of floats for each token of a pass.
type matrix struct {
	data []float32
	cols int
}

func newMatrix(rows, cols int) matrix { return matrix{make([]float32, rows*cols), cols} }

func (m matrix) row(t int) []float32           { return m.data[t*m.cols:][:m.cols] }
func (m matrix) rows(first, end int) []float32 { return m.data[first*m.cols : end*m.cols] }

// A pass is the state of one batch of tokens on its way through the layers.
// Products alternate with steps, which treat each token on its own.
type pass struct {
	first, end int // the tokens whose results are still needed
	layer      int
	lap        time.Time

	residual, update matrix
	qkv              [3]matrix
	gateUp           [2]matrix
	cos, sin         matrix

	// The input of the next products, as floats and quantized. Its width changes from step to step.
	input  []float32
	codes  []int8
	scales []float32

	// Tasks are bound once, because making a closure allocates.
	step                    func(s *Session, token int)
	stepTask, attentionTask func(int)
}

func (s *Session) bindTasks() {
	s.stepTask = func(i int) { s.step(s, s.first+i) }
	s.attentionTask = s.attend
}

func (p *pass) reserve(c *config, n int) {
	if n <= len(p.scales) {
		return
	}
	queries, keys := c.heads*c.headDim, c.kvHeads*c.headDim
	p.residual, p.update = newMatrix(n, c.hidden), newMatrix(n, c.hidden)
	p.qkv = [3]matrix{newMatrix(n, queries), newMatrix(n, keys), newMatrix(n, keys)}
	p.gateUp = [2]matrix{newMatrix(n, c.ffn), newMatrix(n, c.ffn)}
	p.cos, p.sin = newMatrix(n, c.headDim/2), newMatrix(n, c.headDim/2)
	widest := max(c.hidden, queries, c.ffn)
	p.input, p.codes, p.scales = make([]float32, n*widest), make([]int8, n*widest), make([]float32, n)
}

// forward puts the keys and values of ids in the cache and, if asked, sets the logits after the last.
func (s *Session) forward(ctx context.Context, ids []int, wantLogits bool) error {
	s.first, s.end, s.lap = 0, len(ids), time.Now()
	for t, id := range ids {
		s.embedding.Row(s.residual.row(t), id)
	}
	s.eachToken((*Session).setAngles)
	for s.layer = range s.blocks {
		if err := ctx.Err(); err != nil {
			return err
		}
		b := &s.blocks[s.layer]
		s.eachToken((*Session).beforeAttention)
		s.project(b.qkv[:], s.hidden, s.qkv[:]...)
		s.eachToken((*Session).rotateAndStore)
		if s.layer == len(s.blocks)-1 {
			// No later layer looks at the other tokens.
			if !wantLogits {
				return nil
			}
			s.first = s.end - 1
		}
		s.engine.Each(s.attentionTasks(), s.attentionTask)
		s.charge(&s.Profile.Attention)
		s.eachToken((*Session).afterAttention)
		s.project(b.output[:], s.heads*s.headDim, s.update)
		s.eachToken((*Session).beforeFFN)
		s.project(b.gateUp[:], s.hidden, s.gateUp[:]...)
		s.eachToken((*Session).activate)
		s.project(b.down[:], s.ffn, s.update)
	}
	last := s.addUpdate(s.blocks[s.layer].down[:], s.first)
	vec.RMSNorm(s.kernel, last, last, s.finalNorm, s.eps)
	s.engine.MulDense(s.logits, s.head, last)
	s.charge(&s.Profile.Head)
	return nil
}

func (s *Session) eachToken(step func(s *Session, token int)) {
	s.step = step
	s.engine.Each(s.end-s.first, s.stepTask)
	s.charge(&s.Profile.Other)
}

// charge adds the time since the last charge to one of the profile's totals.
func (s *Session) charge(total *time.Duration) {
	now := time.Now()
	*total += now.Sub(s.lap)
	s.lap = now
}

// project multiplies the input with each projection. A ternary one leaves
// integer sums in its output, for the next step to rescale.
func (s *Session) project(projections []linear, cols int, outputs ...matrix) {
	from, to := s.first*cols, s.end*cols
	products := make([]tritfmt.Product, 0, len(s.qkv))
	for i, p := range projections {
		if y := outputs[i].rows(s.first, s.end); p.ternary != nil {
			products = append(products, tritfmt.Product{W: p.ternary, Y: vec.AsInts(y)})
		} else {
			s.engine.MulDense(y, p.dense, s.input[from:to])
		}
	}
	s.engine.Mul(s.codes[from:to], products...)
	s.charge(&s.Profile.Projections)
}

// rescale turns a token's sums into floats. It must come before the token's next setInput.
func (s *Session) rescale(projections []linear, t int, outputs ...matrix) {
	for i, p := range projections {
		if y := outputs[i].row(t); p.ternary != nil {
			vec.ScaleInts(s.kernel, y, vec.AsInts(y), p.ternary.Scale()*s.scales[t])
		}
	}
}

// setInput makes x, normalised if there is a gain, a token's input to the projections.
// The normalised values go to scratch, which may be x.
func (s *Session) setInput(projections []linear, t int, x, scratch, gain []float32) {
	if gain != nil {
		vec.RMSNorm(s.kernel, scratch, x, gain, s.eps)
		x = scratch
	}
	var ternary, dense bool
	for _, p := range projections {
		ternary, dense = ternary || p.ternary != nil, dense || p.dense != nil
	}
	if ternary {
		s.scales[t] = vec.Quantize(s.kernel, s.codes[t*len(x):][:len(x)], x)
	}
	if dense {
		copy(s.input[t*len(x):], x)
	}
}

// addUpdate adds the projection's result to a token's residual, which it returns.
func (s *Session) addUpdate(projection []linear, t int) []float32 {
	s.rescale(projection, t, s.update)
	vec.Blend(s.kernel, s.residual.row(t), s.update.row(t), 1, 1)
	return s.residual.row(t)
}

func (s *Session) setAngles(t int) {
	sin, cos, position := s.sin.row(t), s.cos.row(t), float32(len(s.tokens)+t)
	for j, frequency := range s.frequencies {
		sin[j], cos[j] = sincos(position * frequency)
	}
}

func (s *Session) beforeAttention(t int) {
	if s.layer > 0 {
		s.addUpdate(s.blocks[s.layer-1].down[:], t)
	}
	b := &s.blocks[s.layer]
	s.setInput(b.qkv[:], t, s.residual.row(t), s.update.row(t), b.attentionNorm)
}

func (s *Session) rotateAndStore(t int) {
	s.rescale(s.blocks[s.layer].qkv[:], t, s.qkv[:]...)
	q, k, v := s.qkv[0].row(t), s.qkv[1].row(t), s.qkv[2].row(t)
	for _, heads := range [][]float32{q, k} {
		for half := s.headDim / 2; len(heads) > 0; heads = heads[s.headDim:] {
			vec.Rotate(s.kernel, heads[:half], heads[half:], s.cos.row(t), s.sin.row(t))
		}
	}
	vec.Scale(s.kernel, q, q, float32(1/math.Sqrt(float64(s.headDim))))
	s.cache.store(s.layer, len(s.tokens)+t, k, v)
}

func (s *Session) afterAttention(t int) {
	b, mixed := &s.blocks[s.layer], s.qkv[0].row(t)
	s.finishAttention(t, mixed)
	s.setInput(b.output[:], t, mixed, mixed, b.attentionSubNorm)
}

func (s *Session) beforeFFN(t int) {
	b := &s.blocks[s.layer]
	s.setInput(b.gateUp[:], t, s.addUpdate(b.output[:], t), s.update.row(t), b.ffnNorm)
}

func (s *Session) activate(t int) {
	b, gate := &s.blocks[s.layer], s.gateUp[0].row(t)
	s.rescale(b.gateUp[:], t, s.gateUp[:]...)
	s.gate(s.kernel, gate, s.gateUp[1].row(t))
	s.setInput(b.down[:], t, gate, gate, b.ffnSubNorm)
}
