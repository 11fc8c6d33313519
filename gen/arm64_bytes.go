package main

func (m *arm64) loadAddress(dst gpr, src mem, base gpr) {
	m.emit("MOVWU %s, R%d", m.mem(src), dst)
	m.emit("ADD R%d<<4, R%d, R%d", dst, base, dst)
}

func (m *arm64) loadQuads(dst vreg, src mem, _ int) { m.load(dst, src) }
func (m *arm64) fillQuads(dst vreg, src mem)        { m.load(dst, src) }

func (m *arm64) xorBytes(dst, a vreg, b source) {
	m.emit("VEOR V%d.B16, V%d.B16, V%d.B16", m.register(b), a, dst)
}

func (m *arm64) subBytes(dst, a, b vreg) { m.emit("VSUB V%d.B16, V%d.B16, V%d.B16", b, a, dst) }

// nibbleTable holds the table twice, because TBL gives 0 past the end where x86 wraps.
func (m *arm64) nibbleTable(src mem) func(dst, index vreg) {
	first, second := m.newVec(), m.newVec()
	if second != first+1 {
		panic("TBL needs consecutive registers")
	}
	m.load(first, src)
	m.load(second, src)
	return func(dst, index vreg) { m.emit("VTBL V%d.B16, [V%d.B16, V%d.B16], V%d.B16", index, first, second, dst) }
}

func (m *arm64) nibbleJoiner() func(dst [2]vreg, low, high vreg) {
	return func(dst [2]vreg, low, high vreg) {
		m.word(encoding{0x0f0ca400, "sshll v%d.8h, v%d.8b, #4"}, dst[0], high)
		m.word(encoding{0x4f0ca400, "sshll2 v%d.8h, v%d.16b, #4"}, dst[1], high)
		m.word(encoding{0x0e201000, "saddw v%d.8h, v%d.8h, v%d.8b"}, dst[0], dst[0], low)
		m.word(encoding{0x4e201000, "saddw2 v%d.8h, v%d.8h, v%d.16b"}, dst[1], dst[1], low)
	}
}

func (m *arm64) addDotWords(acc, a, _ vreg, second source) {
	b := m.register(second)
	m.word(encoding{0x0e608000, "smlal v%d.4s, v%d.4h, v%d.4h"}, acc, a, b)
	m.word(encoding{0x4e608000, "smlal2 v%d.4s, v%d.8h, v%d.8h"}, acc, a, b)
}
