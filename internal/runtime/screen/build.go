package screen

import (
	"context"
	"math"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

// A headCopy is the head at about seven bits a weight, and what the bound needs to know of each row.
// Steps and lengths are in the units of the weights times gain.
type headCopy struct {
	mean []float32 // of each column; subtracted first
	gain []float32 // of each column; brings them all to the same spread

	coarse coarsePlane
	fine   [finePlanes]finePlane

	steps     []float32                 // what 1 in the coarse plane is worth
	lengths   []float32                 // at least that of what the coarse plane holds
	residuals [1 + finePlanes][]float32 // the length of what is left after the coarse plane, and after each fine one
	longest   float64                   // at least the length of any row of the head plus that of mean
}

// floatsPerRow counts a row's step, length and residuals.
const floatsPerRow = 3 + finePlanes

// newCopy returns a copy that has its shape, but no memory.
func newCopy(cols int) headCopy {
	c := headCopy{coarse: newCoarsePlane(cols)}
	for i := range c.fine {
		c.fine[i].lines = ceilDiv(cols, lineCols)
	}
	return c
}

// groupedCols and paddedCols are the columns in whole groups, and in whole lines of a fine plane.
func (c *headCopy) groupedCols() int { return c.coarse.groups * groupCols }
func (c *headCopy) paddedCols() int  { return c.fine[0].lines * lineCols }

// Build makes the copy, on the calling goroutine, and returns the context's error if that
// ends first. It may be called once. The screen stays unready, which is no error, with the
// generic kernel and for a head that is empty, too large, or has huge or non-finite weights.
func (s *Screen) Build(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	rows, cols := s.head.Rows(), s.head.Cols()
	empty := rows == 0 || cols == 0
	tooLarge := cols > maxCols || s.Bytes()/quadBytes > math.MaxInt32
	if s.kernel == cpu.Generic || empty || tooLarge {
		return nil
	}

	c := newCopy(cols)
	c.measureColumns(s.head)
	c.allocate(rows)
	e := c.newEncoding()
	meanLength := length(s.kernel, c.mean)
	for r := range rows {
		if r%bandRows == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		clear(e.rest[cols:])
		s.head.Row(e.rest[:cols], r)
		c.longest = max(c.longest, length(s.kernel, e.rest)+meanLength)
		if math.IsNaN(c.longest) || c.longest > maxMagnitude {
			return nil
		}
		c.encode(s.kernel, r, e)
	}
	s.headCopy = c
	s.outliers = newOutliers(rows, cols)
	s.ready.Store(true)
	return nil
}

func (c *headCopy) allocate(rows int) {
	c.coarse.panels = sysmem.Large[byte](c.coarse.bytes(rows))
	for i := range c.fine {
		c.fine[i].bits = sysmem.Large[byte](int64(rows) * int64(c.fine[i].rowBytes()))
	}
	c.steps = make([]float32, rows)
	c.lengths = make([]float32, rows)
	for i := range c.residuals {
		c.residuals[i] = make([]float32, rows)
	}
}

func length(k cpu.Kernel, x []float32) float64 { return math.Sqrt(float64(vec.SumSquares(k, x))) }

// measureColumns sets mean and gain from a sample of the rows.
// The bound holds for any values; good ones make it tight.
func (c *headCopy) measureColumns(head *tritfmt.Dense) {
	const sampleRows = 2048
	rows, cols := head.Rows(), head.Cols()
	n := min(rows, sampleRows)
	row := make([]float32, cols)
	sums := make([]float64, cols)
	squares := make([]float64, cols)
	for i := range n {
		head.Row(row, int(int64(i)*int64(rows)/int64(n)))
		for col, w := range row {
			sums[col] += float64(w)
			squares[col] += float64(w) * float64(w)
		}
	}

	c.mean = make([]float32, cols)
	spreads := make([]float64, cols)
	typical := 0.0
	for col := range cols {
		mean := sums[col] / float64(n)
		c.mean[col] = float32(mean)
		spreads[col] = math.Sqrt(max(0, squares[col]/float64(n)-mean*mean))
		typical += spreads[col] / float64(cols)
	}

	c.gain = make([]float32, cols)
	for col, spread := range spreads {
		// A column that is constant in the sample may not be elsewhere.
		c.gain[col] = float32(1 / max(spread, typical/1024, 1.0/maxMagnitude))
	}
}

// An encoding is a row on its way into the planes.
type encoding struct {
	rest    []float32 // what no plane holds yet, padded with zeros to whole groups
	codes   []int8    // for the plane in hand
	scales  []int     // of each group
	factors []float32 // for each column
}

func (c *headCopy) newEncoding() *encoding {
	return &encoding{
		rest:    make([]float32, c.groupedCols()),
		codes:   make([]int8, c.paddedCols()),
		scales:  make([]int, c.coarse.groups),
		factors: make([]float32, c.groupedCols()),
	}
}

// encode stores row r.
func (c *headCopy) encode(k cpu.Kernel, r int, e *encoding) {
	// Each plane works in its own steps, so that no square underflows that could matter.
	const leastResidual = 0x1p-20

	rest := e.rest
	row := rest[:len(c.mean)]
	vec.Blend(k, row, c.mean, 1, -1)
	vec.Multiply(k, row, row, c.gain)
	factor := vec.Multiplier(k, row) / math.MaxInt8 * maxCoarse
	vec.Scale(k, row, row, factor)
	whole := length(k, row)

	c.coarse.encode(k, r, e)
	step := 1 / float64(factor)
	residual := max(length(k, rest), leastResidual)
	c.steps[r] = float32(step)
	c.lengths[r] = float32(step * (whole + residual))
	c.residuals[0][r] = float32(step * residual)

	for i := range c.fine {
		fineStep := residual * c.fineStepPerResidual()
		squares := peel(k, e.codes[:len(rest)], rest, float32(1/fineStep), 0.5)
		c.fine[i].pack(r, e.codes)
		step *= fineStep
		residual = max(math.Sqrt(float64(squares)), leastResidual)
		c.residuals[i+1][r] = float32(step * residual)
	}
}

// fineStepPerResidual returns the difference between a fine plane's 1 and its 0, over the residual before it.
func (c *headCopy) fineStepPerResidual() float64 {
	return 2 * fineShare / math.Sqrt(float64(c.groupedCols()))
}
