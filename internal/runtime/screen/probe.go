package screen

import (
	"math"
	"sync/atomic"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// A probe is the work on one query. While that lasts, Logits holds estimates of
// each row's logit less offset.
type probe struct {
	*Query
	z        []float32            // X divided by gain, with zeros for the outliers and as padding
	outliers [maxOutliers]float32 // X in their columns
	fineX    []int8               // z, rounded with one scale
	offset   float64              // X times mean, outliers aside
	slop     float64              // covers the rounding of the exact product, and of the head before it was encoded
	bound    bound
	rest     [groupCols]float32 // scratch for rounding

	bandMaxes           []float32 // the largest estimate in each band
	bestBands, bestRows ranking

	survivors    atomic.Int64
	maxSurvivors int64
}

// A bound is the query's factors in the test that rules a row out.
type bound struct {
	threshold   float32 // a row that cannot reach this is not wanted
	perResidual float32 // the length of z
	perLength   float32 // what rounding z can have cost the coarse plane's estimate

	// A fine plane adds its product with fineX times fineWorth, give or take fineError, all times the residual before it.
	fineWorth, fineError float32
	fineSum              int32 // of fineX
}

func (p *probe) overflowed() bool { return p.survivors.Load() > p.maxSurvivors }

// tolerance is four times the relative error of any float32 sum along a row, or more.
func (s *Screen) tolerance() float64 { return float64(s.head.Cols()/16+64) * 0x1p-22 }

// admit gives q a probe, unless it wants too many rows or its logits could be too large.
func (s *Screen) admit(q *Query) {
	// Past a quarter of the rows, the planes and the rows together take as long as the head.
	manyRows := s.head.Rows() / 4
	fewWanted := q.Top >= 1 && q.Top <= min(maxTop, manyRows) && len(q.Always) <= manyRows
	slackInRange := q.Slack >= 0 && q.Slack <= MaxLogit
	if !fewWanted || !slackInRange {
		return
	}
	if s.active == len(s.probes) {
		s.addProbe()
	}
	p := s.probes[s.active]
	var xSquares, zSquares float64
	for c, x := range q.X {
		z := x / s.gain[c]
		p.z[c] = z
		xSquares += float64(x) * float64(x)
		zSquares += float64(z) * float64(z)
	}
	reach := math.Sqrt(xSquares) * s.longest * (1 + s.tolerance())
	inRange := math.Sqrt(xSquares) <= maxMagnitude && reach <= MaxLogit // and so not NaN
	if !inRange {
		return
	}
	s.outliers.observe(p.z, zSquares)

	const underflow = 0x1p-32
	p.Query = q
	p.slop = s.tolerance()*reach + underflow
	p.maxSurvivors = int64(manyRows + candidates(q.Top) + len(q.Always))
	p.survivors.Store(0)
	s.active++
}

func (s *Screen) addProbe() {
	s.probes = append(s.probes, &probe{
		z:         make([]float32, s.paddedCols()),
		fineX:     make([]int8, s.paddedCols()),
		bandMaxes: make([]float32, s.bands()),
	})
	s.rounded = make([]roundedGroup, max(maxRoundings, len(s.probes))*s.coarse.groups)
}

const maxRoundings = 2

// roundings returns how many int8 vectors add up to each z. A second takes a tenth off the bound.
// A single query can afford it on the fastest kernel, which waits for memory; with AVX2 it was measured to lose.
func (s *Screen) roundings() int {
	if s.active == 1 && s.kernel == cpu.AVX512VNNI {
		return maxRoundings
	}
	return 1
}

// prepare moves the outliers out of a probe's z, and rounds the rest for each kind of plane.
func (s *Screen) prepare(task int) {
	p := s.probes[task]
	var squares, offset float64
	for i, c := range s.outliers.columns {
		p.outliers[i] = p.X[c]
		p.z[c] = 0
		offset -= float64(p.X[c]) * float64(s.mean[c])
	}
	for c, x := range p.X {
		squares += float64(p.z[c]) * float64(p.z[c])
		offset += float64(x) * float64(s.mean[c])
	}
	p.offset = offset
	length := math.Sqrt(squares)

	groups := s.roundings() * s.coarse.groups
	coarseError := roundGroups(s.kernel, s.rounded[task*groups:][:groups], p.z[:s.groupedCols()], &p.rest)
	fine := round(s.kernel, p.fineX, p.z)
	p.bound = bound{
		perResidual: float32(length),
		perLength:   float32(coarseError + 8*s.tolerance()*length),
		fineWorth:   float32(float64(fine.worth) * s.fineStepPerResidual() / 2),
		fineError:   float32(math.Sqrt(fine.squaredError) * fineShare),
		fineSum:     fine.sum,
	}
}

// A rounding describes floats that were rounded to int8s with one scale.
type rounding struct {
	worth        float32 // of 1
	sum          int32
	squaredError float64
}

func round(k cpu.Kernel, x []int8, z []float32) rounding {
	r := rounding{worth: vec.Quantize(k, x, z)}
	for i, n := range x {
		lost := float64(z[i]) - float64(n)*float64(r.worth)
		r.squaredError += lost * lost
		r.sum += int32(n)
	}
	return r
}
