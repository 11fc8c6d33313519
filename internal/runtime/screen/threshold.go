package screen

import (
	"math"
	"slices"
)

// candidates returns how many rows are computed exactly to find a threshold.
func candidates(top int) int { return top + top/2 + 4 }

// findThreshold computes the rows with the best estimates exactly. The Top-th largest of
// any rows is no more than that of all rows, and with these it is nearly always the same.
func (s *Screen) findThreshold(task int) {
	p := s.probes[task]
	p.markAlways(math.Inf(-1))
	s.findCandidates(p)
	p.markAlways(math.Inf(1)) // which no bound rules out

	logits := p.bestRows.values
	s.exact(logits, p.bestRows.places, p.X)
	slices.Sort(logits)
	least := float64(logits[len(logits)-p.Top]) - float64(p.Slack)
	p.bound.threshold = math.Nextafter32(float32(least-p.offset-p.slop), float32(math.Inf(-1)))
}

func (p *probe) markAlways(estimate float64) {
	for _, row := range p.Always {
		p.Logits[row] = float32(estimate)
	}
}

// findCandidates sets bestRows. It looks only in the bands with the largest maxes, since it runs on one worker.
func (s *Screen) findCandidates(p *probe) {
	n := candidates(p.Top)
	p.bestBands.reset(n + len(p.Always)) // each of those rows may be a band's max
	p.bestBands.offer(p.bandMaxes, 0)
	p.bestRows.reset(n)
	for _, band := range slices.Backward(p.bestBands.places) {
		first, end := s.rowsOf(int(band), bandRows)
		p.bestRows.offer(p.Logits[first:end], first)
	}
}

// A ranking keeps the largest of the values above -Inf that it is offered, from the smallest up.
type ranking struct {
	limit  int
	cutoff float32 // a value must be larger to get in
	values []float32
	places []int32
}

func (r *ranking) reset(limit int) {
	r.limit = limit
	r.cutoff = float32(math.Inf(-1))
	r.values = r.values[:0]
	r.places = r.places[:0]
}

// offer takes values whose places count from first.
func (r *ranking) offer(values []float32, first int) {
	for i, value := range values {
		if value > r.cutoff {
			r.insert(value, int32(first+i))
		}
	}
}

func (r *ranking) insert(value float32, place int32) {
	at, _ := slices.BinarySearch(r.values, value)
	r.values = slices.Insert(r.values, at, value)
	r.places = slices.Insert(r.places, at, place)
	if len(r.values) > r.limit {
		r.values = slices.Delete(r.values, 0, 1)
		r.places = slices.Delete(r.places, 0, 1)
		r.cutoff = r.values[0]
	}
}
