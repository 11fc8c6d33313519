package main

// Float32 routines that walk slices once. Each mirrors a Go loop in
// internal/kernel/vec operation for operation, under the rules in dense.go.

import (
	"fmt"
	"math"
	"strings"
)

// The constants of exp. Adding expRounder rounds to an integer n and leaves
// n+127, the exponent field of 2^n, in the low bits. ln 2 is split so that n times
// the first part is exact.
const (
	expLimit   = 60
	expRounder = 1.5*(1<<23) + 127
	ln2High    = 0.693359375
	ln2Low     = math.Ln2 - ln2High
)

// floatConstants gives internal/kernel/vec the numbers that its assembly was built with.
func floatConstants(kernels []kernel) string {
	var b strings.Builder
	b.WriteString("const (\n")
	for _, c := range []struct {
		name  string
		value any
	}{
		{"lanes", floatLanes}, {"streams", streams}, {"panelCols", panelCols}, {"panelQueries", panelQueries},
		{"panelRun", panelRun}, {"lineBlocks", lineBlocks}, {"stateRounder", stateRounder}, {"deltaCols", deltaCols},
		{"expLimit", expLimit}, {"expRounder", expRounder}, {"ln2High", ln2High}, {"ln2Low", ln2Low},
	} {
		fmt.Fprintf(&b, "%s = %v\n", c.name, c.value)
	}
	return b.String() + ")\n\n" + denseShapeTable(kernels)
}

// A step handles one register's worth of elements, given where they are in each
// slice argument. part says which register of a laneSet they fall in.
type step func(at []mem, part int)

// walk runs step over all of the routine's slices, as far as the first one reaches.
func walk(m machine, k kernel, sig signature, do step) {
	var pointers []gpr
	var sizes []int
	for _, p := range sig.list() {
		if p.isSlice() {
			pointers = append(pointers, arg(m, p.name))
			sizes = append(sizes, map[string]int{"[]int8": 1, "[]uint16": 2, "[]byte": bf16Element.bytes, "[]int32": 4, "[]float32": 4}[p.typ])
		}
	}
	blocks := m.newGPR()
	m.loadLen(blocks, sig.list()[0].name)
	m.divide(blocks, floatLanes)
	m.loop(blocks, func() {
		for part := range blockBytes / k.width {
			var at []mem
			for i, p := range pointers {
				at = append(at, p.at(part*k.width/4*sizes[i]))
			}
			do(at, part)
		}
		for i, p := range pointers {
			m.addImm(p, floatLanes*sizes[i])
		}
	})
}

// mapping makes a routine from a function that sets up constants and returns the
// step. v is a register for the step to work in.
func mapping(name, doc, params string, setup func(m machine, v vreg) func(at []mem)) routine {
	sig := signature{params: params}
	return routine{name: name, doc: doc, sig: sig, body: func(m machine, k kernel) {
		do := setup(m, m.newVec())
		walk(m, k, sig, func(at []mem, _ int) { do(at) })
	}}
}

// reduction makes a routine that combines terms with op, beginning with start.
// setup returns the way to turn an element into a term.
func reduction(name, doc, result string, op binaryOp, start float32, setup func(m machine, v vreg) func()) routine {
	sig := signature{"x []float32", result}
	return routine{name: name, doc: doc, sig: sig, body: func(m machine, k kernel) {
		lanes, v := newLaneSet(m, k), m.newVec()
		for _, l := range lanes {
			m.fill(l, math.Float32bits(start))
		}
		toTerm := setup(m, v)
		walk(m, k, sig, func(at []mem, part int) {
			m.load(v, at[0])
			toTerm()
			m.op(op, lanes[part], lanes[part], v)
		})
		m.returnLane(lanes.fold(m, op, v))
	}}
}

