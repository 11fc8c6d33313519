package hdl

import (
	"encoding/binary"
	"fmt"

	"github.com/tritfmt/tritfmt"
)

// Run streams x and then m through a core that is wide enough, with no stalls.
// It returns what [tritfmt.Matrix.MatVec] computes, and the cycles from the
// transfer of the vector's first word to that of the last sum, both included.
// A matrix without rows takes none.
//
// Invalid planes are a [*tritfmt.PlaneError]. Run panics unless x has length
// m.Cols. Goroutines may call it at the same time, also on the same matrix.
func Run(m *tritfmt.Matrix, x []int8) (y []int32, cycles int64, err error) {
	if len(x) != m.Cols() {
		panic(fmt.Sprintf("hdl: Run: x has length %d, but the matrix has %d columns", len(x), m.Cols()))
	}
	// The err port could not say where the fault is.
	if err := m.Verify(); err != nil {
		return nil, 0, err
	}
	core, err := NewCore(m.Cols())
	if err != nil {
		return nil, 0, err
	}
	for !core.Outputs().XReady {
		core.Step(Inputs{})
	}

	vector, beats := appendVector(nil, x), m.Bytes()
	y = make([]int32, 0, m.Rows())
	for ; len(y) < m.Rows(); cycles++ {
		in, out := Inputs{YReady: true}, core.Outputs()
		switch {
		case out.XReady && len(vector) > 0:
			in.XData = binary.LittleEndian.Uint64(vector)
			vector = vector[wordCols:]
			in.XValid, in.XLast = true, len(vector) == 0
		case out.WReady:
			in.WPos, in.WNeg = binary.LittleEndian.Uint64(beats), binary.LittleEndian.Uint64(beats[8:])
			beats = beats[beatBytes:]
			in.WValid, in.WLast = true, len(beats) == 0
		}
		if out.YValid {
			y = append(y, out.YData)
		}
		core.Step(in)
	}
	return y, cycles, nil
}
