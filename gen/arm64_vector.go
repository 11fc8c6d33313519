package main

import "fmt"

// An encoding is an instruction that Go's assembler lacks. Its syntax is Arm's,
// with a verb for each register: destination, first source, second source.
type encoding struct {
	bits   uint32
	syntax string
}

// word emits the instruction, with its mnemonic beside it.
func (m *arm64) word(e encoding, registers ...vreg) {
	var numbers []any
	for i, r := range registers {
		if r < 0 || r > 31 {
			panic(fmt.Sprintf("no register V%d", r))
		}
		e.bits |= uint32(r) << [...]int{0, 5, 16}[i]
		numbers = append(numbers, int(r))
	}
	m.emit("WORD $0x%08x // %s", e.bits, fmt.Sprintf(e.syntax, numbers...))
}

func sameSize(bits uint32, mnemonic, lanes string) encoding {
	return encoding{bits, mnemonic + " v%d." + lanes + ", v%d." + lanes + ", v%d." + lanes}
}

// register returns s in a register, loading it if need be.
func (m *arm64) register(s source) vreg {
	if v, ok := s.(vreg); ok {
		return v
	}
	m.copyVec(scratchVec, s)
	return scratchVec
}

func (m *arm64) zero(v vreg) { m.emit("VMOVI $0, V%d.B16", v) }

func (m *arm64) fill(dst vreg, bits uint32) {
	m.emit("MOVD $0x%08x, R16", bits)
	m.emit("VDUP R16, V%d.S4", dst)
}

func (m *arm64) fillFromArg(dst vreg, name string) { m.fillFromAddress(dst, m.slot(name, "", 0)) }
func (m *arm64) fillFrom(dst vreg, src mem) {
	if src.offset == 0 {
		m.emit("VLD1R (R%d), [V%d.S4]", src.base, dst)
		return
	}
	m.fillFromAddress(dst, m.mem(src))
}

func (m *arm64) fillFromAddress(dst vreg, address string) {
	m.emit("FMOVS %s, F%d", address, dst)
	m.emit("VDUP V%d.S[0], V%d.S4", dst, dst)
}

func (m *arm64) load(dst vreg, src mem) { m.emit("FMOVQ %s, F%d", m.mem(src), dst) }

func (m *arm64) copyVec(dst vreg, src source) {
	switch src := src.(type) {
	case vreg:
		m.emit("VMOV V%d.B16, V%d.B16", src, dst)
	case mem:
		m.load(dst, src)
	case indexed:
		m.word(encoding{0x3ce06800, "ldr q%d, [x%d, x%d]"}, dst, vreg(src.base), vreg(src.index))
	}
}

func (m *arm64) pick(dst vreg, window mem, pattern source) {
	m.load(dst, window)
	m.op(lookUp8, dst, dst, pattern)
}

func (m *arm64) loadQuad(dst vreg, src mem, _ int) { m.load(dst, src) }
func (m *arm64) store(dst mem, src vreg)           { m.emit("FMOVQ F%d, %s", src, m.mem(dst)) }
func (m *arm64) load4(dst vreg, src mem)           { m.load(dst, src) }
func (m *arm64) store4(dst mem, src vreg)          { m.store(dst, src) }
func (m *arm64) storeLane(dst mem, src vreg)       { m.emit("FMOVS F%d, %s", src, m.mem(dst)) }
func (m *arm64) returnLane(src vreg)               { m.emit("FMOVS F%d, %s", src, m.slot("ret", "", 0)) }

func (m *arm64) op(op binaryOp, dst, a vreg, second source) {
	b := m.register(second)
	named, ok := map[binaryOp]struct{ mnemonic, lanes string }{
		and: {"VAND", "B16"}, add8: {"VADD", "B16"}, add16: {"VADD", "H8"},
		sub16: {"VSUB", "H8"}, evens32: {"VUZP1", "S4"}, odds32: {"VUZP2", "S4"},
		add32: {"VADD", "S4"}, sub32: {"VSUB", "S4"}, maxU32: {"VUMAX", "S4"},
		zipLow8: {"VZIP1", "B16"}, zipHigh8: {"VZIP2", "B16"}, zipLow64: {"VZIP1", "D2"}, zipHigh64: {"VZIP2", "D2"},
	}[op]
	if ok {
		m.emit("%s V%d.%[5]s, V%[3]d.%[5]s, V%[4]d.%[5]s", named.mnemonic, b, a, dst, named.lanes)
		return
	}
	if op == andNot {
		a, b = b, a // BIC complements its second source
	}
	m.word(map[binaryOp]encoding{
		andNot:   sameSize(0x4e601c00, "bic", "16b"),
		average8: sameSize(0x6e200400, "uhadd", "16b"),
		lookUp8:  {0x4e000000, "tbl v%d.16b, { v%d.16b }, v%d.16b"},
		addF32:   sameSize(0x4e20d400, "fadd", "4s"),
		subF32:   sameSize(0x4ea0d400, "fsub", "4s"),
		mulF32:   sameSize(0x6e20dc00, "fmul", "4s"),
		divF32:   sameSize(0x6e20fc00, "fdiv", "4s"),
		maxF32:   sameSize(0x4e20f400, "fmax", "4s"),
		minF32:   sameSize(0x4ea0f400, "fmin", "4s"),
	}[op], dst, a, b)
}

