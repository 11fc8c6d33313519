package main

import (
	"fmt"
	"math"
	"slices"
)

type (
	gpr  int // a general register, by its place in the back end's list
	vreg int // a vector register, by its number

	// A mem is the address base + offset.
	mem struct {
		base   gpr
		offset int
	}

	// An indexed is the address base + index.
	indexed struct{ base, index gpr }

	// A source is a vreg, or the address of a vector.
	source interface{ isSource() }
)

func (vreg) isSource()    {}
func (mem) isSource()     {}
func (indexed) isSource() {}

func (g gpr) at(offset int) mem { return mem{g, offset} }

// A binaryOp works lane by lane, on lanes of the size in its name.
type binaryOp int

const (
	and    binaryOp = iota
	andNot          // ^a & b
	add8
	average8 // unsigned; used only where the sum is even, so rounding does not matter
	lookUp8  // within each 128 bits, the bytes of a that b numbers
	add16
	sub16
	add32
	sub32
	maxU32
	zipLow8 // within each 128 bits, interleave the low or high halves of a and b
	zipHigh8
	zipLow64
	zipHigh64
	evens32 // within each 128 bits, the even or odd lanes of a and then those of b
	odds32
	addF32
	subF32
	mulF32
	divF32
	maxF32 // NaN if b is
	minF32 // NaN if b is
)

type shiftOp int

const (
	right8 shiftOp = iota // the bits that enter a byte are zero on arm64, but junk on amd64
	rightSigned16
	rightSigned32
	left32
)

// A machine is what a routine is written against. Destinations come first.
// Registers are handed out explicitly, and running out is an error: there are
// no spills for a reader to discover later.
type machine interface {
	scalarUnit
	vectorUnit
	newGPR() gpr
	newVec() vreg
	release(...vreg)
	spareVecs() int
	comment(format string, args ...any)
}

type scalarUnit interface {
	loadArg(dst gpr, name string) // an int, or a slice's address
	loadLen(dst gpr, name string)
	set(dst gpr, value int)
	move(dst, src gpr)
	add(dst, src gpr)
	addImm(dst gpr, value int)
	divide(dst gpr, powerOfTwo int)
	addFromArg(dst gpr, name string)
	load32(dst gpr, src mem) // unsigned
	load64(dst gpr, src mem)
	// These take 32 bits through a general register, which leaves the vector units free.
	copyWord(dst, src mem)
	addWord(dst, src mem)
	// take16 moves the lowest 16 bits of src to dst, and shifts the others down.
	take16(dst, src gpr)
	prefetch(mem)
	// prefetchCold is for a line that must come from memory, and is read only once.
	prefetchCold(mem)
	prefetchColdSum(at mem, offset gpr)
	// loop runs body count times, at least once, and uses up count.
	loop(count gpr, body func())
	// ifElse runs one of two bodies according to whether cond is non-zero.
	ifElse(cond gpr, nonZero, zero func())
}

type vectorUnit interface {
	zero(vreg)
	fill(dst vreg, bits uint32) // every 32-bit lane
	fillFromArg(dst vreg, name string)
	fillFrom(dst vreg, src mem)
	load(dst vreg, src mem)
	copyVec(dst vreg, src source)
	// loadQuad loads four 32-bit lanes into the given 128 bits. Loading the first clears the others.
	loadQuad(dst vreg, src mem, quad int)
	// pick gathers bytes from a window of 16 as lookUp8 does, with zeros for 0xff.
	// On AVX-512 the window is 32 bytes, and the pattern is a register that numbers 16-bit words.
	pick(dst vreg, window mem, pattern source)
	store(dst mem, src vreg)
	op(op binaryOp, dst, a vreg, b source)
	shift(op shiftOp, dst, src vreg, bits int)
	// moveDown brings bytes [n, 2n) of src to the bottom of dst; the rest is junk.
	moveDown(dst, src vreg, n int)
	storeLane(dst mem, src vreg) // the lowest 32 bits
	returnLane(src vreg)

	// These multiply bytes: codes, below 128 on arm64, by signed activations.
	// Which products meet in an int16 is up to the back end.
	dot32(acc, codes vreg, x source)          // four adjacent products to each int32
	dot16(dst, codes vreg, x source)          // two products to each int16
	addDot16(acc, codes, temp vreg, x source) // temp may be codes
	// orderedDot16 adds to an int16 sum, or starts one, that takes isa.orderedRegs
	// registers. After mergeOrdered, its first register has adjacent products in each lane.
	orderedDot16(sum []vreg, start bool, codes, temp vreg, x source)
	mergeOrdered(sum []vreg)
	// pairSummer returns a way to add adjacent int16s into int32s.
	// It may claim a register for a constant.
	pairSummer() func(dst, src vreg)
	// evenWidener returns a way to widen the even int16s to int32. It may claim a register.
	evenWidener() func(dst, src vreg)
	// sum4 leaves the totals of four int32 vectors in the first four lanes of v[0].
	sum4(v [4]vreg, temp vreg)
	addLaneTo(dst mem, src vreg, lane int) // one of the first four int32s
	load4(dst vreg, src mem)               // the first four lanes
	store4(dst mem, src vreg)

	intToFloat(dst, src vreg)
	// storeRounded stores floats in [-128, 127] as int8, ties to even. It destroys src.
	storeRounded(dst mem, src, temp vreg)
}

