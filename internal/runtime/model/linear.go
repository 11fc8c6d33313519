package model

import (
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// A linear is y = W rotate(norm(x)) + bias. Only W is always there.
type linear struct {
	rows, cols int

	// One of these is W.
	ternary *tritfmt.Matrix // its input is rounded with one scale for each token
	grouped *tritfmt.Grouped
	dense   *tritfmt.Dense

	norm norm
	rotation
	bias []float32
}

// A rotation is the signs and the block of arch.Rotation. Without a block, there is none.
type rotation struct {
	block int
	signs []float32 // nil if all are +1
}

// sharesInput reports whether two linears of one width can be served by one prepared input and one product.
func (p *linear) sharesInput(q *linear) bool {
	return p.norm.gain == nil && q.norm.gain == nil && p.block == q.block &&
		(p.ternary == nil) == (q.ternary == nil) && (p.grouped == nil) == (q.grouped == nil)
}

// project sets each output to its linear of x.
func (r *Runner) project(x matrix, linears []linear, outputs ...matrix) {
	for len(linears) > 0 {
		n := 1
		for n < len(linears) && linears[0].sharesInput(&linears[n]) {
			n++
		}
		r.multiply(r.prepare(x, &linears[0]), linears[:n], outputs[:n], &r.Profile.Projections)
		linears, outputs = linears[n:], outputs[n:]
	}
}

// projectOne returns the linear of x, which must have the width of the residual.
func (r *Runner) projectOne(x matrix, p *linear) matrix {
	r.project(x, []linear{*p}, r.update)
	return r.update
}

// prepare returns x after p's norm and rotation, and leaves x as it is.
func (r *Runner) prepare(x matrix, p *linear) matrix {
	prepared := matrix{r.prepared, x.cols}
	if p.norm.gain != nil {
		x = r.normalise(prepared, x, p.norm)
	}
	if p.block == 0 {
		return x
	}
	r.eachRow(operands{dst: prepared, a: x, vector: p.signs, size: p.block}, func(r *Runner, o *operands, t int) {
		if dst := o.dst.row(t); o.vector == nil {
			copy(dst, o.a.row(t))
		} else {
			vec.Multiply(r.kernel, dst, o.a.row(t), o.vector)
		}
		vec.Hadamard(r.kernel, o.dst.row(t), o.size)
	})
	return prepared
}

// multiply finishes linears that share the prepared input x, and charges the product's time to an account.
func (r *Runner) multiply(x matrix, linears []linear, outputs []matrix, account *time.Duration) {
	n := len(r.rows)
	switch {
	case linears[0].ternary != nil:
		r.multiplyTernary(x, linears, outputs, account)
	case linears[0].grouped != nil:
		r.grouped = r.grouped[:0]
		for i := range linears {
			r.grouped = append(r.grouped, tritfmt.GroupedProduct{W: linears[i].grouped, Y: outputs[i].first(n)})
		}
		r.engine.MulGrouped(x.first(n), r.grouped...)
		r.charge(account)
	default:
		for i := range linears {
			r.engine.MulDense(outputs[i].first(n), linears[i].dense, x.first(n))
		}
		r.charge(account)
	}
	for i := range linears {
		if linears[i].bias != nil {
			r.eachRow(operands{dst: outputs[i], vector: linears[i].bias}, func(r *Runner, o *operands, t int) {
				vec.Blend(r.kernel, o.dst.row(t), o.vector, 1, 1)
			})
		}
	}
}

// multiplyTernary is BitNet's layer: round each token to int8, take exact sums, and multiply by both scales.
func (r *Runner) multiplyTernary(x matrix, linears []linear, outputs []matrix, account *time.Duration) {
	n := len(r.rows)
	r.eachRow(operands{a: x}, func(r *Runner, o *operands, t int) {
		r.steps[t] = vec.Quantize(r.kernel, r.codes[t*o.a.cols:][:o.a.cols], o.a.row(t))
	})
	r.products = r.products[:0]
	for i := range linears {
		// The sums borrow the outputs' memory until the end of this function.
		r.products = append(r.products, tritfmt.Product{W: linears[i].ternary, Y: vec.AsInts(outputs[i].first(n))})
	}
	r.mul(r.codes[:n*x.cols], r.products...)
	r.charge(account)
	for i := range linears {
		r.eachRow(operands{dst: outputs[i], factor: linears[i].ternary.Scale()}, func(r *Runner, o *operands, t int) {
			y := o.dst.row(t)
			vec.ScaleInts(r.kernel, y, vec.AsInts(y), o.factor*r.steps[t])
		})
	}
}

// lookUp sets dst to row id of the embeddings.
func (r *Runner) lookUp(dst []float32, id int) {
	e := &r.model.embeddings
	if e.dense != nil {
		e.dense.Row(dst, id)
	} else if err := e.grouped.Row(dst, id); err != nil {
		panic(err) // the planes were valid when the runner was made
	}
	if e.block != 0 {
		vec.Hadamard(r.kernel, dst, e.block)
	}
	if e.signs != nil {
		vec.Multiply(r.kernel, dst, dst, e.signs)
	}
}
