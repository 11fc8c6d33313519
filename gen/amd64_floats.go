package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func (m *amd64) remainder(dst gpr, powerOfTwo int) { m.avo.ANDQ(operand.I32(powerOfTwo-1), m.gpr(dst)) }

func (m *amd64) loadOffset(dst gpr, src mem) { m.avo.MOVQ(m.mem(src), m.gpr(dst)) }

func (m *amd64) prefetchSum(at mem, offset gpr) { m.avo.PREFETCHT0(m.mem(at).Idx(m.gpr(offset), 1)) }

// bf16Loader widens with a shuffle, whose pattern for lane i is first + i*step.
func (m *amd64) bf16Loader() func(dst vreg, src mem) {
	pattern := func(first, step uint32) vreg {
		v, temp := m.newVec(), m.newVec()
		defer m.release(temp)
		m.avo.MOVQ(operand.U64(0x0706050403020100), reg.RAX)
		m.avo.VMOVQ(reg.RAX, xmm(v))
		m.avo.MOVQ(operand.U64(0x0f0e0d0c0b0a0908), reg.RAX)
		m.avo.VPINSRQ(operand.U8(1), reg.RAX, xmm(v), xmm(v))
		m.avo.VPMOVZXBD(xmm(v), m.vec(v))
		m.fill(temp, step)
		m.avo.VPMULLD(m.vec(temp), m.vec(v), m.vec(v))
		m.fill(temp, first)
		m.op(add32, v, v, temp)
		return v
	}
	if m.evex() {
		words := pattern(31, 1<<16) // word 31, which the load has cleared, and then word i
		return func(dst vreg, src mem) {
			m.avo.VMOVUPS(m.mem(src), ymm(dst))
			m.avo.VPERMW(m.vec(dst), m.vec(words), m.vec(dst))
		}
	}
	bytes := pattern(0x01008080, 0x02020000) // two zeros, and then bytes 2i and 2i+1
	return func(dst vreg, src mem) {
		m.avo.VBROADCASTI128(m.mem(src), m.vec(dst))
		m.avo.VPSHUFB(m.vec(bytes), m.vec(dst), m.vec(dst))
	}
}

func (m *amd64) loadHalves(dst vreg, src mem) { m.avo.VCVTPH2PS(m.mem(src), m.vec(dst)) }

func (m *amd64) storeHalves(dst mem, src vreg) {
	const nearestEven = 0
	m.avo.VCVTPS2PH(operand.U8(nearestEven), m.vec(src), m.mem(dst))
}

func (m *amd64) swapRuns(dst, src vreg, n int) {
	const neighbours, pairs = operand.U8(0b10_11_00_01), operand.U8(0b01_00_11_10)
	from, to := m.vec(src), m.vec(dst)
	switch {
	case n == 4:
		m.avo.VPSHUFD(neighbours, from, to)
	case n == 8:
		m.avo.VPSHUFD(pairs, from, to)
	case !m.evex():
		m.avo.VPERM2F128(operand.U8(1), from, from, to)
	case n == 16:
		m.avo.VSHUFF32X4(neighbours, from, from, to)
	default:
		m.avo.VSHUFF32X4(pairs, from, from, to)
	}
}
