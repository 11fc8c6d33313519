package screen

import (
	"cmp"
	"slices"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

const (
	maxOutliers = 8

	// The choice is reviewed after 1, 2, 4, ... calls, and then at this interval.
	reviewCalls = 256

	// A slice's share of the table is this many panels of vec.Mix, each with a row for every outlier.
	slicePanels = streams * sliceRows / vec.PanelCols
	panelFloats = maxOutliers * vec.PanelCols
)

// outliers are the few columns that hold much of a trained model's z, and so much of the
// bound. Those are kept exactly and left out of z. The head does not say which they
// are, so they are learnt from the queries. The choice affects only how many rows survive.
type outliers struct {
	columns []int
	table   []float32 // their weights, with the rows in the order of the first pass

	shares  []float32 // for each column, the sum of its shares of the square of z's length
	queries float32   // in that sum
	calls   uint
	ranked  []int // scratch
}

func (s *Screen) outlierFloats() int { return s.slices() * slicePanels * panelFloats }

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

// reviewOutliers may choose other columns, which costs a cache miss or more for each row.
func (s *Screen) reviewOutliers(e *tritfmt.Engine) {
	o := &s.outliers
	if o.calls++; o.calls&(o.calls-1) != 0 && o.calls%reviewCalls != 0 {
		return
	}
	// Chance alone takes one column of one query to about 15 times the mean.
	least := o.queries * max(0.005, (4+16/o.queries)/float32(len(o.shares)))
	o.ranked = o.ranked[:0]
	for c, share := range o.shares {
		if share > least {
			o.ranked = append(o.ranked, c)
		}
	}
	slices.SortFunc(o.ranked, func(a, b int) int { return cmp.Compare(o.shares[b], o.shares[a]) })
	chosen := o.ranked[:min(len(o.ranked), maxOutliers)]
	if o.calls%reviewCalls == 0 { // so that the past fades
		vec.Scale(s.kernel, o.shares, o.shares, 0.5)
		o.queries /= 2
	}
	if slices.ContainsFunc(chosen, func(c int) bool { return !slices.Contains(o.columns, c) }) || len(chosen) == 0 {
		o.columns = o.columns[:0] // as it must stay if reading the head faults
		if o.ranked = chosen; len(chosen) > 0 {
			e.Each(s.slices(), s.gatherTask)
			o.columns = append(o.columns, chosen...)
		}
	}
}

// gatherOutliers fills in one slice's share of the table, for the columns in ranked.
func (s *Screen) gatherOutliers(slice int) {
	var list rowList
	rows, n := s.rowsOf(slice, &list)
	head, table := s.head.Bytes(), s.outliers.table[slice*slicePanels*panelFloats:]
	stride := len(head) / s.head.Rows()
	size := stride / s.head.Cols()
	for i, row := range rows[:n] {
		for j, c := range s.outliers.ranked {
			table[i/vec.PanelCols*panelFloats+j*vec.PanelCols+i%vec.PanelCols] = vec.Element(head[int(row)*stride:], size, c)
		}
	}
	s.read.Add(int64(n * len(s.outliers.ranked) * lineBytes))
}

// addOutliers adds the outliers' part of a probe's logits for the rows of one slice.
func (s *Screen) addOutliers(parts *[streams * sliceRows]float32, p *probe, slice int) {
	o := &s.outliers
	for i := range slicePanels {
		panel := o.table[(slice*slicePanels+i)*panelFloats:][:len(o.columns)*vec.PanelCols]
		vec.Mix(s.kernel, parts[i*vec.PanelCols:], 0, p.outliers[:], 0, panel, 1)
	}
}
