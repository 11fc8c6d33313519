package vec

import "github.com/tritfmt/tritfmt/internal/kernel/cpu"

// PanelCols is the width of the matrices that Mix takes.
const PanelCols = panelCols

// Mix adds weighted sums of the rows of panel to n rows of out. Row q of out is
// the PanelCols elements at q*outStride, and its weights start at q*weightStride.
// The panel is read from memory once, and the rows that follow it are prefetched.
func Mix(k cpu.Kernel, out []float32, outStride int, weights []float32, weightStride int, panel []float32, n int) {
	rows := checkMix(out, outStride, weights, weightStride, len(panel), n)
	for r := 0; r < rows; r += panelRun {
		run, count := panel[r*panelCols:], min(panelRun, rows-r)
		if k == cpu.Generic {
			mixGeneric(out, outStride, weights[r:], weightStride, run[:count*panelCols], n)
			continue
		}
		for q := 0; q < n; q += panelQueries {
			mixRunF32(k, out[q*outStride:], 4*outStride, weights[q*weightStride+r:], 4*weightStride, run, count, min(panelQueries, n-q))
		}
	}
}

// MixHalves is Mix for a panel of halves, and gives what Mix gives for the widened panel.
func MixHalves(k cpu.Kernel, out []float32, outStride int, weights []float32, weightStride int, panel []uint16, n int) {
	rows := checkMix(out, outStride, weights, weightStride, len(panel), n)
	if k == cpu.Generic {
		var row [panelCols]float32
		for r := range rows {
			FromHalves(k, row[:], panel[r*panelCols:])
			mixGeneric(out, outStride, weights[r:], weightStride, row[:], n)
		}
		return
	}
	for r := 0; r < rows; r += panelRun {
		run, count := panel[r*panelCols:], min(panelRun, rows-r)
		for q := 0; q < n; q += panelQueries {
			mixRunHalves(k, out[q*outStride:], 4*outStride, weights[q*weightStride+r:], 4*weightStride, run, count, min(panelQueries, n-q))
		}
	}
}

// checkMix returns the rows of a panel with that many elements, and panics if out or weights is too short.
func checkMix(out []float32, outStride int, weights []float32, weightStride, elements, n int) (rows int) {
	if rows = elements / panelCols; rows == 0 || n == 0 {
		return 0
	}
	_, _ = out[(n-1)*outStride+panelCols-1], weights[(n-1)*weightStride+rows-1]
	return rows
}

func mixGeneric(out []float32, outStride int, weights []float32, weightStride int, panel []float32, n int) {
	for q := range n {
		sums := out[q*outStride:][:panelCols]
		for r, weight := range weights[q*weightStride:][:len(panel)/panelCols] {
			for c, v := range panel[r*panelCols:][:panelCols] {
				sums[c] += float32(weight * v)
			}
		}
	}
}
