package model

import (
	"math"
	"slices"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// A deltaNet is a mixer that keeps a matrix S for each value head, in place of a cache:
//
//	q, k, v = silu(convolution of the last few inputs)     q and k scaled to length 1
//	S = decay S;  S += outer(k, beta (v - S^T k))
//	y = norm(S^T q) * silu(z)
//
// Its part of a sequence's state is every head's S, and then the inputs that the
// convolution will need again, oldest first.
type deltaNet struct {
	*arch.Delta
	index    int       // among the DeltaNet layers, and so in a state
	inputs   [4]linear // the convolution's channels, z, alpha and beta
	taps     [][]float32
	rate     []float32 // decay = exp(rate * softplus(alpha + stepBias))
	stepBias []float32
	norm     norm
	output   linear
}

func deltaStateFloats(d *arch.Delta) int64 {
	return int64(d.ValueHeads)*int64(d.KeyDim*d.ValueDim) + int64(d.Taps-1)*int64(d.Channels())
}

func (l *loader) deltaNet(prefix string) *deltaNet {
	d := &deltaNet{Delta: &l.Delta, index: l.deltaLayers}
	heads, values := d.ValueHeads, d.ValueHeads*d.ValueDim
	project := func(module string, rows int) linear { return l.projection(prefix+module, rows, l.Hidden, false) }
	d.inputs = [4]linear{
		project(arch.DeltaQKV, d.Channels()), project(arch.DeltaGate, values), project(arch.DeltaAlpha, heads), project(arch.DeltaBeta, heads),
	}
	d.taps = l.convolution(arch.Weight(prefix+arch.DeltaConvolution), d.Channels(), d.Taps)
	d.stepBias = l.floats(prefix+arch.DeltaStepBias, heads)
	if l.has(prefix + arch.DeltaRate) {
		d.rate = l.floats(prefix+arch.DeltaRate, heads)
	} else {
		for _, logRate := range l.floats(prefix+arch.DeltaLogRate, heads) {
			d.rate = append(d.rate, -vec.Exp(logRate))
		}
	}
	d.norm = norm{l.floats(arch.Weight(prefix+arch.DeltaNorm), d.ValueDim), l.Eps} // this gain has no offset
	d.output = l.projection(prefix+arch.DeltaOutput, l.Hidden, values, false)
	l.deltaLayers++
	return d
}

// convolution returns each tap's weights for all channels. Writers differ in where they put a dimension of 1.
func (l *loader) convolution(name string, channels, taps int) [][]float32 {
	shape := []int{channels, 1, taps}
	if stored := l.unused[name].Shape; slices.Equal(stored, []int{channels, taps}) || slices.Equal(stored, []int{channels, taps, 1}) {
		shape = stored
	}
	byTap := make([][]float32, taps)
	for i, weight := range l.floats(name, shape...) {
		byTap[i%taps] = append(byTap[i%taps], weight)
	}
	return byTap
}

// memory returns one head's S within a sequence's state.
func (d *deltaNet) memory(state []float32, head int) []float32 {
	size := d.KeyDim * d.ValueDim
	return state[d.index*int(deltaStateFloats(d.Delta))+head*size:][:size]
}

// history returns one of the Taps-1 remembered inputs within a sequence's state.
func (d *deltaNet) history(state []float32, i int) []float32 {
	start := d.index*int(deltaStateFloats(d.Delta)) + d.ValueHeads*d.KeyDim*d.ValueDim
	return state[start+i*d.Channels():][:d.Channels()]
}

func (d *deltaNet) mix(r *Runner, h matrix) matrix {
	r.project(h, d.inputs[:], r.channels, r.deltaGate, r.alpha, r.beta)
	r.eachRow(operands{delta: d}, convolve)
	d.rememberInputs(r)
	r.each(d.ValueHeads, operands{delta: d}, recur)
	r.charge(&r.Profile.Attention)
	r.dropUnwanted(r.deltaHeads)
	return r.projectOne(r.deltaHeads, &d.output)
}

// input returns the convolution's input from back tokens before row t: from the pass if it has it, else from the state.
func (d *deltaNet) input(r *Runner, t, back int) []float32 {
	row := r.rows[t]
	if inPass := row.position - row.sequence.Len(); back > inPass {
		return d.history(row.sequence.State(), d.Taps-1-(back-inPass))
	}
	return r.channels.row(t - back)
}

// convolve gives a row its q, k and v.
func convolve(r *Runner, o *operands, t int) {
	d, convolved := o.delta, r.convolved.row(t)
	var inputs [arch.MaxTaps][]float32
	for tap := range d.Taps {
		inputs[tap] = d.input(r, t, d.Taps-1-tap)
	}
	vec.ConvolveSiLU(r.kernel, convolved, inputs[:d.Taps], d.taps)
	for head := range 2 * d.KeyHeads {
		x, factor := convolved[head*d.KeyDim:][:d.KeyDim], 1.0
		if head < d.KeyHeads { // a query
			factor = 1 / math.Sqrt(float64(d.KeyDim))
		}
		vec.Scale(r.kernel, x, x, float32(factor/math.Sqrt(float64(vec.SumSquares(r.kernel, x)+1e-6))))
	}
}

// rememberInputs moves each sequence's history on, and fills in that of a copy which is being saved.
func (d *deltaNet) rememberInputs(r *Runner) {
	for t, row := range r.rows {
		remember := func(state []float32) {
			for i := range d.Taps - 1 { // oldest first, so that none is overwritten before it has moved
				copy(d.history(state, i), d.input(r, t, d.Taps-2-i))
			}
		}
		if saved := row.sequence.Saved(row.position + 1); saved != nil {
			remember(saved)
		}
		if t == len(r.rows)-1 || r.rows[t+1].sequence != row.sequence {
			remember(row.sequence.State())
		}
	}
}

// recur takes one value head through all the rows, in order.
func recur(r *Runner, o *operands, head int) {
	d := o.delta
	keyHead, outHead := d.Place(head)
	for t, row := range r.rows {
		convolved, keys := r.convolved.row(t), d.KeyHeads*d.KeyDim
		q, k := convolved[keyHead*d.KeyDim:][:d.KeyDim], convolved[keys+keyHead*d.KeyDim:][:d.KeyDim]
		v, z := convolved[2*keys+head*d.ValueDim:][:d.ValueDim], r.deltaGate.row(t)[head*d.ValueDim:][:d.ValueDim]
		beta := 1 / (1 + vec.Exp(-r.beta.row(t)[head]))
		decay := vec.Exp(d.rate[head] * vec.Softplus(r.alpha.row(t)[head]+d.stepBias[head]))

		y, memory := r.deltaHeads.row(t)[outHead*d.ValueDim:][:d.ValueDim], d.memory(row.sequence.State(), head)
		vec.DeltaStep(r.kernel, y, memory, q, k, v, decay, beta)
		vec.RMSNorm(r.kernel, y, y, d.norm.gain, d.norm.eps)
		vec.GateSiLU(r.kernel, z, y)
		copy(y, z)
		if saved := row.sequence.Saved(row.position + 1); saved != nil {
			copy(d.memory(saved, head), memory)
		}
	}
}
