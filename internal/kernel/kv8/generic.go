package kv8

// The portable kernel, which defines what the assembly must give. Products are
// written float32(a*b) because that forbids the compiler to fuse them with an addition.

import (
	"encoding/binary"
	"math"

	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
)

// addQuads adds to each sum the dot product of four codes with its four signed bytes of a row.
func addQuads(sums []int32, codes, row []byte) {
	a, b, c, d := int32(codes[0]), int32(codes[1]), int32(codes[2]), int32(codes[3])
	for i := range sums {
		quad := row[4*i:][:4]
		sums[i] += a*int32(int8(quad[0])) + b*int32(int8(quad[1])) + c*int32(int8(quad[2])) + d*int32(int8(quad[3]))
	}
}

func scoreKeysGeneric(scores []float32, codes []byte, scales []float32, page Page) {
	keys := page.keys()
	for query, queryScale := range scales {
		var sums [PageTokens]int32
		for element := 0; element < len(keys)/PageTokens; element += 4 {
			step := codes[(element/stepCodes*TileQueries+query)*stepCodes:]
			addQuads(sums[:], step[element%stepCodes:], keys[keyAt(0, element):])
		}
		for slot, sum := range sums {
			offset := int32(binary.LittleEndian.Uint32(page[4*slot:]))
			keyScale := bf16.ToFloat32(binary.LittleEndian.Uint16(page[keyScalesAt+2*slot:]))
			scores[query*SlabTokens+slot] = float32(sum+offset) * keyScale * queryScale
		}
	}
}

func weighScoresGeneric(weights []byte, scales, totals, scores, maxes, valueScales []float32) {
	for query, highest := range maxes {
		products := scores[query*SlabTokens:][:SlabTokens]
		var sums [lanes]float32
		for i, score := range products {
			power := exp2(score - highest)
			sums[i%lanes] += power
			products[i] = power * valueScales[i]
		}
		for half := lanes / 2; half >= 1; half /= 2 {
			for i := range half {
				sums[i] += sums[i+half]
			}
		}
		totals[query] = sums[0]
		for page := range SlabPages {
			index := query*SlabPages + page
			scales[index] = roundWeights(weights[index*PageTokens:], products[page*PageTokens:][:PageTokens])
		}
	}
}

// exp2 returns 2^x for an x of at most 0, and no less than 2^-expLimit. Adding expRounder
// rounds x to an integer n, and leaves the exponent field of 2^n in the low bits.
func exp2(x float32) float32 {
	x = max(x, -expLimit)
	rounded := x + expRounder
	x -= rounded - expRounder
	series := float32(exp2Cube)
	for _, coefficient := range [...]float32{exp2Square, exp2Linear, 1} {
		series = float32(series*x) + coefficient
	}
	return float32(series * math.Float32frombits(math.Float32bits(rounded)<<23))
}

// roundWeights rounds products to codes of up to maxWeight, ties to even, and returns what one is worth.
func roundWeights(codes []byte, products []float32) (scale float32) {
	largest := float32(minWeightRange)
	for _, product := range products {
		largest = max(largest, product)
	}
	multiplier := maxWeight / largest
	for i, product := range products {
		// At this magnitude a float32 has no fraction, so the addition does the rounding.
		codes[i] = byte(math.Float32bits(float32(product*multiplier) + 1.5*(1<<23)))
	}
	return largest / maxWeight
}

func mixValuesGeneric(out []float32, outStride int, weights []byte, scales []float32, queries int, values []byte) {
	for query := range queries {
		for first := 0; first < len(values)/PageTokens; first += stripCols {
			var sums [stripCols]int32
			for slot := 0; slot < PageTokens; slot += 4 {
				addQuads(sums[:], weights[query*SlabTokens+slot:], values[valueAt(slot, first):])
			}
			for i, sum := range sums {
				out[query*outStride+first+i] += float32(float32(sum) * scales[query*SlabPages])
			}
		}
	}
}