// An allocator is the part of a machine that hands out registers and labels.
type allocator struct {
	gprs, maxGPRs int
	free          []vreg
	labels        int
}

func newAllocator(gprs, vecs int) allocator {
	a := allocator{maxGPRs: gprs}
	for v := range vreg(vecs) {
		a.free = append(a.free, v)
	}
	return a
}

func (a *allocator) newGPR() gpr {
	if a.gprs++; a.gprs > a.maxGPRs {
		panic("out of general registers")
	}
	return gpr(a.gprs - 1)
}

func (a *allocator) newVec() vreg {
	if len(a.free) == 0 {
		panic("out of vector registers")
	}
	v := a.free[0]
	a.free = a.free[1:]
	return v
}

func (a *allocator) release(vecs ...vreg) {
	a.free = append(a.free, vecs...)
	slices.Sort(a.free)
}

func (a *allocator) spareVecs() int { return len(a.free) }

func (a *allocator) newLabel(kind string) string {
	a.labels++
	return fmt.Sprint(kind, a.labels)
}

// The rest are shorthands that routines share.

func arg(m machine, name string) gpr {
	g := m.newGPR()
	m.loadArg(g, name)
	return g
}

func newVecs(m machine, n int) []vreg {
	vecs := make([]vreg, n)
	for i := range vecs {
		vecs[i] = m.newVec()
	}
	return vecs
}

func zeroAll(m machine, vecs ...[]vreg) {
	for _, v := range slices.Concat(vecs...) {
		m.zero(v)
	}
}

func constant(m machine, bits uint32) vreg {
	v := m.newVec()
	m.fill(v, bits)
	return v
}

func byteConstant(m machine, b byte) vreg     { return constant(m, uint32(b)*0x01010101) }
func floatConstant(m machine, f float32) vreg { return constant(m, math.Float32bits(f)) }

func argVec(m machine, name string) vreg {
	v := m.newVec()
	m.fillFromArg(v, name)
	return v
}

// repeatArg runs body as often as the named argument says, counting in counter.
func repeatArg(m machine, counter gpr, name string, body func()) {
	m.loadArg(counter, name)
	m.loop(counter, body)
}

func newGPRs(m machine, n int) []gpr {
	gprs := make([]gpr, n)
	for i := range gprs {
		gprs[i] = m.newGPR()
	}
	return gprs
}

// spread points pointers[i] at first + i*apart.
func spread(m machine, pointers []gpr, first, apart gpr) {
	for i, p := range pointers {
		if m.move(p, first); i > 0 {
			m.add(p, apart)
		}
		first = p
	}
}

func advance(m machine, bytes int, pointers ...gpr) {
	for _, p := range pointers {
		m.addImm(p, bytes)
	}
}

// operands returns the addresses as they are, or for an in-order core, loaded into the temps.
func operands[A source](m machine, k kernel, addresses []A, temps []vreg) (sources []source) {
	for i, a := range addresses {
		if sources = append(sources, a); k.inOrder {
			m.copyVec(temps[i], a)
			sources[i] = temps[i]
		}
	}
	return sources
}

// opEach applies op to each element of a and its counterparts.
func opEach[B source](m machine, op binaryOp, dst, a []vreg, b []B) {
	for i := range a {
		m.op(op, dst[i], a[i], b[i])
	}
}