func (m *arm64) shift(op shiftOp, dst, src vreg, bits int) {
	signed := func(laneBits int, lanes string) {
		if bits < 1 || bits > laneBits {
			panic(fmt.Sprintf("cannot shift %d-bit lanes by %d", laneBits, bits))
		}
		syntax := fmt.Sprintf("sshr v%%d.%s, v%%d.%s, #%d", lanes, lanes, bits)
		m.word(encoding{0x4f000400 | uint32(2*laneBits-bits)<<16, syntax}, dst, src)
	}
	switch op {
	case right8:
		m.emit("VUSHR $%d, V%d.B16, V%d.B16", bits, src, dst)
	case rightSigned16:
		signed(16, "8h")
	case rightSigned32:
		signed(32, "4s")
	case left32:
		m.emit("VSHL $%d, V%d.S4, V%d.S4", bits, src, dst)
	}
}

func (m *arm64) moveDown(dst, src vreg, n int) {
	m.emit("VEXT $%d, V%d.B16, V%d.B16, V%d.B16", n, src, src, dst)
}

func (m *arm64) dot32(acc, codes vreg, x source) {
	m.word(encoding{0x4e809400, "sdot v%d.4s, v%d.16b, v%d.16b"}, acc, codes, m.register(x))
}

// dotElement is dot32 with the same four activations in every lane: those of the given lane of x.
func (m *arm64) dotElement(acc, codes, x vreg, lane int) {
	bits := uint32(0x4f80e000 | lane&1<<21 | lane>>1<<11)
	m.word(encoding{bits, fmt.Sprintf("sdot v%%d.4s, v%%d.16b, v%%d.4b[%d]", lane)}, acc, codes, x)
}

// zipWords interleaves the 32-bit lanes of a and b. high may be one of them.
func (m *arm64) zipWords(low, high, a, b vreg) {
	m.emit("VZIP1 V%d.S4, V%d.S4, V%d.S4", b, a, low)
	m.emit("VZIP2 V%d.S4, V%d.S4, V%d.S4", b, a, high)
}

// dotPairs takes a and b as two rows of eight bytes each, and adds their four dot
// products to acc: a's first row with both of b's, and then a's second.
func (m *arm64) dotPairs(acc, a, b vreg) {
	m.word(encoding{0x4e80a400, "smmla v%d.4s, v%d.16b, v%d.16b"}, acc, a, b)
}

// dotHalf multiplies the low or high eight bytes into an int16 sum, or starts one.
func (m *arm64) dotHalf(sum vreg, start, high bool, codes, x vreg) {
	if sum == codes || sum == x {
		panic("one half would overwrite an operand of the other")
	}
	bits, mnemonic, lanes := uint32(0x0e208000), "smlal", "8b"
	if start {
		bits, mnemonic = 0x0e20c000, "smull"
	}
	if high {
		bits, mnemonic, lanes = bits|1<<30, mnemonic+"2", "16b"
	}
	m.word(encoding{bits, mnemonic + " v%d.8h, v%d." + lanes + ", v%d." + lanes}, sum, codes, x)
}

func (m *arm64) dot16(dst, codes vreg, x source) {
	in := m.register(x)
	m.dotHalf(dst, true, false, codes, in)
	m.dotHalf(dst, false, true, codes, in)
}

func (m *arm64) addDot16(acc, codes, temp vreg, x source) {
	m.orderedDot16([]vreg{acc, acc}, false, codes, temp, x)
}

func (m *arm64) orderedDot16(sum []vreg, start bool, codes, _ vreg, x source) {
	in := m.register(x)
	m.dotHalf(sum[0], start, false, codes, in)
	m.dotHalf(sum[1], start, true, codes, in)
}

func (m *arm64) mergeOrdered(sum []vreg) {
	m.emit("VADDP V%d.H8, V%d.H8, V%d.H8", sum[1], sum[0], sum[0])
}

func (m *arm64) pairSummer() func(dst, src vreg) {
	return func(dst, src vreg) { m.word(encoding{0x4e602800, "saddlp v%d.4s, v%d.8h"}, dst, src) }
}

func (m *arm64) evenWidener() func(dst, src vreg) {
	return func(dst, src vreg) {
		m.word(encoding{0x0e612800, "xtn v%d.4h, v%d.4s"}, dst, src)
		m.word(encoding{0x0f10a400, "sshll v%d.4s, v%d.4h, #0"}, dst, dst)
	}
}

func (m *arm64) sum4(v [4]vreg, _ vreg) {
	for _, pair := range [][2]vreg{{v[0], v[1]}, {v[2], v[3]}, {v[0], v[2]}} {
		m.emit("VADDP V%d.S4, V%d.S4, V%d.S4", pair[1], pair[0], pair[0])
	}
}

func (m *arm64) addLaneTo(dst mem, src vreg, lane int) {
	m.emit("VMOV V%d.S[%d], R16", src, lane)
	m.emit("MOVWU %s, R17", m.mem(dst))
	m.emit("ADDW R16, R17")
	m.emit("MOVW R17, %s", m.mem(dst))
}

func (m *arm64) loadBF16(dst vreg, src mem) {
	m.emit("FMOVD %s, F%d", m.mem(src), dst)
	m.word(encoding{0x2e613800, "shll v%d.4s, v%d.4h, #16"}, dst, dst)
}

func (m *arm64) intToFloat(dst, src vreg) {
	m.word(encoding{0x4e21d800, "scvtf v%d.4s, v%d.4s"}, dst, src)
}

func (m *arm64) storeRounded(dst mem, src, _ vreg) {
	m.word(encoding{0x4e21a800, "fcvtns v%d.4s, v%d.4s"}, src, src)
	m.word(encoding{0x0e612800, "xtn v%d.4h, v%d.4s"}, src, src)
	m.word(encoding{0x0e212800, "xtn v%d.8b, v%d.8h"}, src, src)
	m.storeLane(dst, src)
}
