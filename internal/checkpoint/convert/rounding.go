package convert

import (
	"cmp"
	"encoding/binary"
	"math"
	"sort"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
)

// A float32's bits without the sign order like its magnitude, so magnitudes
// are compared as integers, free of branches.
const (
	magnitudeMask = 1<<31 - 1
	infinityBits  = 0x7f800000
	oneBits       = 0x3f800000
)

// epsilon is added to an absmean scale, and so is the scale of an all-zero matrix.
const epsilon = 1e-8

func magnitude(v float32) float32 { return math.Float32frombits(math.Float32bits(v) & magnitudeMask) }

// rounding says how a matrix's values become trits.
type rounding struct {
	scale     float32
	threshold uint32 // the smallest magnitude that does not become 0
	loss      loss   // of master weights
}

// A loss compares weights with what they were rounded to.
type loss struct{ squaredError, squaredWeights float64 }

// relative returns the size of the error over that of the weights, both as root mean squares.
func (l loss) relative() float64 {
	if l.squaredWeights == 0 {
		return 0
	}
	return math.Sqrt(l.squaredError / l.squaredWeights)
}

// Rounding describes the matrices that absmean rounded.
type Rounding struct {
	Matrices int
	Worst    string // the matrix with the largest relative error
	total    loss
	worst    loss
}

// Errors returns the root mean square of the rounding errors over that of the
// weights, for all the matrices together and for the worst.
func (r Rounding) Errors() (total, worst float64) { return r.total.relative(), r.worst.relative() }

func (r *Rounding) add(name string, l loss) {
	r.Matrices++
	r.total = loss{r.total.squaredError + l.squaredError, r.total.squaredWeights + l.squaredWeights}
	if r.Worst == "" || l.relative() > r.worst.relative() {
		r.Worst, r.worst = name, l
	}
}

func (e *encoder) findRounding(out *entry) (rounding, error) {
	switch t := out.source; {
	case t.Form == checkpoint.Master:
		return e.absmean(t)
	case t.Form == checkpoint.Scaled && out.scales.groupCols == 0:
		return rounding{scale: cmp.Or(out.scales.single, epsilon), threshold: 1}, nil
	default:
		return rounding{scale: t.Scale, threshold: 1}, nil
	}
}

// A census counts magnitudes by their nearest BF16 value. Taking it costs no
// time beside absmean's sum, which waits on each addition.
type census [1 << 15]int64

// absmean returns the rounding of master weights. The sum runs through the
// matrix in order, in float64: any other order could change the scale's last bit.
func (e *encoder) absmean(t *checkpoint.Tensor) (rounding, error) {
	if e.census == nil {
		e.census = new(census)
	}
	counts := e.census
	clear(counts[:])
	var sum float64
	for span := range spans(t) {
		if plainBF16(t) {
			raw, err := e.readRaw(t, span)
			if err != nil {
				return rounding{}, err
			}
			if sum = addMagnitudesBF16(sum, raw, counts); sum <= math.MaxFloat64 {
				continue
			}
			// A value is not finite, and readFinite will name it.
		}
		values, err := e.readFinite(t, span)
		if err != nil {
			return rounding{}, err
		}
		for _, v := range values {
			m := math.Float32bits(v) & magnitudeMask
			sum += float64(math.Float32frombits(m))
			counts[min((m+1<<15)>>16, infinityBits>>16-1)]++
		}
	}
	scale := float32(sum/float64(t.Len())) + epsilon
	// Division is monotonic, so one search stands in for a division per weight.
	threshold := sort.Search(infinityBits, func(m int) bool { return math.Float32frombits(uint32(m))/scale >= 0.5 })
	return rounding{scale: scale, threshold: uint32(threshold), loss: counts.loss(float64(scale))}, nil
}

func addMagnitudesBF16(sum float64, raw []byte, counts *census) float64 {
	for i := 0; i+1 < len(raw); i += 2 {
		m := binary.LittleEndian.Uint16(raw[i:i+2]) & (magnitudeMask >> 16)
		sum += float64(bf16.ToFloat32(m))
		counts[m]++
	}
	return sum
}

// loss returns what it costs to round each magnitude to the nearer of 0 and scale.
func (c *census) loss(scale float64) (l loss) {
	for bits, count := range c {
		if count > 0 {
			m := float64(bf16.ToFloat32(uint16(bits)))
			miss := min(m, math.Abs(m-scale))
			l.squaredError += float64(float64(count) * miss * miss)
			l.squaredWeights += float64(float64(count) * m * m)
		}
	}
	return l
}
