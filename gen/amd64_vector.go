package main

import (
	"encoding/binary"

	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func sized(v vreg, width int) reg.Physical {
	spec := map[int]reg.Spec{16: reg.S128, 32: reg.S256, 64: reg.S512}[width]
	return reg.Vector.Lookup(reg.Index(v), spec)
}

func xmm(v vreg) reg.Physical { return sized(v, 16) }
func ymm(v vreg) reg.Physical { return sized(v, 32) }

func (m *amd64) vec(v vreg) reg.Physical { return sized(v, m.width) }

func (m *amd64) source(s source) operand.Op {
	switch a := s.(type) {
	case mem:
		return m.mem(a)
	case indexed:
		return m.mem(a.base.at(0)).Idx(m.gpr(a.index), 1)
	}
	return m.vec(s.(vreg))
}

// evex says whether the routine may use, and for some instructions needs, AVX-512 encodings.
func (m *amd64) evex() bool { return m.width == 64 }

func address(c gotypes.Component) operand.Mem {
	basic, err := c.Resolve()
	if err != nil {
		panic(err)
	}
	return basic.Addr
}

func (m *amd64) zero(v vreg) { m.avo.VXORPS(xmm(v), xmm(v), xmm(v)) }

func (m *amd64) fill(dst vreg, bits uint32) {
	m.avo.MOVL(operand.U32(bits), reg.EAX)
	m.avo.VMOVD(reg.EAX, xmm(dst))
	m.avo.VPBROADCASTD(xmm(dst), m.vec(dst))
}

func (m *amd64) fillFromArg(dst vreg, name string) {
	m.avo.VBROADCASTSS(address(m.avo.Param(name)), m.vec(dst))
}

func (m *amd64) fillFrom(dst vreg, src mem)   { m.avo.VBROADCASTSS(m.mem(src), m.vec(dst)) }
func (m *amd64) load(dst vreg, src mem)       { m.copyVec(dst, src) }
func (m *amd64) copyVec(dst vreg, src source) { m.avo.VMOVUPS(m.source(src), m.vec(dst)) }
func (m *amd64) store(dst mem, src vreg)      { m.avo.VMOVUPS(m.vec(src), m.mem(dst)) }
func (m *amd64) load4(dst vreg, src mem)      { m.avo.VMOVUPS(m.mem(src), xmm(dst)) }
func (m *amd64) store4(dst mem, src vreg)     { m.avo.VMOVUPS(xmm(src), m.mem(dst)) }
func (m *amd64) storeLane(dst mem, src vreg)  { m.avo.VMOVSS(xmm(src), m.mem(dst)) }
func (m *amd64) returnLane(src vreg)          { m.avo.VMOVSS(xmm(src), address(m.avo.ReturnIndex(0))) }
func (m *amd64) intToFloat(dst, src vreg)     { m.avo.VCVTDQ2PS(m.vec(src), m.vec(dst)) }

func (m *amd64) loadQuad(dst vreg, src mem, quad int) {
	if quad == 0 {
		m.load4(dst, src)
		return
	}
	if m.evex() {
		m.avo.VINSERTI32X4(operand.U8(quad), m.mem(src), m.vec(dst), m.vec(dst))
		return
	}
	m.avo.VINSERTI128(operand.U8(quad), m.mem(src), m.vec(dst), m.vec(dst))
}

func (m *amd64) pick(dst vreg, window mem, pattern source) {
	if m.evex() {
		m.avo.VMOVUPS(m.mem(window), ymm(dst)) // which clears word 31, the one that 0xffff numbers
		m.avo.VPERMW(m.vec(dst), m.source(pattern), m.vec(dst))
		return
	}
	m.fillQuads(dst, window)
	m.op(lookUp8, dst, dst, pattern)
}

func (m *amd64) op(op binaryOp, dst, a vreg, b source) {
	c := m.avo
	emit := map[binaryOp]func(...operand.Op){
		and: c.VPANDD, andNot: c.VPANDND, add8: c.VPADDB, average8: c.VPAVGB,
		lookUp8: c.VPSHUFB,
		add16:   c.VPADDW, sub16: c.VPSUBW, add32: c.VPADDD, sub32: c.VPSUBD, maxU32: c.VPMAXUD,
		zipLow8: c.VPUNPCKLBW, zipHigh8: c.VPUNPCKHBW, zipLow64: c.VPUNPCKLQDQ, zipHigh64: c.VPUNPCKHQDQ,
		addF32: c.VADDPS, subF32: c.VSUBPS, mulF32: c.VMULPS, divF32: c.VDIVPS, maxF32: c.VMAXPS, minF32: c.VMINPS,
	}[op]
	switch {
	case op == evens32:
		c.VSHUFPS(operand.U8(0b10_00_10_00), m.source(b), m.vec(a), m.vec(dst))
	case op == odds32:
		c.VSHUFPS(operand.U8(0b11_01_11_01), m.source(b), m.vec(a), m.vec(dst))
	case op == and && !m.evex():
		c.VPAND(m.source(b), m.vec(a), m.vec(dst))
	case op == andNot && !m.evex():
		c.VPANDN(m.source(b), m.vec(a), m.vec(dst))
	default:
		emit(m.source(b), m.vec(a), m.vec(dst))
	}
}

func (m *amd64) shift(op shiftOp, dst, src vreg, bits int) {
	c := m.avo
	emit := map[shiftOp]func(...operand.Op){right8: c.VPSRLW, rightSigned16: c.VPSRAW, rightSigned32: c.VPSRAD, left32: c.VPSLLD}[op]
	emit(operand.U8(bits), m.vec(src), m.vec(dst))
}

func (m *amd64) moveDown(dst, src vreg, n int) {
	switch {
	case n == 32:
		m.avo.VEXTRACTI64X4(operand.U8(1), m.vec(src), ymm(dst))
	case n == 16 && m.evex():
		m.avo.VEXTRACTI32X4(operand.U8(1), ymm(src), xmm(dst))
	case n == 16:
		m.avo.VEXTRACTI128(operand.U8(1), ymm(src), xmm(dst))
	default:
		m.avo.VPSRLDQ(operand.U8(n), xmm(src), xmm(dst))
	}
}

func (m *amd64) dot32(acc, codes vreg, x source) {
	if m.evex() {
		m.avo.VPDPBUSD(m.source(x), m.vec(codes), m.vec(acc))
		return
	}
	// Go assembles VPDPBUSD only as EVEX, which faults on a CPU that has AVX-VNNI
	// without AVX-512. This is VEX.256.66.0F38.W0 50 /r.
	var rm, mod byte
	var tail []byte
	switch x := x.(type) {
	case vreg:
		rm, mod = byte(x), 0b11
	case mem:
		rm, mod = byte(m.gpr(x.base).PhysicalIndex()), 0b10
		if rm&7 == 4 {
			tail = []byte{0x24} // R12 can be a base only through a SIB byte
		}
		tail = binary.LittleEndian.AppendUint32(tail, uint32(x.offset))
	}
	r, vvvv := byte(acc), byte(codes)
	code := []byte{0xc4, ^r>>3&1<<7 | 1<<6 | ^rm>>3&1<<5 | 0b00010, ^vvvv&15<<3 | 0b101, 0x50, mod<<6 | r&7<<3 | rm&7}
	m.comment("VPDPBUSD %s, %s, %s (VEX)", m.source(x).Asm(), m.vec(codes).Asm(), m.vec(acc).Asm())
	m.raw(append(code, tail...))
}

// raw emits machine code four bytes to a line where it can.
func (m *amd64) raw(code []byte) {
	for ; len(code) >= 4; code = code[4:] {
		m.avo.Instruction(&ir.Instruction{Opcode: "LONG", Operands: []operand.Op{operand.U32(binary.LittleEndian.Uint32(code))}})
	}
	for _, b := range code {
		m.avo.Instruction(&ir.Instruction{Opcode: "BYTE", Operands: []operand.Op{operand.U8(b)}})
	}
}

func (m *amd64) dot16(dst, codes vreg, x source) {
	m.avo.VPMADDUBSW(m.source(x), m.vec(codes), m.vec(dst))
}

func (m *amd64) addDot16(acc, codes, temp vreg, x source) {
	m.dot16(temp, codes, x)
	m.op(add16, acc, acc, temp)
}

func (m *amd64) orderedDot16(sum []vreg, start bool, codes, temp vreg, x source) {
	if start {
		m.dot16(sum[0], codes, x)
	} else {
		m.addDot16(sum[0], codes, temp, x)
	}
}

func (*amd64) mergeOrdered([]vreg) {}

func (m *amd64) pairSummer() func(dst, src vreg) {
	ones := constant(m, 0x00010001)
	return func(dst, src vreg) { m.avo.VPMADDWD(m.vec(ones), m.vec(src), m.vec(dst)) }
}

func (m *amd64) evenWidener() func(dst, src vreg) {
	oneAndZero := constant(m, 1)
	return func(dst, src vreg) { m.avo.VPMADDWD(m.vec(oneAndZero), m.vec(src), m.vec(dst)) }
}

// sum4 transposes as it adds, so that the steps across 128-bit lanes are shared.
func (m *amd64) sum4(v [4]vreg, temp vreg) {
	merge := func(low, high func(...operand.Op), a, b vreg) {
		high(m.vec(b), m.vec(a), m.vec(temp))
		low(m.vec(b), m.vec(a), m.vec(a))
		m.op(add32, a, a, temp)
	}
	merge(m.avo.VPUNPCKLDQ, m.avo.VPUNPCKHDQ, v[0], v[1])
	merge(m.avo.VPUNPCKLDQ, m.avo.VPUNPCKHDQ, v[2], v[3])
	merge(m.avo.VPUNPCKLQDQ, m.avo.VPUNPCKHQDQ, v[0], v[2])
	for n := m.width / 2; n >= 16; n /= 2 {
		m.moveDown(temp, v[0], n)
		m.avo.VPADDD(sized(temp, n), sized(v[0], n), sized(v[0], n))
	}
}

func (m *amd64) addLaneTo(dst mem, src vreg, lane int) {
	m.avo.VPEXTRD(operand.U8(lane), xmm(src), reg.EAX)
	m.avo.ADDL(reg.EAX, m.mem(dst))
}

func (m *amd64) storeRounded(dst mem, src, temp vreg) {
	m.avo.VCVTPS2DQ(m.vec(src), m.vec(src)) // Go leaves MXCSR at round to nearest even
	if m.evex() {
		m.avo.VPMOVSDB(m.vec(src), m.mem(dst))
		return
	}
	m.moveDown(temp, src, 16)
	m.avo.VPACKSSDW(xmm(temp), xmm(src), xmm(src))
	m.avo.VPACKSSWB(xmm(src), xmm(src), xmm(src))
	m.avo.VMOVQ(xmm(src), m.mem(dst))
}

// dealQuads puts the even runs of so many quads from a and b in low, and the odd runs in high.
func (m *amd64) dealQuads(low, high, a, b vreg, quads int) {
	even, odd := 0b10_00_10_00, 0b11_01_11_01
	switch {
	case !m.evex():
		m.avo.VPERM2I128(operand.U8(0x31), m.vec(b), m.vec(a), m.vec(high))
		m.avo.VPERM2I128(operand.U8(0x20), m.vec(b), m.vec(a), m.vec(low))
		return
	case quads == 2:
		even, odd = 0b01_00_01_00, 0b11_10_11_10
	}
	m.avo.VSHUFI32X4(operand.U8(odd), m.vec(b), m.vec(a), m.vec(high))
	m.avo.VSHUFI32X4(operand.U8(even), m.vec(b), m.vec(a), m.vec(low))
}
