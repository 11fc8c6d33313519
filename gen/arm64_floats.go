package main

func (m *arm64) remainder(dst gpr, powerOfTwo int) { m.emit("AND $%d, R%d", powerOfTwo-1, dst) }

func (m *arm64) loadOffset(dst gpr, src mem) { m.emit("MOVD %s, R%d", m.mem(src), dst) }

func (m *arm64) prefetchSum(at mem, offset gpr) {
	m.emit("ADD R%d, R%d, R16", offset, at.base)
	m.emit("PRFM %d(R16), PLDL1KEEP", at.offset)
}

func (m *arm64) bf16Loader() func(dst vreg, src mem) { return m.loadBF16 }

func (m *arm64) loadHalves(dst vreg, src mem) {
	m.emit("FMOVD %s, F%d", m.mem(src), dst)
	m.word(encoding{0x0e217800, "fcvtl v%d.4s, v%d.4h"}, dst, dst)
}

func (m *arm64) storeHalves(dst mem, src vreg) {
	m.word(encoding{0x0e216800, "fcvtn v%d.4h, v%d.4s"}, src, src)
	m.emit("FMOVD F%d, %s", src, m.mem(dst))
}

func (m *arm64) swapRuns(dst, src vreg, n int) {
	if n == 4 {
		m.emit("VREV64 V%d.S4, V%d.S4", src, dst)
		return
	}
	m.moveDown(dst, src, n) // which rotates
}
