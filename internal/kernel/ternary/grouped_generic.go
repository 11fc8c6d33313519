package ternary

// The portable kernel for scale groups, which defines the result for all others.

import (
	"encoding/binary"
	"math"
)

const (
	// A block is the columns of an input vector that share a scale.
	blockCols = 32

	// floatLanes is how many partial sums a row has. Block b goes to lane b mod floatLanes.
	floatLanes = 16

	// minBlockRange keeps the multiplier of a block of zeros finite.
	minBlockRange = 0x1p-64

	// A beat's worth of prepared input is 64 int8s, then an int32 for each of its
	// two blocks that only assembly uses, then a float32 scale for each.
	preparedBeatBytes = BeatCols + 2*4 + 2*4
	preparedScalesAt  = BeatCols + 2*4
)

// prepareGeneric quantizes x into whole beats of dst.
func prepareGeneric(dst []int8, x []float32) {
	for ; len(x) > 0; dst = dst[preparedBeatBytes:] {
		for half := range 2 {
			var block [blockCols]float32
			x = x[copy(block[:], x):]
			scale := quantizeBlock(dst[half*blockCols:], &block)
			binary.LittleEndian.PutUint32(AsBytes(dst[preparedScalesAt+4*half:]), math.Float32bits(scale))
		}
	}
}

// quantizeBlock rounds x so that its largest magnitude becomes 127, and returns
// what one step of dst is worth. That is NaN if x is not finite.
func quantizeBlock(dst []int8, x *[blockCols]float32) (scale float32) {
	// Magnitudes order as their bits do, with infinity and then NaN on top.
	largest := math.Float32bits(minBlockRange)
	for _, v := range x {
		largest = max(largest, math.Float32bits(v)&math.MaxInt32)
	}
	limit := math.Float32frombits(largest)
	if !(limit <= math.MaxFloat32) {
		return float32(math.NaN())
	}
	multiplier := 127 / limit
	for i, v := range x {
		// At this magnitude a float32 has no fraction, so the addition rounds, half to even.
		dst[i] = int8(math.Float32bits(float32(v*multiplier) + 1.5*(1<<23)))
	}
	return limit / 127
}

// setRowsGeneric sets y to the products of the rows from first on with a prepared vector.
func (g *Grouped) setRowsGeneric(y []float32, first int, x []int8) {
	for i := range y {
		y[i] = g.dotGeneric(first+i, x)
	}
}

// dotGeneric returns the product of row r with a prepared vector.
func (g *Grouped) dotGeneric(r int, x []int8) float32 {
	stride := g.trits.Stride()
	row := g.trits.Data[r*stride:][:stride]
	var lanes [floatLanes]float32
	var weightScale float32
	for beat, group := 0, 0; beat*BeatBytes < len(row); beat++ {
		if beat*BeatCols == group*g.groupCols {
			weightScale, group = g.scales.at(r, group), group+1
		}
		in := (*[preparedBeatBytes]byte)(AsBytes(x[beat*preparedBeatBytes:]))
		low, high := DotHalves(row[beat*BeatBytes:], (*[BeatCols]byte)(in[:]))
		for half, sum := range [2]int32{low, high} {
			inputScale := math.Float32frombits(binary.LittleEndian.Uint32(in[preparedScalesAt+4*half:]))
			lanes[(2*beat+half)%floatLanes] += float32(float32(sum) * float32(weightScale*inputScale))
		}
	}
	for n := floatLanes / 2; n >= 1; n /= 2 {
		for j := range n {
			lanes[j] += lanes[j+n]
		}
	}
	return lanes[0]
}
