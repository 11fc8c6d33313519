package model

import (
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// A linear is y = W hadamard(norm(x)) + bias. Only W is always there.
type linear struct {
	weight
	fine linears // empty, or one whose weight is added to W

	norm     norm
	hadamard hadamard
	bias     []float32
}

// A productScratch holds the input and the description of one product at a time.
type productScratch struct {
	prepared buffer
	fine     buffer
	codes    []int8    // the input, rounded
	steps    []float32 // what one code is worth, for each row
	products []tritfmt.Product
	grouped  []tritfmt.GroupedProduct
}

// apply returns the linear of x, in the given buffer.
func (p *linear) apply(w *workers, x matrix, result *buffer) matrix {
	y := result.matrix(x.rows, p.rows)
	linears{*p}.apply(w, x, y)
	return y
}

// linears have one input. Multiplying them together saves rounding it again, and waking the workers.
type linears []linear

// apply sets each output to its linear of x.
func (ps linears) apply(w *workers, x matrix, outputs ...matrix) {
	defer charge(&w.profile.Projections, time.Now())
	for len(ps) > 0 {
		n := 1
		for n < len(ps) && ps[0].sharesProduct(&ps[n]) {
			n++
		}
		ps[:n].multiply(w, x, outputs[:n])
		ps, outputs = ps[n:], outputs[n:]
	}
}

// sharesProduct reports whether two linears can be served by one prepared input and one product.
func (p *linear) sharesProduct(q *linear) bool {
	sameInput := p.norm.gain == nil && q.norm.gain == nil && p.hadamard.block == q.hadamard.block
	return sameInput && p.storage == q.storage
}

// multiply is apply for linears that share a product.
func (ps linears) multiply(w *workers, x matrix, outputs []matrix) {
	x = ps[0].prepare(w, x)
	ps.multiplyWeights(w, x, outputs)
	for i := range ps {
		if ps[i].fine != nil {
			correction := w.product.fine.like(outputs[i])
			ps[i].fine.multiplyWeights(w, x, []matrix{correction})
			outputs[i].add(w, correction, 1)
		}
		if ps[i].bias != nil {
			parallel(w, x.rows, biasStep{outputs[i], ps[i].bias})
		}
	}
}

func (ps linears) multiplyWeights(w *workers, x matrix, outputs []matrix) {
	switch ps[0].storage {
	case oneScale:
		ps.multiplyTernary(w, x, outputs)
	case scaleGroups:
		ps.multiplyGrouped(w, x, outputs)
	case floats:
		for i := range ps {
			w.engine.MulDense(outputs[i].data, ps[i].dense, x.data)
		}
	}
}

// prepare returns x after the norm and the Hadamard transform, and leaves x as it is.
func (p *linear) prepare(w *workers, x matrix) matrix {
	if p.norm.gain != nil {
		x = p.norm.apply(w, w.product.prepared.like(x), x)
	}
	if p.hadamard.block != 0 {
		x = p.hadamard.apply(w, w.product.prepared.like(x), x)
	}
	return x
}

func (ps linears) multiplyGrouped(w *workers, x matrix, outputs []matrix) {
	s := &w.product
	s.grouped = s.grouped[:0]
	for i := range ps {
		s.grouped = append(s.grouped, tritfmt.GroupedProduct{W: ps[i].grouped, Y: outputs[i].data})
	}
	w.engine.MulGrouped(x.data, s.grouped...)
}

// multiplyTernary is BitNet's layer: round each token to int8, take exact sums, and multiply by both scales.
func (ps linears) multiplyTernary(w *workers, x matrix, outputs []matrix) {
	s := &w.product
	s.codes = resize(s.codes, len(x.data))
	s.steps = resize(s.steps, x.rows)
	parallel(w, x.rows, quantizeStep{s.codes, s.steps, x})

	s.products = s.products[:0]
	for i := range ps {
		// The sums borrow the outputs' memory until they are scaled.
		s.products = append(s.products, tritfmt.Product{W: ps[i].ternary, Y: vec.AsInts(outputs[i].data)})
	}
	w.fail(w.multiplier.Mul(w.ctx, s.codes, s.products...))
	for i := range ps {
		parallel(w, x.rows, scaleSumsStep{outputs[i], ps[i].ternary.Scale(), s.steps})
	}
}

type quantizeStep struct {
	codes []int8
	steps []float32
	x     matrix
}

func (s quantizeStep) run(w worker, row int) {
	codes := s.codes[row*s.x.cols:][:s.x.cols]
	s.steps[row] = vec.Quantize(w.kernel, codes, s.x.row(row))
}

// A scaleSumsStep turns integer sums into floats, in place.
type scaleSumsStep struct {
	y           matrix
	weightScale float32
	steps       []float32
}

func (s scaleSumsStep) run(w worker, row int) {
	y := s.y.row(row)
	vec.ScaleInts(w.kernel, y, vec.AsInts(y), s.weightScale*s.steps[row])
}

type biasStep struct {
	y    matrix
	bias []float32
}

func (s biasStep) run(w worker, row int) { vec.Blend(w.kernel, s.y.row(row), s.bias, 1, 1) }

// lookUp sets each row of x to its token's row of W, as embeddings are used.
func (p *linear) lookUp(w *workers, x matrix, tokens []token) {
	parallel(w, x.rows, lookUpStep{p, x, tokens})
}

type lookUpStep struct {
	embeddings *linear
	x          matrix
	tokens     []token
}

func (s lookUpStep) run(w worker, row int) {
	dst, id := s.x.row(row), s.tokens[row].id
	if s.embeddings.dense != nil {
		s.embeddings.dense.Row(dst, id)
	} else if err := s.embeddings.grouped.Row(dst, id); err != nil {
		panic(err) // the planes were valid when the runner was made
	}
	s.embeddings.hadamard.undo(w.kernel, dst)
}
