package main

// Attention's two products in integers. Package kv8 defines the arithmetic and a page's layout.
//
// Both multiply a few queries' codes, which are 7 bits without a sign, with a panel of signed bytes.
// For the scores, the codes are a query and a column of the panel is a key. For the output, the
// codes are the softmax's weights and a column is one element of every value.
//
// A lane is a column, and holds a quad of it: four bytes that one instruction multiplies with
// the same four codes in every lane. So no sum ever leaves its lane. Seven bits keep a pair
// of products within an int16, and are the same number with or without a sign.
//
// A step is four quads of each column. While it reads a panel, a routine prefetches the next.

import (
	"fmt"
	"slices"
	"strings"
)

const (
	kv8PageTokens  = 64
	kv8SlabPages   = 4
	kv8SlabTokens  = kv8SlabPages * kv8PageTokens
	kv8TileQueries = 32

	kv8StepQuads  = 4
	kv8StepCodes  = 4 * kv8StepQuads
	kv8StripCols  = 16 // of values
	kv8StripBytes = kv8StripCols * kv8PageTokens

	// A page starts with an int32 offset for each key, and BF16 scales for the keys and the values.
	kv8KeyScalesAt   = 4 * kv8PageTokens
	kv8ValueScalesAt = kv8KeyScalesAt + 2*kv8PageTokens
	kv8KeysAt        = kv8ValueScalesAt + 2*kv8PageTokens

	kv8QueriesAtOnce = 4
)

func kv8Routines() []routine {
	return []routine{{
		name: "scoreKeys",
		doc: "sets each query's scores for a page, slabTokens apart. codes is [steps][tileQueries][stepCodes].\n" +
			"It prefetches the panel at next, and the keysAt bytes before it.",
		sig:       signature{params: "scores []float32, codes []byte, scales []float32, queries int, page []byte, steps int, next []byte"},
		perKernel: true,
		body:      scoreKeys,
	}, {
		name: "mixValues",
		doc: "adds each query's mix of a page's values to its row of out, whose stride is in bytes.\n" +
			"The queries' weights are slabTokens apart, and their scales slabPages. It prefetches as scoreKeys does.",
		sig:       signature{params: "out []float32, outStride int, weights []byte, scales []float32, queries int, values []byte, strips int, next []byte"},
		perKernel: true,
		body:      mixValues,
	}, weighScoresRoutine()}
}

func kv8Constants([]kernel) string {
	var b strings.Builder
	b.WriteString("const (\n")
	for _, c := range []struct {
		name  string
		value any
	}{
		{"pageTokens", kv8PageTokens}, {"slabPages", kv8SlabPages}, {"tileQueries", kv8TileQueries},
		{"stepCodes", kv8StepCodes}, {"stripCols", kv8StripCols}, {"lanes", floatLanes},
		{"keyScalesAt", kv8KeyScalesAt}, {"valueScalesAt", kv8ValueScalesAt}, {"keysAt", kv8KeysAt},
		{"maxWeight", kv8MaxWeight}, {"minWeightRange", kv8MinWeightRange},
		{"expLimit", expLimit}, {"expRounder", expRounder},
		{"exp2Linear", exp2Linear}, {"exp2Square", exp2Square}, {"exp2Cube", exp2Cube},
	} {
		fmt.Fprintf(&b, "%s = %v\n", c.name, c.value)
	}
	return b.String() + ")\n"
}

// A quadProduct is the inner loop of both routines.
type quadProduct struct {
	m machine
	k kernel

	codes, panel, next gpr // they move on with each step
	sumPairs           func(dst, src vreg)

	queryApart, stepApart int           // in the codes
	rowBytes              int           // from one quad of a column to the next
	columnsAt             func(int) int // where a register's columns are in a row
}

func newQuadProduct(m machine, k kernel) quadProduct {
	p := quadProduct{m: m, k: k, codes: m.newGPR(), panel: m.newGPR(), next: m.newGPR()}
	if !k.dot32 {
		p.sumPairs = m.pairSummer()
	}
	return p
}

// kv8PassVecs returns how many registers of columns a pass takes: half of all registers are sums.
func (k kernel) kv8PassVecs() int { return k.registers / 2 / kv8QueriesAtOnce }

