package main

// Rounding floats to int8 with a scale for each block, as quantizeBlock in package ternary does.

import "math"

const minBlockRange = 0x1p-64

// A quantizer rounds four blocks of floats to int8.
type quantizer struct {
	m                     machine
	k                     kernel
	magnitude, floor, top vreg
}

func newQuantizer(m machine, k kernel) quantizer {
	return quantizer{m, k, constant(m, math.MaxInt32), floatConstant(m, minBlockRange), floatConstant(m, 127)}
}

// quantize takes a beat's worth of floats from x, and another from beatsApart beats further on.
func (q quantizer) quantize(codes gpr, scales mem, x gpr, beatsApart int) {
	m, k := q.m, q.k
	floats := func(block, offset int) mem {
		return x.at(4*(block/2*beatsApart*beatCols+block%2*blockCols) + offset)
	}
	limits, v, temp := newVecs(m, 4), m.newVec(), m.newVec()
	defer m.release(append(limits, v, temp)...)
	for offset := 0; offset < 4*blockCols; offset += k.width {
		for block, limit := range limits {
			m.op(and, v, q.magnitude, floats(block, offset))
			if offset == 0 {
				m.op(maxU32, limit, v, q.floor)
			} else {
				m.op(maxU32, limit, limit, v)
			}
		}
	}
	foldFour(m, k, maxU32, limits)
	limit, multiplier := limits[0], limits[1]
	m.op(divF32, v, q.top, limit)
	m.store4(scales, v) // the multipliers wait where the scales will go
	for block := range limits {
		m.fillFrom(multiplier, scales.base.at(scales.offset+4*block))
		for offset := 0; offset < 4*blockCols; offset += k.width {
			m.op(mulF32, v, multiplier, floats(block, offset))
			m.storeRounded(codes.at(block*blockCols+offset/4), v, temp)
		}
	}
	m.op(divF32, v, limit, q.top)
	m.op(subF32, temp, limit, limit) // NaN if the limit is not finite, and otherwise 0
	m.op(addF32, v, v, temp)
	m.store4(scales, v)
}

func quantizeBlocks(m machine, k kernel) {
	codes, scales, x, fours, q := arg(m, "codes"), arg(m, "scales"), arg(m, "x"), arg(m, "fours"), newQuantizer(m, k)
	m.loop(fours, func() {
		q.quantize(codes, scales.at(0), x, 1)
		m.addImm(codes, 4*blockCols)
		m.addImm(scales, 4*4)
		m.addImm(x, 4*4*blockCols)
	})
}

func prepareChunks(m machine, k kernel) {
	dst, x, scratch := arg(m, "dst"), arg(m, "x"), arg(m, "scratch")
	q, sumPairs, ones := newQuantizer(m, k), m.pairSummer(), byteConstant(m, 1)
	sumBlocks := func() {
		sum, temp := newVecs(m, k.orderedRegs), m.newVec()
		for step := range stepsPerChunk {
			m.orderedDot16(sum, step == 0, ones, temp, dst.at(step*k.width))
		}
		m.mergeOrdered(sum)
		sumPairs(sum[0], sum[0])
		m.zero(temp)
		m.op(sub32, temp, temp, sum[0])
		m.store(dst.at(k.inputSumsAt()), temp)
	}
	eachQuad(m, k, dst, x, 4, func() {
		q.quantize(scratch, dst.at(k.inputScalesAt()), x, k.quads())
		beats := newVecs(m, 8)
		for i, v := range beats {
			m.load4(v, scratch.at(16*i))
		}
		reorderQuad(m, k, dst, beats)
	}, sumBlocks)
}
