package screen

import (
	"math"

	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

const (
	// A task of the first pass estimates a band of rows.
	bandRows = 16 * panelRows

	// A task of the second pass takes more, since few of them survive to be read.
	refinedRows = 8 * bandRows
)

func (s *Screen) bands() int { return ceilDiv(s.head.Rows(), bandRows) }

// rowsOf returns the rows of a task, if each takes so many.
func (s *Screen) rowsOf(task, each int) (first, end int) {
	return task * each, min(s.head.Rows(), (task+1)*each)
}

// estimate is the first pass, for one band: it sets every probe's Logits from the coarse plane and the outliers.
func (s *Screen) estimate(band int) {
	first, end := s.rowsOf(band, bandRows)
	var sums [maxTogether][panelRows]float32
	roundings := s.roundings()
	for row := first; row < end; row += panelRows {
		for at := 0; at < s.active; at += maxTogether {
			probes := s.probes[at:min(s.active, at+maxTogether)]
			s.coarse.multiply(s.kernel, sums[:roundings*len(probes)], row/panelRows, s.rounded[at*s.coarse.groups:])
			if roundings == maxRoundings {
				vec.Blend(s.kernel, sums[0][:], sums[1][:], 1, 1)
			}
			for i, p := range probes {
				copy(p.Logits[row:], sums[i][:])
			}
		}
	}
	for _, p := range s.probes[:s.active] {
		estimates := p.Logits[first:end]
		vec.Multiply(s.kernel, estimates, estimates, s.steps[first:])
		for i := range s.outliers.columns {
			vec.Blend(s.kernel, estimates, s.outliers.column(band, i), 1, p.outliers[i])
		}
		p.bandMaxes[band] = vec.Max(s.kernel, estimates)
	}
}

// survivors are the rows of one task that no bound has ruled out yet.
type survivors struct {
	n    int
	rows [refinedRows]int32
	// A ceiling is a row's estimate, plus the most that rounding the query can have taken from it.
	ceilings [refinedRows]float32
	sums     [refinedRows + slotRoom]int32
}

// refine is the second pass, for one task's rows: it leaves each element of Logits exact or -Inf.
func (s *Screen) refine(task int) {
	first, end := s.rowsOf(task, refinedRows)
	var left survivors
	read := 0
	for _, p := range s.probes[:s.active] {
		if p.overflowed() {
			continue
		}
		s.siftCoarse(&left, p, first, end)
		for i := 0; i < finePlanes && left.n > 0; i++ {
			read += left.n * s.fine[i].rowBytes()
			s.siftFine(&left, p, i)
		}
		p.survivors.Add(int64(left.n))
		if p.overflowed() {
			continue
		}
		rows, logits := left.rows[:left.n], left.ceilings[:left.n]
		s.exact(logits, rows, p.X)
		for i, row := range rows {
			p.Logits[row] = logits[i]
		}
	}
	s.read.Add(int64(read))
}

// siftCoarse lists the rows from first to end that their estimates do not rule out, and leaves -Inf in place of all.
func (s *Screen) siftCoarse(left *survivors, p *probe, first, end int) {
	estimates := p.Logits[first:end]
	lengths := s.lengths[first:][:len(estimates)]
	residuals := s.residuals[0][first:][:len(estimates)]
	b := p.bound
	minusInf := float32(math.Inf(-1))
	kept := 0
	for i, estimate := range estimates {
		estimates[i] = minusInf
		ceiling := estimate + b.perLength*lengths[i]
		left.rows[kept] = int32(first + i)
		left.ceilings[kept] = ceiling
		kept += oneIf(ceiling+b.perResidual*residuals[i] >= b.threshold)
	}
	left.n = kept
}

// siftFine adds a fine plane to the survivors' ceilings, and drops those that it rules out.
func (s *Screen) siftFine(left *survivors, p *probe, plane int) {
	rows := left.rows[:left.n]
	s.fine[plane].dot(s.kernel, left.sums[:], rows, p.fineX)
	before, after := s.residuals[plane], s.residuals[plane+1]
	b := p.bound
	kept := 0
	for i, row := range rows {
		withSigns := float32(2*left.sums[i] - b.fineSum)
		ceiling := left.ceilings[i] + before[row]*(withSigns*b.fineWorth+b.fineError)
		left.rows[kept] = row
		left.ceilings[kept] = ceiling
		kept += oneIf(ceiling+b.perResidual*after[row] >= b.threshold)
	}
	left.n = kept
}

// oneIf compiles to no branch. Which rows survive cannot be predicted.
func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// exact sets logits[i] to what the full head gives for rows[i].
func (s *Screen) exact(logits []float32, rows []int32, x []float32) {
	head := s.head.Bytes()
	stride := len(head) / s.head.Rows()
	vec.DotChosenRows(s.kernel, logits, head, stride/len(x), x, rows)
	s.read.Add(int64(len(rows)) * int64(stride))
}
