package screen

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

var planeBits = [...]int{4, 2, 1}

// A plane is some bits of every weight. A code c stands for c - middle, and each
// plane divides a step of the one before among its codes.
//
// A row is cut into as many runs as a byte has fields, so field f of byte j is column f*stride + j.
type plane struct {
	bits, fields int
	stride       int // bytes in a row: whole quads
	lines        int // that cover a row
	codes        []byte
}

func newPlane(bits, cols int) plane {
	stride := roundUp(ceilDiv(cols, 8/bits), quadBytes)
	return plane{bits: bits, fields: 8 / bits, stride: stride, lines: ceilDiv(stride, lineBytes)}
}

func (p *plane) middle() float32 { return float32(int(1)<<p.bits-1) / 2 }

// paddedCols returns how many codes a row has room for.
func (p *plane) paddedCols() int { return p.fields * p.stride }

// pack stores a row from paddedCols codes.
func (p *plane) pack(row int, codes []int8) {
	le, src := binary.LittleEndian, unsafe.Slice((*byte)(unsafe.Pointer(&codes[0])), len(codes))
	dst, shift := p.codes[row*p.stride:][:p.stride], uint(p.bits)&7
	for j := 0; j < len(dst); j += 8 {
		var packed uint64
		for at := len(dst)*(p.fields-1) + j; at >= 0; at -= len(dst) {
			packed = packed<<shift | le.Uint64(src[at:at+8])
		}
		le.PutUint64(dst[j:j+8], packed)
	}
}

// A rounded is a vector in integers, laid out for one plane: see gen/screen.go.
// The columns that share a quad of the plane share a scale.
type rounded struct {
	x     []int8
	unit  float64 // what an element times its scale is worth
	sum   int64   // of the elements times their scales
	error float64 // the length of what rounding left out
}

// roundedBytes returns the length of a rounded's x.
func (p *plane) roundedBytes() int { return p.lines * (p.fields + 1) * lineBytes }

// round fills in r from z, which is padded with zeros to at least paddedCols.
// largest is the largest magnitude in z.
func (p *plane) round(r *rounded, z []float32, largest float32) {
	// The scales are as fine as an int32 sum of the largest codes and elements allows.
	scales := min(math.MaxInt16-1, math.MaxInt32/((1<<p.bits-1)*math.MaxInt8*p.paddedCols())-1)
	unit := max(float64(largest), math.SmallestNonzeroFloat32) / (math.MaxInt8 * float64(scales))
	var sum int64
	var squares float64
	for j := 0; j < p.stride; j += quadBytes {
		var peak uint32 // magnitudes order as their bits do
		for f := range p.fields {
			for _, v := range z[f*p.stride+j:][:quadBytes] {
				peak = max(peak, math.Float32bits(v)&math.MaxInt32)
			}
		}
		scale := int(float64(math.Float32frombits(peak))/(math.MaxInt8*unit)) + 1
		worth, x := unit*float64(scale), r.x[j/lineBytes*(p.fields+1)*lineBytes+j%lineBytes:]
		inverse, total := 1/worth, 0
		for f := range p.fields {
			for i, v := range z[f*p.stride+j:][:quadBytes] {
				n := int(float64(v)*inverse+128.5) - 128
				left := float64(v) - float64(n)*worth
				x[f*lineBytes+i], total, squares = int8(n), total+n, squares+left*left
			}
		}
		sum += int64(total) * int64(scale)
		for i := p.fields * lineBytes; i < p.fields*lineBytes+quadBytes; i += 2 {
			x[i], x[i+1] = int8(scale), int8(scale>>8)
		}
	}
	r.unit, r.sum, r.error = unit, sum, math.Sqrt(squares)
}

const (
	// The assembly prefetches about aheadBytes of the rows to come, and at most maxAhead rows.
	aheadBytes = 8 << 10
	maxAhead   = 32

	// slotRoom is what dot needs beyond the sums that it returns.
	slotRoom = (maxAhead + 2*slotSums) * slotSums
)

// sumsPerRow returns how far apart dot leaves the sums of two rows.
func sumsPerRow(queries int) int { return slotSums / (slotSums / queries) }

// dot multiplies the codes of the first n of the rows with as many as slotSums vectors,
// which follow each other in x; only the first plane takes more than one. It leaves
// the product of row i and vector v in sums[i*sumsPerRow(vectors) + v].
// Any further rows are those that the caller will want next.
func (p *plane) dot(k cpu.Kernel, sums, rows []int32, n int, x []int8, vectors int) {
	per := sumsPerRow(vectors)
	slots := ceilDiv(n*per, slotSums)
	ahead := ceilDiv(min(maxAhead, ceilDiv(aheadBytes, p.stride))*per, slotSums)
	sums, x = sums[:(slots+ahead)*slotSums], x[:vectors*p.roundedBytes()]
	quads := int32(p.stride / quadBytes)
	for i, at := 0, 0; at < len(sums); i, at = i+1, at+per {
		sums[at] = rows[min(i, len(rows)-1)] * quads
	}
	switch ahead *= 4 * slotSums; p.bits {
	case 4:
		dotCodes4(k, sums, slots, ahead, p.codes, p.lines, x, p.roundedBytes(), vectors)
	case 2:
		dotCodes2(k, sums, slots, ahead, p.codes, p.lines, x)
	default:
		dotCodes1(k, sums, slots, ahead, p.codes, p.lines, x)
	}
}
