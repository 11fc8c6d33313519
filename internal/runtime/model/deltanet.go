package model

import (
	"math"
	"slices"
	"time"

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
	stateAt  int     // where its part of a state starts
	inputs   linears // the convolution's channels, z, alpha and beta
	taps     [][]float32
	rate     []float32 // decay = exp(rate * softplus(alpha + stepBias))
	stepBias []float32
	norm     norm
	output   linear
	scratch  *deltaScratch
}

type deltaScratch struct {
	channels, z, alpha, beta buffer
	convolved, heads, result buffer
}

func isRecurrent(c *arch.Config, layer int) bool { return c.Delta.Recurrent(layer) }

func loadDeltaNet(l *loader, prefix string, _ int) mixer {
	d := &deltaNet{Delta: &l.Delta, stateAt: int(l.cache.StateFloats), scratch: sharedScratch[deltaScratch](l)}
	l.cache.StateFloats += int64(d.ValueHeads) * int64(d.KeyDim*d.ValueDim)
	l.cache.StateFloats += int64(d.Taps-1) * int64(d.Channels())

	valueCols := d.ValueHeads * d.ValueDim
	d.inputs = linears{
		l.projection(prefix+arch.DeltaQKV, d.Channels(), l.Hidden, false),
		l.projection(prefix+arch.DeltaGate, valueCols, l.Hidden, false),
		l.projection(prefix+arch.DeltaAlpha, d.ValueHeads, l.Hidden, false),
		l.projection(prefix+arch.DeltaBeta, d.ValueHeads, l.Hidden, false),
	}
	d.taps = loadConvolution(l, arch.Weight(prefix+arch.DeltaConvolution), d.Channels(), d.Taps)
	d.stepBias = l.floats(prefix+arch.DeltaStepBias, d.ValueHeads)
	if l.has(prefix + arch.DeltaRate) {
		d.rate = l.floats(prefix+arch.DeltaRate, d.ValueHeads)
	} else {
		for _, logRate := range l.floats(prefix+arch.DeltaLogRate, d.ValueHeads) {
			d.rate = append(d.rate, -vec.Exp(logRate))
		}
	}
	d.norm = norm{l.floats(arch.Weight(prefix+arch.DeltaNorm), d.ValueDim), l.Eps} // this gain has no offset
	d.output = l.projection(prefix+arch.DeltaOutput, l.Hidden, valueCols, false)
	return d
}

// loadConvolution returns each tap's weights for all channels. Writers differ in where they put a dimension of 1.
func loadConvolution(l *loader, name string, channels, taps int) [][]float32 {
	shape := []int{channels, 1, taps}
	stored := l.unused[name].Shape
	if slices.Equal(stored, []int{channels, taps}) || slices.Equal(stored, []int{channels, taps, 1}) {
		shape = stored
	}
	byTap := make([][]float32, taps)
	for i, weight := range l.floats(name, shape...) {
		byTap[i%taps] = append(byTap[i%taps], weight)
	}
	return byTap
}

func (d *deltaNet) forward(w *workers, x matrix, b batch) matrix {
	s := d.scratch
	channels := s.channels.matrix(x.rows, d.Channels())
	z := s.z.matrix(x.rows, d.ValueHeads*d.ValueDim)
	alpha := s.alpha.matrix(x.rows, d.ValueHeads)
	beta := s.beta.like(alpha)
	d.inputs.apply(w, x, channels, z, alpha, beta)

	start := time.Now()
	convolve := convolveStep{deltaNet: d, tokens: b.tokens, channels: channels, qkv: s.convolved.like(channels)}
	parallel(w, x.rows, convolve)
	convolve.rememberInputs()
	y := s.heads.like(z)
	parallel(w, d.ValueHeads, recurStep{deltaNet: d, tokens: b.tokens, qkv: convolve.qkv, z: z, alpha: alpha, beta: beta, y: y})
	charge(&w.profile.Attention, start)

	return d.output.apply(w, y.keep(b.needed), &s.result)
}

