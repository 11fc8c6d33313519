package main

import "github.com/mmcloughlin/avo/operand"

func (m *amd64) loadAddress(dst gpr, src mem, base gpr) {
	m.avo.MOVLQZX(m.mem(src), m.gpr(dst))
	m.avo.SHLQ(operand.U8(4), m.gpr(dst))
	m.add(dst, base)
}

func (m *amd64) loadQuads(dst vreg, src mem, apart int) {
	m.load4(dst, src)
	for quad := 1; quad < m.width/quadBytes; quad++ {
		from := m.mem(src.base.at(src.offset + quad*apart))
		if m.evex() {
			m.avo.VINSERTI32X4(operand.U8(quad), from, m.vec(dst), m.vec(dst))
		} else {
			m.avo.VINSERTI128(operand.U8(quad), from, m.vec(dst), m.vec(dst))
		}
	}
}

func (m *amd64) fillQuads(dst vreg, src mem) {
	if m.evex() {
		m.avo.VBROADCASTI32X4(m.mem(src), m.vec(dst))
		return
	}
	m.avo.VBROADCASTI128(m.mem(src), m.vec(dst))
}

func (m *amd64) xorBytes(dst, a vreg, b source) {
	if m.evex() {
		m.avo.VPXORD(m.source(b), m.vec(a), m.vec(dst))
		return
	}
	m.avo.VPXOR(m.source(b), m.vec(a), m.vec(dst))
}

func (m *amd64) subBytes(dst, a, b vreg) { m.avo.VPSUBB(m.vec(b), m.vec(a), m.vec(dst)) }

func (m *amd64) nibbleTable(src mem) func(dst, index vreg) {
	table := m.newVec()
	m.fillQuads(table, src)
	return func(dst, index vreg) { m.avo.VPSHUFB(m.vec(index), m.vec(table), m.vec(dst)) }
}

func (m *amd64) nibbleJoiner() func(dst [2]vreg, low, high vreg) {
	oneAndSixteen := constant(m, 0x10011001)
	return func(dst [2]vreg, low, high vreg) {
		for i, zip := range []binaryOp{zipLow8, zipHigh8} {
			m.op(zip, dst[i], low, high)
			m.dot16(dst[i], oneAndSixteen, dst[i])
		}
	}
}

func (m *amd64) addDotWords(acc, a, temp vreg, b source) {
	m.avo.VPMADDWD(m.source(b), m.vec(a), m.vec(temp))
	m.op(add32, acc, acc, temp)
}
