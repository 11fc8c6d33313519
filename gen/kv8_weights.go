package main

// The softmax between the two products of kv8.go, which mirrors weighScoresGeneric in package kv8.
//
// A score becomes 2^(score - max), which is added to the query's total and multiplied by its
// value's scale. Those products wait where the scores were until each page's largest is known,
// and are then rounded to codes that go up to kv8MaxWeight.

import (
	"math"
	"slices"
)

const (
	kv8MaxWeight      = 127
	kv8MinWeightRange = 0x1p-100 // for a page that a query does not see, whose products are all 0

	// A cubic that is within 1.1 parts in 10,000 of 2^x from -1/2 to 1/2, and exact at 0.
	exp2Linear = 0.69328293
	exp2Square = 0.24221097
	exp2Cube   = 0.05500893
)

func weighScoresRoutine() routine {
	return routine{
		name: "weighScores",
		doc: "turns a slab of scores for each query into weights, a scale for each page of those,\n" +
			"and a total. It destroys the scores.",
		sig:  signature{params: "weights []byte, scales []float32, totals []float32, scores []float32, maxes []float32, valueScales []float32"},
		body: weighScores,
	}
}

// A weigher holds the registers of weighScores that last from one query to the next.
type weigher struct {
	m machine
	k kernel

	scores, valueScales, counter gpr
	floor, rounder               vreg
	cubic                        []vreg // the highest power first
}

func weighScores(m machine, k kernel) {
	weights, scales := arg(m, "weights"), arg(m, "scales")
	totals, maxes := arg(m, "totals"), arg(m, "maxes")
	w := weigher{
		m: m, k: k,
		scores: arg(m, "scores"), valueScales: m.newGPR(), counter: m.newGPR(),
		floor: floatConstant(m, -expLimit), rounder: floatConstant(m, expRounder),
	}
	for _, coefficient := range []float32{exp2Cube, exp2Square, exp2Linear, 1} {
		w.cubic = append(w.cubic, floatConstant(m, coefficient))
	}
	queries := m.newGPR()
	m.loadLen(queries, "maxes")
	m.loop(queries, func() {
		highest, total, largest := m.newVec(), newLaneSet(m, k), newVecs(m, kv8SlabPages)
		m.fillFrom(highest, maxes.at(0))
		zeroAll(m, total, largest)
		m.loadArg(w.valueScales, "valueScales")
		for _, pageLargest := range largest {
			w.exponentiatePage(highest, total, pageLargest)
		}
		m.storeLane(totals.at(0), total.fold(m, addF32, highest))
		m.release(append(total, highest)...)

		m.addImm(w.scores, -4*kv8SlabTokens)
		w.roundPages(weights, scales, largest)
		m.release(largest...)
		advance(m, 4, totals, maxes)
		m.addImm(scales, 4*kv8SlabPages)
	})
}

// exponentiatePage replaces a page's scores by their products, and moves on to the next page.
func (w weigher) exponentiatePage(highest vreg, total laneSet, largest vreg) {
	m, width := w.m, w.k.width
	abreast := 1 // registers that go through the chain of operations side by side
	if w.k.registers == 32 {
		abreast = 4
	}
	x, power, series := newVecs(m, abreast), newVecs(m, abreast), newVecs(m, abreast)
	defer m.release(slices.Concat(x, power, series)...)
	all := func(v vreg) []vreg { return slices.Repeat([]vreg{v}, abreast) }

	vecs := max(abreast, len(total))
	m.set(w.counter, 4*kv8PageTokens/(vecs*width))
	m.loop(w.counter, func() {
		for first := 0; first < vecs; first += abreast {
			for i, v := range x {
				m.load(v, w.scores.at((first+i)*width))
			}
			opEach(m, subF32, x, x, all(highest))
			opEach(m, maxF32, x, all(w.floor), x)
			opEach(m, addF32, power, x, all(w.rounder))
			opEach(m, subF32, series, power, all(w.rounder))
			opEach(m, subF32, x, x, series)
			sum := all(w.cubic[0])
			for _, coefficient := range w.cubic[1:] {
				opEach(m, mulF32, series, sum, x)
				opEach(m, addF32, series, series, all(coefficient))
				sum = series
			}
			for _, v := range power {
				m.shift(left32, v, v, 23)
			}
			opEach(m, mulF32, x, series, power)
			for i, v := range x {
				part := total[(first+i)%len(total)]
				m.op(addF32, part, part, v)
				m.op(mulF32, v, v, w.valueScales.at((first+i)*width))
				m.op(maxU32, largest, largest, v)
				m.store(w.scores.at((first+i)*width), v)
			}
		}
		advance(m, vecs*width, w.scores, w.valueScales)
	})
}

// roundPages rounds a slab's products, given registers whose lanes include each page's largest. It moves on to the next query.
func (w weigher) roundPages(weights, scales gpr, largest []vreg) {
	m, width := w.m, w.k.width
	foldFour(m, w.k, maxU32, largest)
	limits, multiplier, v, temp := largest[0], largest[1], largest[2], largest[3]
	top := floatConstant(m, kv8MaxWeight)
	defer m.release(top)

	m.fill(v, math.Float32bits(kv8MinWeightRange))
	m.op(maxU32, limits, limits, v)
	m.op(divF32, v, top, limits)
	m.store4(scales.at(0), v) // the multipliers wait where the scales will go
	for page := range kv8SlabPages {
		m.fillFrom(multiplier, scales.at(4*page))
		for at := 0; at < 4*kv8PageTokens; at += width {
			m.op(mulF32, v, multiplier, w.scores.at(at))
			m.storeRounded(weights.at(at/4), v, temp)
		}
		m.addImm(w.scores, 4*kv8PageTokens)
		m.addImm(weights, kv8PageTokens)
	}
	m.op(divF32, v, limits, top)
	m.store4(scales.at(0), v)
}
