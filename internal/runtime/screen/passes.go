package screen

import (
	"math"

	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

const (
	// The first plane is read as streams, distant runs of rows, because one core draws
	// more from memory that way. A task takes a slice of sliceRows from each.
	streams   = slotSums
	sliceRows = 64

	// A task of the second pass takes a band of consecutive rows.
	bandRows = 2048
)

func (s *Screen) perStream() int { return ceilDiv(s.head.Rows(), streams) }

func (s *Screen) slices() int { return ceilDiv(s.perStream(), sliceRows) }

type rowList [streams*sliceRows + maxAhead]int32

// rowsOf lists the n rows of a slice, from each stream in turn, and then the first few of the next.
func (s *Screen) rowsOf(slice int, list *rowList) (rows []int32, n int) {
	first, perStream, total := slice*sliceRows, s.perStream(), s.head.Rows()
	rows = list[:0]
	for i := first; i < min(perStream, first+len(list)/streams); i++ {
		for row := i; row < total; row += perStream {
			rows = append(rows, int32(row))
		}
		if i < first+sliceRows {
			n = len(rows)
		}
	}
	return rows, n
}

// fraction returns a step of plane i in steps of the first plane.
func (s *Screen) fraction(i int) float64 {
	fraction := 1.0
	for _, bits := range planeBits[1 : i+1] {
		fraction /= float64(int(1) << bits)
	}
	return fraction
}

// A term turns a row's sum with the codes of one plane into that plane's share of its estimate.
type term struct {
	middles int64   // twice the sum that codes at the middle would give
	worth   float32 // of half a unit of the sum, for a step of 1
}

func (s *Screen) term(p *probe, plane int) term {
	r := &p.rounded[plane]
	return term{int64(2*s.planes[plane].middle()) * r.sum, float32(r.unit * s.fraction(plane) / 2)}
}

func (t term) of(sum int32, step float32) float32 {
	return float32(2*int64(sum)-t.middles) * t.worth * step
}

// estimate is the first pass, for one slice: it sets every probe's Logits from the first plane.
func (s *Screen) estimate(slice int) {
	var list rowList
	var sums [streams*sliceRows*slotSums + slotRoom]int32
	rows, n := s.rowsOf(slice, &list)
	plane, steps := &s.planes[0], s.steps
	for at := 0; at < s.active; at += slotSums {
		probes := s.probes[at:min(s.active, at+slotSums)]
		plane.dot(s.kernel, sums[:], rows, n, probes[0].rounded[0].x, len(probes))
		for v, p := range probes {
			var parts [streams * sliceRows]float32
			s.addOutliers(&parts, p, slice)
			t, logits, per := s.term(p, 0), p.Logits, sumsPerRow(len(probes))
			for i, row := range rows[:n] {
				logits[row] = t.of(sums[i*per+v], steps[row]) + parts[i]
			}
		}
	}
}

// refine is the second pass, for one band: it leaves each element of Logits exact or -Inf.
func (s *Screen) refine(band int) {
	var list [bandRows]int32
	var estimates [bandRows]float32
	var sums [bandRows + slotRoom]int32
	first, read := band*bandRows, 0
	for _, p := range s.probes[:s.active] {
		if p.overflowed() {
			continue
		}
		logits := p.Logits[first:min(len(p.Logits), first+bandRows)]
		// The band too is listed as streams, for when most of it survives.
		n, perStream := 0, ceilDiv(len(logits), streams)
		for start := range perStream {
			for i := start; i < len(logits); i += perStream {
				list[n], estimates[n], logits[i] = int32(first+i), logits[i], float32(math.Inf(-1))
				n++
			}
		}
		rows := s.sift(p, 0, list[:n], estimates[:])
		for i := 1; i < len(s.planes) && len(rows) > 0; i++ {
			s.planes[i].dot(s.kernel, sums[:], rows, len(rows), p.rounded[i].x, 1)
			t := s.term(p, i)
			for j, row := range rows {
				estimates[j] += t.of(sums[j], s.steps[row])
			}
			read += len(rows) * s.planes[i].stride
			rows = s.sift(p, i, rows, estimates[:])
		}
		if p.survivors.Add(int64(len(rows))) > p.maxSurvivors {
			continue
		}
		s.exact(estimates[:], rows, p.X)
		for i, row := range rows {
			p.Logits[row] = estimates[i]
		}
	}
	s.read.Add(int64(read))
}

// sift returns the rows that their estimates from the planes up to the given one
// do not rule out. It moves them, and their estimates, to the front.
func (s *Screen) sift(p *probe, plane int, rows []int32, estimates []float32) []int32 {
	length, perCoarse, perStep, threshold := float32(p.length), p.perCoarse, p.perStep, p.threshold
	norms, steps, kept := s.norms, s.steps, 0
	for i, row := range rows {
		estimate, n := estimates[i], &norms[row]
		rows[kept], estimates[kept] = row, estimate
		keep := 0 // set apart like this, it needs no branch, which could not be predicted
		if estimate+(length*n.residual[plane]+perCoarse*n.coarse+perStep*steps[row]) >= threshold {
			keep = 1
		}
		kept += keep
	}
	return rows[:kept]
}

// exact sets logits[i] to what the full head gives for rows[i].
func (s *Screen) exact(logits []float32, rows []int32, x []float32) {
	head := s.head.Bytes()
	stride := len(head) / s.head.Rows()
	vec.DotChosenRows(s.kernel, logits, head, stride/len(x), x, rows)
	s.read.Add(int64(len(rows)) * int64(stride))
}
