package model

import (
	"math"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

// An attention is a mixer that looks at the keys and values of earlier tokens, all or those in a window:
//
//	output(norm(softmax(q . k / sqrt(d)) . v))     q and k rotated by RoPE
type attention struct {
	attentionShape
	gated   bool // each query comes with a gate for its result
	hasRope bool

	qkv                linears
	queryNorm, keyNorm norm
	subNorm            norm
	output             linear
	scratch            *attentionScratch
}

// An attentionShape says where a layer's keys and values are in the cache, and which queries read them.
type attentionShape struct {
	layer          kv.Layer
	heads, kvHeads int
	headDim        int
	window         int // how many positions a token sees, its own included; 0 for all
}

// group returns how many query heads a key head has.
func (s attentionShape) group() int { return s.heads / s.kvHeads }

type attentionScratch struct {
	queries, keys, values  buffer
	gates, queriesAndGates buffer
	result                 buffer
	attender               attender
}

func loadAttention(l *loader, prefix string, index int) mixer {
	a := &attention{
		attentionShape: attentionShape{
			layer:   l.cache.AddLayer(l.Window(index)),
			heads:   l.Heads,
			kvHeads: l.KVHeads,
			headDim: l.HeadDim,
			window:  l.Window(index),
		},
		hasRope: l.HasRope(index),
		gated:   l.GatedOutput,
		scratch: sharedScratch[attentionScratch](l),
	}

	queryCols, keyCols := l.Heads*l.HeadDim, l.KVHeads*l.HeadDim
	queryRows := queryCols
	if a.gated {
		queryRows *= 2
	}
	a.qkv = linears{
		l.projection(prefix+arch.Query, queryRows, l.Hidden, l.AttentionBias),
		l.projection(prefix+arch.Key, keyCols, l.Hidden, l.AttentionBias),
		l.projection(prefix+arch.Value, keyCols, l.Hidden, l.AttentionBias),
	}
	a.output = l.projection(prefix+arch.Output, l.Hidden, queryCols, l.AttentionBias)
	if l.QKNorm {
		a.queryNorm = l.norm(prefix+arch.QueryNorm, l.HeadDim)
		a.keyNorm = l.norm(prefix+arch.KeyNorm, l.HeadDim)
	}
	if l.AttentionSubNorm != "" {
		a.subNorm = l.norm(prefix+l.AttentionSubNorm, queryCols)
	}
	return a
}

func (a *attention) forward(w *workers, x matrix, b batch) matrix {
	q, k, v, gates := a.project(w, x)
	a.queryNorm.apply(w, q, q)
	a.keyNorm.apply(w, k, k)
	if a.hasRope {
		b.angles.rotate(w, q, k, a.headDim)
	}
	parallel(w, a.kvHeads, storeStep{a.attentionShape, b.tokens, k, v})

	q = q.keep(b.needed)
	q.scale(w, float32(1/math.Sqrt(float64(a.headDim))))
	mixed := a.scratch.attender.attend(w, a.attentionShape, b.needed, q)
	if a.gated {
		gating(vec.GateSigmoid).apply(w, mixed, gates.keep(b.needed))
	}
	a.subNorm.apply(w, mixed, mixed)
	return a.output.apply(w, mixed, &a.scratch.result)
}

// project returns the queries, keys and values of x, and the gates if there are any.
func (a *attention) project(w *workers, x matrix) (q, k, v, gates matrix) {
	s := a.scratch
	q = s.queries.matrix(x.rows, a.heads*a.headDim)
	k = s.keys.matrix(x.rows, a.kvHeads*a.headDim)
	v = s.values.like(k)
	if !a.gated {
		a.qkv.apply(w, x, q, k, v)
		return q, k, v, matrix{}
	}
	both := s.queriesAndGates.matrix(x.rows, 2*q.cols)
	gates = s.gates.like(q)
	a.qkv.apply(w, x, both, k, v)
	parallel(w, x.rows, splitHeadsStep{both, q, gates, a.headDim})
	return q, k, v, gates
}

// A splitHeadsStep parts heads that are a query followed by its gate.
type splitHeadsStep struct {
	both, queries, gates matrix
	headDim              int
}

func (s splitHeadsStep) run(_ worker, row int) {
	both := s.both.row(row)
	for at := 0; at < s.queries.cols; at += s.headDim {
		copy(s.queries.row(row)[at:], both[2*at:][:s.headDim])
		copy(s.gates.row(row)[at:], both[2*at+s.headDim:][:s.headDim])
	}
}

// A storeStep moves keys and values to the cache. Neighbouring tokens' keys
// share cache lines, so a task is one head of every token.
type storeStep struct {
	attentionShape
	tokens       []token
	keys, values matrix
}

func (s storeStep) run(w worker, head int) {
	from, to := head*s.headDim, (head+1)*s.headDim
	for row, t := range s.tokens {
		t.sequence.Head(s.layer, head).Store(w.kernel, t.position, s.keys.row(row)[from:to], s.values.row(row)[from:to])
	}
}
