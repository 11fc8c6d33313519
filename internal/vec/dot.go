package vec

import (
	"encoding/binary"
	"math"

	"github.com/tritfmt/tritfmt/internal/bf16"
	"github.com/tritfmt/tritfmt/internal/cpu"
)

// Streams is how many runs of rows DotRows reads side by side.
const Streams = streams

// DotRows multiplies x with little-endian rows of len(x) elements, which are
// BF16 if elementBytes is 2 and F32 if it is 4. It sets y[r] for the first count
// rows of each stream; stream s starts at row s*apart.
func DotRows(k cpu.Kernel, y []float32, w []byte, elementBytes int, x []float32, count, apart int) {
	stride, whole := len(x)*elementBytes, len(x)&^(lanes-1)
	rows := (streams-1)*apart + count
	y, w = y[:rows], w[:rows*stride]
	inAssembly := simd(k, len(x)) > 0
	switch {
	case !inAssembly:
	case elementBytes == 2:
		dotRowsBF16(k, y, 4*apart, w, apart*stride, stride, count, x[:whole])
	default:
		dotRowsF32(k, y, 4*apart, w, apart*stride, stride, count, x[:whole])
	}
	if inAssembly && whole == len(x) {
		return
	}
	for first := 0; first < rows; first += max(apart, count) {
		for r := first; r < first+count; r++ {
			row := w[r*stride:][:stride]
			if !inAssembly {
				y[r] = dotBlocks(row, elementBytes, x[:whole])
			}
			for c := whole; c < len(x); c++ {
				y[r] += float32(element(row, elementBytes, c) * x[c])
			}
		}
	}
}

func dotBlocks(row []byte, elementBytes int, x []float32) float32 {
	var l laneSums
	for c, v := range x {
		l[c%lanes] += float32(element(row, elementBytes, c) * v)
	}
	return l.total()
}

func element(row []byte, elementBytes, c int) float32 {
	if elementBytes == 2 {
		return bf16.ToFloat32(binary.LittleEndian.Uint16(row[2*c : 2*c+2]))
	}
	return math.Float32frombits(binary.LittleEndian.Uint32(row[4*c : 4*c+4]))
}

// Widen fills dst from little-endian elements, as DotRows reads them.
func Widen(dst []float32, row []byte, elementBytes int) {
	// A constant size takes the choice out of the loop, which whole checkpoints go through.
	if elementBytes == 2 {
		for c := range dst {
			dst[c] = element(row, 2, c)
		}
		return
	}
	for c := range dst {
		dst[c] = element(row, 4, c)
	}
}

// PanelCols is the width of the matrices that Mix takes.
const PanelCols = panelCols

// Mix adds weighted sums of the rows of panel to n rows of out. Row q of out is
// the PanelCols elements at q*outStride, and its weights start at q*weightStride.
func Mix(k cpu.Kernel, out []float32, outStride int, weights []float32, weightStride int, panel []float32, n int) {
	rows := len(panel) / panelCols
	if rows == 0 {
		return
	}
	_, _ = out[(n-1)*outStride+panelCols-1], weights[(n-1)*weightStride+rows-1]
	for q := 0; q < n; q++ {
		o, w := out[q*outStride:], weights[q*weightStride:]
		switch {
		case k == cpu.Generic:
			for r, weight := range w[:rows] {
				for c, v := range panel[r*panelCols:][:panelCols] {
					o[c] += float32(weight * v)
				}
			}
		case n-q >= panelQueries:
			mixPanel(k, o, 4*outStride, w, 4*weightStride, panel, rows)
			q += panelQueries - 1
		default:
			mixPanelSingly(k, o, 0, w, 0, panel, rows)
		}
	}
}
