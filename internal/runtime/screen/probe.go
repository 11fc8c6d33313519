package screen

import (
	"math"
	"slices"
	"sync/atomic"
)

// A probe is the work on one query. While that lasts, Logits holds estimates of
// each row's logit less offset.
type probe struct {
	*Query
	z        []float32            // X divided by gain, with zeros for the outliers and as padding
	outliers [maxOutliers]float32 // X in their columns
	largest  float32              // magnitude in z
	length   float64              // of z
	offset   float64              // X times mean, outliers aside
	slop     float64              // covers the rounding of the exact product, and of the head before it was encoded
	rounded  [len(planeBits)]rounded

	bestRows   []int32 // the candidates
	bestLogits []float32

	threshold float32 // a row whose estimate plus bound is below this is not wanted
	// The bound is length*residual + perCoarse*coarse + perStep*step.
	perCoarse, perStep float32

	survivors    atomic.Int64
	maxSurvivors int64
}

// candidates returns how many rows are computed exactly to find a threshold.
func candidates(top int) int { return top + top/2 + 4 }

func (p *probe) overflowed() bool { return p.survivors.Load() > p.maxSurvivors }

// tolerance is four times the relative error of any float32 sum along a row, or more.
func (s *Screen) tolerance() float64 { return float64(s.head.Cols()/lanes+64) * 0x1p-22 }

// admit gives q a probe, unless it wants too many rows or its logits could be too large.
func (s *Screen) admit(q *Query) {
	rows := s.head.Rows()
	if q.Top < 1 || q.Top > min(maxTop, rows/4) || len(q.Always) > rows/4 || !(q.Slack >= 0 && q.Slack <= MaxLogit) {
		return
	}
	if s.active == len(s.probes) {
		s.addProbe()
	}
	p := s.probes[s.active]
	var xSquares, zSquares float64
	for c, x := range q.X {
		z := x / s.gain[c]
		p.z[c], xSquares, zSquares = z, xSquares+float64(x)*float64(x), zSquares+float64(z)*float64(z)
	}
	reach := math.Sqrt(xSquares) * s.size * (1 + s.tolerance())
	if !(math.Sqrt(xSquares) <= maxMagnitude && reach <= MaxLogit) {
		return
	}
	s.outliers.observe(p.z, zSquares)
	const underflow = 0x1p-32
	p.Query, p.slop = q, s.tolerance()*reach+underflow
	// Past a quarter of the rows, the planes and the rows together take as long as the head.
	p.maxSurvivors = int64(rows/4 + candidates(q.Top) + len(q.Always))
	p.survivors.Store(0)
	s.active++
}

// measure moves the outliers out of z, and sums up the rest.
func (s *Screen) measure(p *probe) {
	var squares, offset float64
	for i, c := range s.outliers.columns {
		p.outliers[i], p.z[c] = p.X[c], 0
		offset -= float64(p.X[c]) * float64(s.mean[c])
	}
	var largest uint32 // magnitudes order as their bits do
	for c, x := range p.X {
		z := p.z[c]
		largest, squares = max(largest, math.Float32bits(z)&math.MaxInt32), squares+float64(z)*float64(z)
		offset += float64(x) * float64(s.mean[c])
	}
	p.largest, p.length, p.offset = math.Float32frombits(largest), math.Sqrt(squares), offset
}

// addProbe keeps the probes' vectors for the first plane one after another, as dot needs them.
func (s *Screen) addProbe() {
	p := &probe{z: make([]float32, s.paddedCols())}
	for i := 1; i < len(s.planes); i++ {
		p.rounded[i].x = make([]int8, s.planes[i].roundedBytes())
	}
	s.probes = append(s.probes, p)
	size := s.planes[0].roundedBytes()
	all := make([]int8, len(s.probes)*size)
	for i, p := range s.probes {
		p.rounded[0].x = all[i*size:][:size]
	}
}

// prepare rounds one probe for one plane.
func (s *Screen) prepare(task int) {
	p, i := s.probes[task/len(s.planes)], task%len(s.planes)
	s.planes[i].round(&p.rounded[i], p.z, p.largest)
}

// findThreshold computes the rows with the best estimates exactly. The Top-th largest of
// any rows is no more than that of all rows, and with these it is nearly always the same.
func (s *Screen) findThreshold(task int) {
	p := s.probes[task]
	p.markAlways(math.Inf(-1))
	p.findBest(candidates(p.Top))
	p.markAlways(math.Inf(1)) // which no bound rules out
	s.exact(p.bestLogits, p.bestRows, p.X)
	slices.Sort(p.bestLogits)
	least := float64(p.bestLogits[len(p.bestLogits)-p.Top]) - float64(p.Slack)
	p.threshold = math.Nextafter32(float32(least-p.offset-p.slop), float32(math.Inf(-1)))

	// What rounding z left out meets the codes. The first plane's have a known length; the others' are taken at their worst.
	p.perCoarse = float32(p.rounded[0].error + 8*s.tolerance()*p.length)
	perStep := 0.0
	for i := 1; i < len(s.planes); i++ {
		perStep += p.rounded[i].error * s.fraction(i) * float64(s.planes[i].middle()) * math.Sqrt(float64(len(p.X)))
	}
	p.perStep = float32(perStep)
}

func (p *probe) markAlways(estimate float64) {
	for _, row := range p.Always {
		p.Logits[row] = float32(estimate)
	}
}

// findBest finds the n rows with the largest finite estimates, or all of them.
func (p *probe) findBest(n int) {
	rows, estimates := p.bestRows[:0], p.bestLogits[:0] // from the smallest up
	cutoff := float32(math.Inf(-1))
	for row, estimate := range p.Logits {
		if estimate <= cutoff {
			continue
		}
		at, _ := slices.BinarySearch(estimates, estimate)
		if len(rows) < n {
			rows, estimates = slices.Insert(rows, at, int32(row)), slices.Insert(estimates, at, estimate)
			continue
		}
		if at > 0 { // the smallest makes room
			copy(rows, rows[1:at])
			copy(estimates, estimates[1:at])
			rows[at-1], estimates[at-1] = int32(row), estimate
		}
		cutoff = estimates[0]
	}
	p.bestRows, p.bestLogits = rows, estimates
}