// memory returns one head's S within a sequence's state.
func (d *deltaNet) memory(state []float32, head int) []float32 {
	size := d.KeyDim * d.ValueDim
	return state[d.stateAt+head*size:][:size]
}

// history returns one of the Taps-1 remembered inputs within a sequence's state.
func (d *deltaNet) history(state []float32, i int) []float32 {
	start := d.stateAt + d.ValueHeads*d.KeyDim*d.ValueDim
	return state[start+i*d.Channels():][:d.Channels()]
}

// A convolveStep gives each token its q, k and v, from its channels and those of the tokens before it.
type convolveStep struct {
	*deltaNet
	tokens        []token
	channels, qkv matrix
}

func (s convolveStep) run(w worker, row int) {
	var inputs [arch.MaxTaps][]float32
	for tap := range s.Taps {
		inputs[tap] = s.input(row, s.Taps-1-tap)
	}
	qkv := s.qkv.row(row)
	vec.ConvolveSiLU(w.kernel, qkv, inputs[:s.Taps], s.taps)

	for head := range 2 * s.KeyHeads {
		length := 1.0
		if isQuery := head < s.KeyHeads; isQuery {
			length = 1 / math.Sqrt(float64(s.KeyDim))
		}
		x := qkv[head*s.KeyDim:][:s.KeyDim]
		squares := vec.SumSquares(w.kernel, x) + 1e-6
		vec.Scale(w.kernel, x, x, float32(length/math.Sqrt(float64(squares))))
	}
}

// input returns the channels from back tokens before a row: from the batch if it has them, else from the state.
func (s convolveStep) input(row, back int) []float32 {
	t := s.tokens[row]
	earlierInBatch := t.position - t.sequence.Len()
	if back <= earlierInBatch {
		return s.channels.row(row - back)
	}
	return s.history(t.sequence.State(), s.Taps-1-(back-earlierInBatch))
}

// rememberInputs moves each sequence's history on, and fills in that of a copy which is being saved.
func (s convolveStep) rememberInputs() {
	for row, t := range s.tokens {
		if saved := t.sequence.Saved(t.position + 1); saved != nil {
			s.remember(saved, row)
		}
		lastOfSequence := row == len(s.tokens)-1 || s.tokens[row+1].sequence != t.sequence
		if lastOfSequence {
			s.remember(t.sequence.State(), row)
		}
	}
}

// remember sets a state's history to the inputs that end with a row.
func (s convolveStep) remember(state []float32, row int) {
	for i := range s.Taps - 1 { // oldest first, so that none is overwritten before it has moved
		copy(s.history(state, i), s.input(row, s.Taps-2-i))
	}
}

// A recurStep sets y, and spoils z. A task takes one value head through all the tokens, in order.
type recurStep struct {
	*deltaNet
	tokens              []token
	qkv, z, alpha, beta matrix
	y                   matrix
}

func (s recurStep) run(w worker, head int) {
	keyHead, outHead := s.Place(head)
	keyCols := s.KeyHeads * s.KeyDim
	for row, t := range s.tokens {
		qkv := s.qkv.row(row)
		q := qkv[keyHead*s.KeyDim:][:s.KeyDim]
		k := qkv[keyCols+keyHead*s.KeyDim:][:s.KeyDim]
		v := qkv[2*keyCols+head*s.ValueDim:][:s.ValueDim]
		z := s.z.row(row)[head*s.ValueDim:][:s.ValueDim]
		y := s.y.row(row)[outHead*s.ValueDim:][:s.ValueDim]
		beta := 1 / (1 + vec.Exp(-s.beta.row(row)[head]))
		decay := vec.Exp(s.rate[head] * vec.Softplus(s.alpha.row(row)[head]+s.stepBias[head]))

		memory := s.memory(t.sequence.State(), head)
		vec.DeltaStep(w.kernel, y, memory, q, k, v, decay, beta)
		vec.RMSNorm(w.kernel, y, y, s.norm.gain, s.norm.eps)
		vec.GateSiLU(w.kernel, z, y)
		copy(y, z)
		if saved := t.sequence.Saved(t.position + 1); saved != nil {
			copy(s.memory(saved, head), memory)
		}
	}
}
