package model

import (
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// An mlp is the usual feed-forward block: down(norm(activation(gate(x)) * up(x))).
type mlp struct {
	gateAndUp  linears
	activation gating
	subNorm    norm
	down       linear
	scratch    *mlpScratch
}

type mlpScratch struct{ gate, up, result buffer }

var activations = map[arch.Activation]gating{
	arch.ReLU2: vec.GateReLU2,
	arch.SiLU:  vec.GateSiLU,
}

func loadMLP(l *loader, prefix string, _ int) feedForward {
	m := &mlp{activation: activations[l.Activation], scratch: sharedScratch[mlpScratch](l)}
	m.gateAndUp = linears{
		l.projection(prefix+arch.Gate, l.FFN, l.Hidden, l.MLPBias),
		l.projection(prefix+arch.Up, l.FFN, l.Hidden, l.MLPBias),
	}
	if l.FFNSubNorm != "" {
		m.subNorm = l.norm(prefix+l.FFNSubNorm, l.FFN)
	}
	m.down = l.projection(prefix+arch.Down, l.Hidden, l.FFN, l.MLPBias)
	return m
}

func (m *mlp) forward(w *workers, x matrix) matrix {
	return m.forwardIn(w, x, m.scratch)
}

// forwardIn is forward with other scratch than the block's own.
func (m *mlp) forwardIn(w *workers, x matrix, scratch *mlpScratch) matrix {
	gate := scratch.gate.matrix(x.rows, m.down.cols)
	up := scratch.up.like(gate)
	m.gateAndUp.apply(w, x, gate, up)
	m.activation.apply(w, gate, up)
	m.subNorm.apply(w, gate, gate)
	return m.down.apply(w, gate, &scratch.result)
}