// eachFewQueries runs body for kv8QueriesAtOnce at a time, and then for the rest singly.
// Each of those prefetches the whole of the next panel, which costs the later ones nothing that shows.
func (p quadProduct) eachFewQueries(body func(queries int)) {
	m := p.m
	m.loadArg(p.next, "next")
	m.addImm(p.next, -kv8KeysAt)
	for at := 0; at < kv8KeysAt; at += cacheLine {
		m.prefetchCold(p.next.at(at))
	}
	counter := m.newGPR()
	unrolled(m, counter, func() { m.loadArg(counter, "queries") }, kv8QueriesAtOnce, func(queries int) {
		m.loadArg(p.next, "next")
		body(queries)
	})
}

// step adds one step's products to sums, which are [query][register of columns].
func (p quadProduct) step(sums [][]vreg) {
	m := p.m
	columns := newVecs(m, len(sums[0]))
	multiply, temps := p.multiplier(len(sums))
	read := 0
	for quad := range kv8StepQuads {
		for i, v := range columns {
			m.load(v, p.panel.at(quad*p.rowBytes+p.columnsAt(i)))
			if read%cacheLine == 0 {
				m.prefetchCold(p.next.at(read))
			}
			read += p.k.width
		}
		for query, row := range sums {
			multiply(row, columns, query, quad)
		}
	}
	m.addImm(p.codes, p.stepApart)
	m.addImm(p.panel, kv8StepQuads*p.rowBytes)
	m.addImm(p.next, read)
	m.release(slices.Concat(columns, temps)...)
}

// A quadMultiplier adds the products of one quad of a query's codes with columns to sums.
type quadMultiplier func(sums, columns []vreg, query, quad int)

// multiplier returns the kernel's quadMultiplier for one step, and the registers that it has claimed.
func (p quadProduct) multiplier(queries int) (quadMultiplier, []vreg) {
	neon, isARM := p.m.(*arm64)
	switch {
	case isARM && p.k.dot32:
		return p.byLane(neon, queries)
	case isARM:
		return p.byHalves(neon)
	}
	m := p.m
	codes, pairs := m.newVec(), m.newVec()
	return func(sums, columns []vreg, query, quad int) {
		m.fillFrom(codes, p.quadAt(query, quad))
		for i, sum := range sums {
			if p.k.dot32 {
				m.dot32(sum, codes, columns[i])
				continue
			}
			m.dot16(pairs, codes, columns[i])
			p.sumPairs(pairs, pairs)
			m.op(add32, sum, sum, pairs)
		}
	}, []vreg{codes, pairs}
}

func (p quadProduct) quadAt(query, quad int) mem { return p.codes.at(query*p.queryApart + 4*quad) }

// byLane loads a whole step of each query's codes, from which SDOT can take one quad for every lane.
func (p quadProduct) byLane(m *arm64, queries int) (quadMultiplier, []vreg) {
	codes := newVecs(m, queries)
	for query, v := range codes {
		m.load(v, p.quadAt(query, 0))
	}
	return func(sums, columns []vreg, query, quad int) {
		lane := uint32(quad&1<<21 | quad>>1<<11)
		sdot := encoding{0x4f80e000 | lane, fmt.Sprintf("sdot v%%d.4s, v%%d.16b, v%%d.4b[%d]", quad)}
		for i, sum := range sums {
			m.word(sdot, sum, columns[i], codes[query])
		}
	}, codes
}

// byHalves widens each half of the products to int16. It does one operation
// for all columns before the next, for the cores that cannot reorder them.
func (p quadProduct) byHalves(m *arm64) (quadMultiplier, []vreg) {
	addPairs := encoding{0x4e606800, "sadalp v%d.4s, v%d.8h"}
	codes, halves := m.newVec(), newGrid(m, p.k.kv8PassVecs(), 2)
	return func(sums, columns []vreg, query, quad int) {
		m.fillFrom(codes, p.quadAt(query, quad))
		for i, column := range columns {
			m.orderedDot16(halves[i], true, codes, codes, column)
		}
		for i := range columns {
			m.mergeOrdered(halves[i])
		}
		for i, sum := range sums {
			m.word(addPairs, sum, halves[i][0])
		}
	}, append(slices.Concat(halves...), codes)
}

