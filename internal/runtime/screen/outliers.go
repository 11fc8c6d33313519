package screen

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

const (
	maxOutliers = 8

	// The choice is reviewed after 1, 2, 4, ... calls, and then at this interval.
	reviewCalls = 256
)

// outliers are the few columns that hold much of a trained model's z, and so much of the
// bound. Those are kept exactly and left out of z. The head does not say which they
// are, so they are learnt from the queries. The choice affects only how many rows survive.
type outliers struct {
	columns []int
	weights []float32 // for each band, bandRows of each of maxOutliers columns

	shares  []float32 // for each column, the sum of its shares of the square of z's length
	queries float32   // in that sum
	calls   uint
	chosen  []int // by the review in progress
}

func outlierFloats(rows int) int { return ceilDiv(rows, bandRows) * maxOutliers * bandRows }

func newOutliers(rows, cols int) outliers {
	return outliers{
		columns: make([]int, 0, maxOutliers),
		weights: make([]float32, outlierFloats(rows)),
		shares:  make([]float32, cols),
		chosen:  make([]int, 0, cols),
	}
}

// column returns one band of the i-th outlier's weights.
func (o *outliers) column(band, i int) []float32 {
	return o.weights[(band*maxOutliers+i)*bandRows:][:bandRows]
}

// observe counts a query, given the square of its z's length.
func (o *outliers) observe(z []float32, squares float64) {
	if squares < 0x1p-100 {
		return
	}
	factor := float32(1 / squares)
	for c := range o.shares {
		o.shares[c] += z[c] * z[c] * factor
	}
	o.queries++
}

// choose sets chosen to the columns that stand out, the largest first.
func (o *outliers) choose() {
	// Chance alone takes one column of one query to about 15 times the mean.
	byChance := (4 + 16/o.queries) / float32(len(o.shares))
	const worthKeeping = 0.005
	least := o.queries * max(worthKeeping, byChance)
	o.chosen = o.chosen[:0]
	for c, share := range o.shares {
		if share > least {
			o.chosen = append(o.chosen, c)
		}
	}
	slices.SortFunc(o.chosen, func(a, b int) int { return cmp.Compare(o.shares[b], o.shares[a]) })
	o.chosen = o.chosen[:min(len(o.chosen), maxOutliers)]
}

// reviewOutliers may choose other columns, which costs a cache miss or more for each row.
func (s *Screen) reviewOutliers(e *tritfmt.Engine) {
	o := &s.outliers
	o.calls++
	atInterval := o.calls%reviewCalls == 0
	if !atInterval && bits.OnesCount(o.calls) != 1 {
		return
	}
	o.choose()
	if atInterval { // so that the past fades
		vec.Scale(s.kernel, o.shares, o.shares, 0.5)
		o.queries /= 2
	}
	isNew := func(c int) bool { return !slices.Contains(o.columns, c) }
	switch {
	case len(o.chosen) == 0:
		o.columns = o.columns[:0]
	case slices.ContainsFunc(o.chosen, isNew):
		o.columns = o.columns[:0] // as it must stay if reading the head faults
		e.Each(s.bands(), s.gatherTask)
		o.columns = append(o.columns, o.chosen...)
	}
}

// gatherOutliers copies one band of the chosen columns from the head.
func (s *Screen) gatherOutliers(band int) {
	first, end := s.rowsOf(band, bandRows)
	head := s.head.Bytes()
	stride := len(head) / s.head.Rows()
	elementBytes := stride / s.head.Cols()
	for row := first; row < end; row++ {
		for i, c := range s.outliers.chosen {
			s.outliers.column(band, i)[row-first] = vec.Element(head[row*stride:], elementBytes, c)
		}
	}
	s.read.Add(int64((end - first) * len(s.outliers.chosen) * lineBytes))
}
