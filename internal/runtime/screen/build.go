package screen

import (
	"context"
	"math"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

// Build makes the copy, on the calling goroutine, and returns the context's error if that
// ends first. It may be called once. The screen stays unready, which is no error, with the
// generic kernel and for a head that is empty, too large, or has huge or non-finite weights.
func (s *Screen) Build(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	rows, cols := s.head.Rows(), s.head.Cols()
	if s.kernel == cpu.Generic || rows == 0 || cols == 0 || cols > maxCols || s.Bytes()/quadBytes > math.MaxInt32 {
		return nil
	}
	s.measureColumns()
	for i := range s.planes {
		s.planes[i].codes = sysmem.Large[byte](int64(rows*s.planes[i].stride + lineBytes)) // the last row is read in whole lines too
	}
	s.steps, s.norms = make([]float32, rows), make([]rowNorms, rows)
	s.outliers = outliers{
		columns: make([]int, 0, maxOutliers), table: make([]float32, s.outlierFloats()),
		shares: make([]float32, cols), ranked: make([]int, 0, cols),
	}

	complete := false
	defer func() {
		if !complete {
			s.discard()
		}
	}()
	rest, codes := make([]float32, roundUp(cols, lanes)), make([]int8, s.paddedCols())
	meanLength := s.length(s.mean)
	for r := range rows {
		if r%256 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		clear(rest[cols:])
		s.head.Row(rest[:cols], r)
		if s.size = max(s.size, s.length(rest)+meanLength); !(s.size <= maxMagnitude) {
			return nil
		}
		s.encode(r, rest, codes)
	}
	complete = true
	s.ready.Store(true)
	return nil
}

func (s *Screen) discard() {
	for i := range s.planes {
		s.planes[i].codes = nil
	}
	s.steps, s.norms, s.outliers = nil, nil, outliers{}
}

// paddedCols returns how many codes a row has room for in the last plane, which has the most.
func (s *Screen) paddedCols() int { return s.planes[len(s.planes)-1].paddedCols() }

func (s *Screen) length(x []float32) float64 { return math.Sqrt(float64(vec.SumSquares(s.kernel, x))) }

// measureColumns sets mean and gain from a sample of the rows.
// The bound holds for any values; good ones make it tight.
func (s *Screen) measureColumns() {
	const sampleRows = 2048
	rows, cols := s.head.Rows(), s.head.Cols()
	n := min(rows, sampleRows)
	row, sums, squares := make([]float32, cols), make([]float64, cols), make([]float64, cols)
	for i := range n {
		s.head.Row(row, int(int64(i)*int64(rows)/int64(n)))
		for c, w := range row {
			sums[c] += float64(w)
			squares[c] += float64(w) * float64(w)
		}
	}
	s.mean, s.gain = make([]float32, cols), make([]float32, cols)
	variances, typical := squares, 0.0
	for c := range cols {
		mean := sums[c] / float64(n)
		s.mean[c], variances[c] = float32(mean), max(0, squares[c]/float64(n)-mean*mean)
		typical += math.Sqrt(variances[c]) / float64(cols)
	}
	for c, variance := range variances {
		// A column that is constant in the sample may not be elsewhere.
		s.gain[c] = float32(1 / max(math.Sqrt(variance), typical/1024, 1.0/maxMagnitude))
	}
}

// encode stores row r, which rest holds, padded with zeros to whole blocks.
func (s *Screen) encode(r int, rest []float32, codes []int8) {
	k, row := s.kernel, rest[:len(s.mean)]
	vec.Blend(k, row, s.mean, 1, -1)
	vec.Multiply(k, row, row, s.gain)
	// The largest magnitude goes to the edge of the first plane's last step.
	factor := vec.Multiplier(k, row) / math.MaxInt8 * (s.planes[0].middle() + 0.5)
	step, norms := 1/factor, &s.norms[r]
	s.steps[r], norms.coarse = step, float32(s.length(row))
	for i := range s.planes {
		p := &s.planes[i]
		if i > 0 {
			factor = float32(int(1) << p.bits)
			step /= factor
		}
		squares := peel(k, codes[:len(rest)], rest, factor, p.middle())
		norms.residual[i] = step * float32(math.Sqrt(float64(squares)))
		p.pack(r, codes)
	}
	norms.coarse += norms.residual[0]
}