func elementwiseRoutines() []routine {
	asIs := func(machine, vreg) func() { return func() {} }
	return []routine{
		reduction("sumBlocks", "returns the sum of x.", "float32", addF32, 0, asIs),
		reduction("maxBlocks", "returns the largest element of x.", "float32", maxF32, -math.MaxFloat32, asIs),
		reduction("sumSquareBlocks", "returns the sum of the squares of x.", "float32", addF32, 0,
			func(m machine, v vreg) func() { return func() { m.op(mulF32, v, v, v) } }),
		reduction("maxAbsBlocks", "returns the largest bit pattern in x, signs aside.", "uint32", maxU32, 0,
			func(m machine, v vreg) func() {
				magnitude := constant(m, math.MaxInt32)
				return func() { m.op(and, v, v, magnitude) }
			}),
		mapping("roundBlocks", "sets dst to x*factor, rounded to even.", "dst []int8, x []float32, factor float32", roundStep),
		mapping("scaleBlocks", "sets dst to x*factor.", "dst []float32, x []float32, factor float32", scaleStep),
		mapping("scaleIntBlocks", "sets dst to x*factor.", "dst []float32, x []int32, factor float32", scaleIntStep),
		mapping("scaleByBlocks", "sets dst to x*factor*gain.", "dst []float32, x []float32, gain []float32, factor float32", scaleByStep),
		mapping("blendBlocks", "sets dst to dst*keep + x*factor.", "dst []float32, x []float32, keep float32, factor float32", blendStep),
		mapping("clampBlocks", "limits x to the range from low to high.", "x []float32, low float32, high float32", clampStep),
		mapping("rotateBlocks", "turns each point (a, b) by its angle.", "a []float32, b []float32, cos []float32, sin []float32", rotateStep),
		mapping("expBlocks", "sets x to exp(x - shift).", "x []float32, shift float32", expStep),
		mapping("gateReLU2Blocks", "sets gate to max(gate, 0)^2 * up.", "gate []float32, up []float32", gateReLU2Step),
		mapping("gateSiLUBlocks", "sets gate to gate / (1 + exp(-gate)) * up.", "gate []float32, up []float32", gateSiLUStep),
		mapping("gateSigmoidBlocks", "sets x to x / (1 + exp(-gate)).", "x []float32, gate []float32", gateSigmoidStep),
		mapping("addProductBlocks", "adds a*b to dst.", "dst []float32, a []float32, b []float32", addProductStep),
		mapping("toHalfBlocks", "sets dst to x, saturated and rounded to even.", "dst []uint16, x []float32", toHalfStep),
		mapping("fromHalfBlocks", "sets dst to x.", "dst []float32, x []uint16", widenStep(halfElement)),
		mapping("fromBF16Blocks", "sets dst to x.", "dst []float32, x []byte", widenStep(bf16Element)),
	}
}

func roundStep(m machine, v vreg) func([]mem) {
	factor, temp := argVec(m, "factor"), m.newVec()
	return func(at []mem) {
		m.op(mulF32, v, factor, at[1])
		m.storeRounded(at[0], v, temp)
	}
}

func scaleStep(m machine, v vreg) func([]mem) {
	factor := argVec(m, "factor")
	return func(at []mem) {
		m.op(mulF32, v, factor, at[1])
		m.store(at[0], v)
	}
}

func scaleIntStep(m machine, v vreg) func([]mem) {
	factor := argVec(m, "factor")
	return func(at []mem) {
		m.load(v, at[1])
		m.intToFloat(v, v)
		m.op(mulF32, v, v, factor)
		m.store(at[0], v)
	}
}

func scaleByStep(m machine, v vreg) func([]mem) {
	factor := argVec(m, "factor")
	return func(at []mem) {
		m.op(mulF32, v, factor, at[1])
		m.op(mulF32, v, v, at[2])
		m.store(at[0], v)
	}
}

func blendStep(m machine, v vreg) func([]mem) {
	keep, factor, term := argVec(m, "keep"), argVec(m, "factor"), m.newVec()
	return func(at []mem) {
		m.op(mulF32, v, keep, at[0])
		m.op(mulF32, term, factor, at[1])
		m.op(addF32, v, v, term)
		m.store(at[0], v)
	}
}

func rotateStep(m machine, v vreg) func([]mem) {
	a, b, term := m.newVec(), m.newVec(), m.newVec()
	return func(at []mem) {
		cos, sin := at[2], at[3]
		turn := func(dst mem, along vreg, op binaryOp, across vreg) {
			m.op(mulF32, v, along, cos)
			m.op(mulF32, term, across, sin)
			m.op(op, v, v, term)
			m.store(dst, v)
		}
		m.load(a, at[0])
		m.load(b, at[1])
		turn(at[0], a, subF32, b)
		turn(at[1], b, addF32, a)
	}
}

func clampStep(m machine, v vreg) func([]mem) {
	low, high := argVec(m, "low"), argVec(m, "high")
	return func(at []mem) {
		m.op(maxF32, v, low, at[0])
		m.op(minF32, v, high, v)
		m.store(at[0], v)
	}
}