func scoreKeys(m machine, k kernel) {
	scores, codes, scales := arg(m, "scores"), arg(m, "codes"), arg(m, "scales")
	offsets, keyScales := m.newGPR(), m.newGPR() // of a pass's keys
	passes, steps := m.newGPR(), m.newGPR()
	loadBF16 := floats(m).bf16Loader()
	vecs := k.kv8PassVecs()
	passBytes := vecs * k.width

	p := newQuadProduct(m, k)
	p.queryApart = kv8StepCodes
	p.stepApart = kv8TileQueries * kv8StepCodes
	p.rowBytes = 4 * kv8PageTokens
	p.columnsAt = func(i int) int { return i * k.width }

	storeScores := func(sums [][]vreg) {
		keyScale, queryScale := newVecs(m, vecs), m.newVec()
		for i, v := range keyScale {
			loadBF16(v, keyScales.at(kv8KeyScalesAt+bf16Element.stored(i*k.width)))
		}
		for query, row := range sums {
			m.fillFrom(queryScale, scales.at(4*query))
			for i, sum := range row {
				m.intToFloat(sum, sum)
				m.op(mulF32, sum, sum, keyScale[i])
				m.op(mulF32, sum, sum, queryScale)
				m.store(scores.at(4*query*kv8SlabTokens+i*k.width), sum)
			}
		}
		m.release(append(keyScale, queryScale)...)
	}

	p.eachFewQueries(func(queries int) {
		m.loadArg(offsets, "page")
		m.move(keyScales, offsets)
		m.set(passes, p.rowBytes/passBytes)
		m.loop(passes, func() {
			sums := newGrid(m, queries, vecs)
			for _, row := range sums {
				for i, sum := range row {
					m.load(sum, offsets.at(i*k.width))
				}
			}
			m.move(p.codes, codes)
			m.move(p.panel, offsets)
			m.addImm(p.panel, kv8KeysAt)
			repeatArg(m, steps, "steps", func() { p.step(sums) })
			storeScores(sums)
			advance(m, passBytes, scores, offsets)
			m.addImm(keyScales, bf16Element.stored(passBytes))
			m.release(slices.Concat(sums...)...)
		})
		m.addImm(scores, 4*(queries*kv8SlabTokens-kv8PageTokens))
		m.addImm(codes, queries*p.queryApart)
		m.addImm(scales, 4*queries)
	})
}

func mixValues(m machine, k kernel) {
	const stripRowBytes = 4 * kv8StripCols
	out, weights, scales := arg(m, "out"), arg(m, "weights"), arg(m, "scales")
	strip, outCols := m.newGPR(), m.newGPR() // where a pass reads, and where it adds
	passes, steps := m.newGPR(), m.newGPR()
	stripVecs := stripRowBytes / k.width

	p := newQuadProduct(m, k)
	p.queryApart = kv8SlabTokens
	p.stepApart = kv8StepCodes
	p.rowBytes = stripRowBytes
	p.columnsAt = func(i int) int { return i/stripVecs*kv8StripBytes + i%stripVecs*k.width }

	addToOut := func(sums [][]vreg) {
		outRow := p.panel // which is free by now
		scale := m.newVec()
		m.move(outRow, outCols)
		for query, row := range sums {
			m.fillFrom(scale, scales.at(4*kv8SlabPages*query))
			for i, sum := range row {
				m.intToFloat(sum, sum)
				m.op(mulF32, sum, sum, scale)
				m.op(addF32, sum, sum, outRow.at(i*k.width))
				m.store(outRow.at(i*k.width), sum)
			}
			m.addFromArg(outRow, "outStride")
		}
		m.release(scale)
	}

	p.eachFewQueries(func(queries int) {
		pass := func(strips int) {
			sums := newGrid(m, queries, strips*stripVecs)
			zeroAll(m, sums...)
			m.move(p.codes, weights)
			m.move(p.panel, strip)
			m.set(steps, kv8PageTokens/kv8StepCodes)
			m.loop(steps, func() { p.step(sums) })
			addToOut(sums)
			m.addImm(strip, strips*kv8StripBytes)
			m.addImm(outCols, strips*stripRowBytes)
			m.release(slices.Concat(sums...)...)
		}
		m.loadArg(strip, "values")
		m.move(outCols, out)
		if most := k.kv8PassVecs() / stripVecs; most > 1 {
			unrolled(m, passes, func() { m.loadArg(passes, "strips") }, most, pass)
		} else {
			repeatArg(m, passes, "strips", func() { pass(1) })
		}
		for range queries {
			m.addFromArg(out, "outStride")
		}
		m.addImm(weights, queries*p.queryApart)
		m.addImm(scales, 4*kv8SlabPages*queries)
	})
}
