package model

import (
	"math"
	"time"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/kernel/sparse"
	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// A relu2MLP is an mlp that reads less for a single token, with the same results. Where the gate is not
// positive the activation is zero, so it skips that row of up. It then skips each column of down
// whose input has been rounded to zero. Several tokens leave too little that none of them needs.
//
// Skipping a row may change the sign of a zero, which rounding down's input then removes.
type relu2MLP struct {
	*mlp
	wasClosed   bool // the last single token's gates, mostly
	transposed  bool
	downColumns *sparse.Columns // nil until the first single token, and where it would not be faster
	shared      *relu2Scratch
}

type relu2Scratch struct {
	sparse  *sparse.Multiplier
	workers *workers // that it was made for
	codes   []int8
}

func isReLU2(c *arch.Config, _ int) bool { return c.Activation == arch.ReLU2 }

func loadReLU2MLP(l *loader, prefix string, layer int) feedForward {
	m := loadMLP(l, prefix, layer).(*mlp)
	if !m.gateAndUp[1].isBareTernary() || !m.down.isBareTernary() {
		return m
	}
	return &relu2MLP{mlp: m, shared: sharedScratch[relu2Scratch](l)}
}

// isBareTernary reports whether a linear is nothing but trits with one scale.
func (p *linear) isBareTernary() bool {
	plainInput := p.norm.gain == nil && p.hadamard.block == 0
	return p.storage == oneScale && plainInput && p.bias == nil && p.fine == nil
}

func (p *linear) planes() ternary.Matrix {
	return ternary.Matrix{Data: p.ternary.Bytes(), Rows: p.rows, Cols: p.cols}
}

func (m *relu2MLP) forward(w *workers, x matrix) matrix {
	if _, onEngine := w.multiplier.(onCPU); x.rows != 1 || !onEngine {
		return m.mlp.forward(w, x)
	}
	if m.shared.workers != w {
		m.shared.workers = w
		m.shared.sparse = sparse.New(w.kernel, w.pool)
	}
	gate := m.scratch.gate.matrix(1, m.down.cols)
	up := m.scratch.up.like(gate)
	if m.wasClosed {
		m.gateAndUp[:1].apply(w, x, gate)
		if !m.upWhereOpen(w, up.data, x.data, gate.data) {
			m.gateAndUp[1:].apply(w, x, up)
		}
	} else {
		m.gateAndUp.apply(w, x, gate, up) // one product is faster than two
	}
	m.wasClosed = sparse.MostlyClosed(gate.data)
	m.activation.apply(w, gate, up)
	m.subNorm.apply(w, gate, gate)
	result := m.scratch.result.matrix(1, m.down.rows)
	if !m.downByColumns(w, result.data, gate.data) {
		linears{m.down}.apply(w, gate, result)
	}
	return result
}

// upWhereOpen sets y to up's product with x where the gate is positive, and to zero elsewhere, unless it reports false.
func (m *relu2MLP) upWhereOpen(w *workers, y, x, gate []float32) bool {
	defer charge(&w.profile.Projections, time.Now())
	up := &m.gateAndUp[1]
	codes, factor := m.shared.quantize(w, up, x)
	// Zero times infinity is not zero, so no row may be able to overflow.
	largest := math.Abs(float64(factor)) * -math.MinInt8 * float64(up.cols)
	allFinite := largest < math.MaxFloat32
	return allFinite && m.shared.sparse.MulRows(y, up.planes(), codes, factor, gate)
}

// downByColumns sets y to down's product with x, unless it reports false.
func (m *relu2MLP) downByColumns(w *workers, y, x []float32) bool {
	defer charge(&w.profile.Projections, time.Now())
	if !m.transposed && !w.noCopies {
		m.downColumns = m.shared.sparse.Transpose(m.down.planes())
		m.transposed = true
	}
	if m.downColumns == nil {
		return false
	}
	codes, factor := m.shared.quantize(w, &m.down, x)
	return m.shared.sparse.MulColumns(y, m.downColumns, codes, factor)
}

// quantize rounds p's input, and returns the factor that turns p's sums into floats.
func (s *relu2Scratch) quantize(w *workers, p *linear, x []float32) (codes []int8, factor float32) {
	s.codes = resize(s.codes, len(x))
	return s.codes, p.ternary.Scale() * vec.Quantize(w.kernel, s.codes, x)
}
