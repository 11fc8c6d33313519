package screen

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

const (
	// A code c stands for c - coarseMiddle, times its group's scale and its row's step.
	coarseLevels = 32
	coarseMiddle = (coarseLevels - 1) / 2.0

	maxScale = 1<<scaleBits - 1

	// maxCoarse is the largest magnitude that the plane spans, in steps.
	maxCoarse = maxScale * coarseLevels / 2

	// maxTogether is how many queries share a decoding of the plane. More would not fit the first-level cache.
	maxTogether = 8
)

// A coarsePlane is five bits of every weight, in panels of rows. gen/screen.go has the layout.
type coarsePlane struct {
	groups     int // in a row
	laps       int
	firstLap   int // its groups; the other laps are full
	panelBytes int
	panels     []byte
}

func newCoarsePlane(cols int) coarsePlane {
	p := coarsePlane{groups: ceilDiv(cols, groupCols)}
	p.laps = ceilDiv(p.groups, lapGroups)
	p.firstLap = p.groups - (p.laps-1)*lapGroups
	p.panelBytes = (p.laps + p.groups*groupLines) * lineBytes
	return p
}

func (p *coarsePlane) bytes(rows int) int64 {
	return int64(ceilDiv(rows, panelRows)) * int64(p.panelBytes)
}

// lane returns the plane from a row's four bytes in the first line of its panel.
func (p *coarsePlane) lane(row int) []byte {
	return p.panels[row/panelRows*p.panelBytes+4*(row%panelRows):]
}

// encode stores a row of whole groups, given in steps, and leaves in rest what the plane does not hold of it.
func (p *coarsePlane) encode(k cpu.Kernel, row int, s *encoding) {
	for g := range s.scales {
		s.scales[g] = chooseScale(k, s.rest[g*groupCols:][:groupCols])
	}
	s.scaleGroups(k, &inverseRuns)
	peel(k, s.codes[:len(s.rest)], s.rest, 1, coarseMiddle)
	s.scaleGroups(k, &scaleRuns)

	lane := p.lane(row)
	var at, first int // the lap's place in lane, and its first group
	groups := p.firstLap
	for range p.laps {
		var scales uint32
		for i, scale := range s.scales[first:][:groups] {
			scales |= uint32(scale) << (i * scaleBits)
			packGroup(lane[at+(1+i*groupLines)*lineBytes:], (*[groupCols]int8)(s.codes[(first+i)*groupCols:]))
		}
		binary.LittleEndian.PutUint32(lane[at:], scales)
		at += (1 + groups*groupLines) * lineBytes
		first += groups
		groups = lapGroups
	}
}

func chooseScale(k cpu.Kernel, group []float32) int {
	// Clipping the largest weight a little costs less than a coarser scale costs all the others.
	const roundUpFrom = 0.15
	largest := math.MaxInt8 / vec.Multiplier(k, group)
	scale := int(largest/(coarseLevels/2) + 1 - roundUpFrom)
	return min(max(scale, 1), maxScale)
}

// scaleRuns and inverseRuns hold each scale, and its inverse, once for each column of a group.
var scaleRuns, inverseRuns = func() (scales, inverses [1 + maxScale][groupCols]float32) {
	for scale := 1; scale <= maxScale; scale++ {
		for c := range groupCols {
			scales[scale][c] = float32(scale)
			inverses[scale][c] = 1 / float32(scale)
		}
	}
	return scales, inverses
}()

// scaleGroups multiplies each group of rest by the run of its scale.
func (s *encoding) scaleGroups(k cpu.Kernel, runs *[1 + maxScale][groupCols]float32) {
	for g, scale := range s.scales {
		*(*[groupCols]float32)(s.factors[g*groupCols:]) = runs[scale]
	}
	vec.Multiply(k, s.rest, s.rest, s.factors)
}

// packGroup stores one row's codes in its lane of a group's lines.
func packGroup(lane []byte, codes *[groupCols]int8) {
	lane = lane[:(groupLines-1)*lineBytes+4]
	step := func(i int) uint32 { return binary.LittleEndian.Uint32(asBytes(codes[4*i:])) }
	put := func(line int, top uint32) { binary.LittleEndian.PutUint32(lane[line*lineBytes:], step(line)|top) }
	const bits012, bits34, bit3, bit4 = 0x07070707, 0x18181818, 0x08080808, 0x10101010
	f, g, h := step(5), step(6), step(7)
	put(0, (f&bits012)<<5)
	put(1, (f&bits34)<<3|(h&bit3)<<2)
	put(2, (g&bits012)<<5)
	put(3, (g&bits34)<<3|(h&bit4)<<1)
	put(4, (h&bits012)<<5)
}

// A roundedGroup is a query's share of one group, as the assembly reads it.
type roundedGroup struct {
	x      [groupCols]int8
	middle float32 // the product of x with codes at the middle
	worth  float32 // of 1 in x
}

const roundedGroupBytes = int(unsafe.Sizeof(roundedGroup{}))

// roundGroups fills in one or more vectors of groups, each from what those before it leave
// out of z. It returns the length of what they all leave out. rest is scratch.
func roundGroups(k cpu.Kernel, groups []roundedGroup, z []float32, rest *[groupCols]float32) float64 {
	perVector := len(z) / groupCols
	var squares float64
	for i := range perVector {
		copy(rest[:], z[i*groupCols:])
		var r rounding
		for at := i; at < len(groups); at += perVector {
			g := &groups[at]
			r = round(k, g.x[:], rest[:])
			g.middle = coarseMiddle * float32(r.sum)
			g.worth = r.worth
			for c, n := range g.x {
				rest[c] = float32(float64(rest[c]) - float64(n)*float64(r.worth))
			}
		}
		squares += r.squaredError
	}
	return math.Sqrt(squares)
}

// multiply sets sums[q] to the products, in steps, of a panel's rows with query q.
// x holds the groups of one query after another.
func (p *coarsePlane) multiply(k cpu.Kernel, sums [][panelRows]float32, panel int, x []roundedGroup) {
	clear(sums)
	x = x[:len(sums)*p.groups]
	addPanel(k, &addPanelArgs{
		sums:     sums[0][:],
		panel:    p.panels[panel*p.panelBytes:][:p.panelBytes],
		firstLap: p.firstLap,
		laps:     p.laps,
		x:        asBytes(x[0].x[:]),
		xApart:   p.groups * roundedGroupBytes,
		queries:  len(sums),
		masks:    coarseMasks,
	})
}

func asBytes(codes []int8) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(codes))), len(codes))
}