func gateReLU2Step(m machine, v vreg) func([]mem) {
	zero := constant(m, 0)
	return func(at []mem) {
		m.op(maxF32, v, zero, at[0])
		m.op(mulF32, v, v, v)
		m.op(mulF32, v, v, at[1])
		m.store(at[0], v)
	}
}

func expStep(m machine, v vreg) func([]mem) {
	shift := argVec(m, "shift")
	exp, _ := exponential(m)
	return func(at []mem) {
		m.load(v, at[0])
		m.op(subF32, v, v, shift)
		exp(v)
		m.store(at[0], v)
	}
}

func gateSiLUStep(m machine, v vreg) func([]mem) {
	gate := sigmoidGate(m, v)
	return func(at []mem) {
		gate(at[0], at[0])
		m.op(mulF32, v, v, at[1])
		m.store(at[0], v)
	}
}

func gateSigmoidStep(m machine, v vreg) func([]mem) {
	gate := sigmoidGate(m, v)
	return func(at []mem) {
		gate(at[0], at[1])
		m.store(at[0], v)
	}
}

// sigmoidGate returns a way to set v to x / (1 + exp(-gate)).
func sigmoidGate(m machine, v vreg) func(x, gate mem) {
	exp, one := exponential(m)
	numerator := m.newVec()
	return func(x, gate mem) {
		m.load(numerator, x)
		m.zero(v)
		m.op(subF32, v, v, gate)
		exp(v)
		m.op(addF32, v, v, one)
		m.op(divF32, v, numerator, v)
	}
}

func addProductStep(m machine, v vreg) func([]mem) {
	return func(at []mem) {
		m.load(v, at[1])
		m.op(mulF32, v, v, at[2])
		m.op(addF32, v, v, at[0])
		m.store(at[0], v)
	}
}

func widenStep(e element) func(machine, vreg) func([]mem) {
	return func(m machine, v vreg) func([]mem) {
		load := e.loader(m)
		return func(at []mem) {
			load(v, at[1])
			m.store(at[0], v)
		}
	}
}

// toHalfStep limits the magnitude first, unless its exponent is all ones:
// then adding one to the exponent carries into the sign, which makes a mask.
func toHalfStep(m machine, v vreg) func([]mem) {
	const largestHalf = 65504
	allButSign, exponentOne, largest := constant(m, math.MaxInt32), constant(m, 1<<23), floatConstant(m, largestHalf)
	sign, notFinite := m.newVec(), m.newVec()
	return func(at []mem) {
		m.load(v, at[1])
		m.op(andNot, sign, allButSign, v)
		m.op(and, v, v, allButSign)
		m.op(add32, notFinite, v, exponentOne)
		m.shift(rightSigned32, notFinite, notFinite, 31)
		m.op(and, notFinite, notFinite, v)
		m.op(minF32, v, largest, v)
		m.op(maxU32, v, v, notFinite)
		m.op(add32, v, v, sign)
		floats(m).storeHalves(at[0], v)
	}
}

// exponential returns a way to replace x with e^x, and its register of ones.
// It writes x as n*ln 2 + r with n an integer, and takes e^r from its Taylor
// series to the sixth power. Its fourteen registers leave AVX2 two.
func exponential(m machine) (exp func(x vreg), one vreg) {
	low, high := floatConstant(m, -expLimit), floatConstant(m, expLimit)
	log2e, rounder := floatConstant(m, math.Log2E), floatConstant(m, expRounder)
	ln2 := []vreg{floatConstant(m, ln2High), floatConstant(m, ln2Low)}
	var series []vreg // 1/6! down to 1/1!
	for _, factorial := range []float32{720, 120, 24, 6, 2, 1} {
		series = append(series, floatConstant(m, 1/factorial))
	}
	one = series[len(series)-1]
	rounded, temp := m.newVec(), m.newVec()
	return func(x vreg) {
		m.op(maxF32, x, low, x)
		m.op(minF32, x, high, x)
		m.op(mulF32, rounded, x, log2e)
		m.op(addF32, rounded, rounded, rounder)
		for _, part := range ln2 {
			m.op(subF32, temp, rounded, rounder)
			m.op(mulF32, temp, temp, part)
			m.op(subF32, x, x, temp)
		}
		sum := series[0]
		for _, coefficient := range append(series[1:], one) {
			m.op(mulF32, temp, sum, x)
			m.op(addF32, temp, temp, coefficient)
			sum = temp
		}
		m.shift(left32, rounded, rounded, 23)
		m.op(mulF32, x, sum, rounded)
	}, one
}
