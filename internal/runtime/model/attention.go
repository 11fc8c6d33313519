package model

import (
	"math"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// An attention is a mixer that looks at the keys and values of every earlier token.
type attention struct {
	index              int // among the attention layers, and so in a page
	qkv                [3]linear
	queryNorm, keyNorm norm
	subNorm            norm
	output             linear
}

func (l *loader) attention(prefix string) *attention {
	queries, keys := l.Heads*l.HeadDim, l.KVHeads*l.HeadDim
	project := func(module string, rows, cols int) linear {
		return l.projection(prefix+module, rows, cols, l.AttentionBias)
	}
	queryRows := queries
	if l.GatedOutput {
		queryRows *= 2
	}
	a := &attention{
		index:  l.attentionLayers,
		qkv:    [3]linear{project(arch.Query, queryRows, l.Hidden), project(arch.Key, keys, l.Hidden), project(arch.Value, keys, l.Hidden)},
		output: project(arch.Output, l.Hidden, queries),
	}
	if l.QKNorm {
		a.queryNorm, a.keyNorm = l.norm(prefix+arch.QueryNorm, l.HeadDim), l.norm(prefix+arch.KeyNorm, l.HeadDim)
	}
	if l.AttentionSubNorm != "" {
		a.subNorm = l.norm(prefix+l.AttentionSubNorm, queries)
	}
	l.attentionLayers++
	return a
}

// mix is output(norm(softmax(q . k / sqrt(d)) . v)), where q and k have been turned by RoPE.
func (a *attention) mix(r *Runner, h matrix) matrix {
	q, k, v, gate := r.queries, r.keys, r.values, r.outputGate
	if r.model.GatedOutput {
		r.project(h, a.qkv[:], r.queriesAndGates, k, v)
		r.eachRow(operands{}, splitQueriesAndGates)
	} else {
		r.project(h, a.qkv[:], q, k, v)
	}
	r.normalise(q, q, a.queryNorm)
	r.normalise(k, k, a.keyNorm)
	r.eachRow(operands{}, turnQueryAndKey)
	r.each(r.model.KVHeads, operands{attention: a}, storeHead)
	r.dropUnwanted(q, gate)

	mixed := r.attend(a)
	if r.model.GatedOutput {
		r.eachRow(operands{dst: mixed, a: gate}, func(r *Runner, o *operands, t int) {
			vec.GateSigmoid(r.kernel, o.dst.row(t), o.a.row(t))
		})
	}
	return r.projectOne(r.normalise(mixed, mixed, a.subNorm), &a.output)
}

// splitQueriesAndGates parts the two halves of each head.
func splitQueriesAndGates(r *Runner, _ *operands, t int) {
	both, d := r.queriesAndGates.row(t), r.model.HeadDim
	for at := 0; at < r.queries.cols; at += d {
		copy(r.queries.row(t)[at:], both[2*at:][:d])
		copy(r.outputGate.row(t)[at:], both[2*at+d:][:d])
	}
}

// turnQueryAndKey also gives the query the factor of its scores.
func turnQueryAndKey(r *Runner, _ *operands, t int) {
	q := r.queries.row(t)
	r.turn(q, t)
	r.turn(r.keys.row(t), t)
	vec.Scale(r.kernel, q, q, float32(1/math.Sqrt(float64(r.model.HeadDim))))
}

// storeHead puts one head of every row in the cache. Neighbouring tokens' keys share cache lines, so one worker has them all.
func storeHead(r *Runner, o *operands, head int) {
	from, to := head*r.model.HeadDim, (head+1)*r.model.HeadDim
	for t, row := range r.rows {
		row.sequence.Store(r.kernel, o.attention.index, head, row.position, r.keys.row(t)[from:to], r.values.row(t)[from:to])
	}
}
