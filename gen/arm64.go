package main

import (
	"bytes"
	"fmt"
	"math/bits"
)

type arm64File struct{ out *bytes.Buffer }

func newARM64File() arm64File {
	return arm64File{bytes.NewBufferString(generatedNotice + "\n//go:build !purego\n\n#include \"textflag.h\"\n")}
}

func (f arm64File) text() ([]byte, error) { return f.out.Bytes(), nil }

func (f arm64File) function(name string, sig signature, _ int, body func(machine)) {
	m := &arm64{allocator: newAllocator(arm64GPRs, int(scratchVec)), out: f.out, sig: sig, offsets: map[string]int{}}
	size := 0
	place := func(name string, bytes, align int) {
		size += -size & (align - 1)
		m.offsets[name] = size
		size += bytes
	}
	for _, p := range sig.list() {
		switch {
		case p.isSlice():
			place(p.name, 24, 8)
		case p.typ == "int":
			place(p.name, 8, 8)
		default:
			place(p.name, 4, 4)
		}
	}
	if sig.result != "" {
		place("ret", 4, 8)
	}
	fmt.Fprintf(f.out, "\n// func %s%s\nTEXT ·%s(SB), NOSPLIT, $0-%d\n", name, sig, name, size)
	body(m)
	m.emit("RET")
}

// arm64 is the machine for NEON.
type arm64 struct {
	allocator
	out     *bytes.Buffer
	sig     signature
	offsets map[string]int // of the arguments and the result
}

// Routines get R0 to R15 and V0 to V30. R16, R17 and V31 are this back end's
// scratch, and the registers that Go reserves all lie above those.
const (
	arm64GPRs       = 16
	scratchVec vreg = 31
)

func (m *arm64) emit(format string, args ...any) { fmt.Fprintf(m.out, "\t"+format+"\n", args...) }
func (m *arm64) label(name string)               { fmt.Fprintf(m.out, "\n%s:\n", name) }

func (m *arm64) comment(format string, args ...any) {
	m.out.WriteString("\n")
	m.emit("// "+format, args...)
}

func (*arm64) mem(a mem) string { return fmt.Sprintf("%d(R%d)", a.offset, a.base) }

func (m *arm64) slot(name, suffix string, skip int) string {
	return fmt.Sprintf("%s%s+%d(FP)", name, suffix, m.offsets[name]+skip)
}

func (m *arm64) loadArg(dst gpr, name string) {
	suffix := ""
	if m.sig.isSlice(name) {
		suffix = "_base"
	}
	m.emit("MOVD %s, R%d", m.slot(name, suffix, 0), dst)
}

func (m *arm64) loadLen(dst gpr, name string) { m.emit("MOVD %s, R%d", m.slot(name, "_len", 8), dst) }
func (m *arm64) set(dst gpr, value int)       { m.emit("MOVD $%d, R%d", value, dst) }
func (m *arm64) move(dst, src gpr)            { m.emit("MOVD R%d, R%d", src, dst) }
func (m *arm64) add(dst, src gpr)             { m.emit("ADD R%d, R%d", src, dst) }
func (m *arm64) addImm(dst gpr, value int)    { m.emit("ADD $%d, R%d", value, dst) }
func (m *arm64) prefetch(a mem)               { m.emit("PRFM %s, PLDL1KEEP", m.mem(a)) }

// prefetchCold goes all the way, since an in-order core would stall on the second-level cache.
func (m *arm64) prefetchCold(a mem)                 { m.prefetch(a) }
func (m *arm64) prefetchColdSum(at mem, offset gpr) { m.prefetchSum(at, offset) }

func (m *arm64) addFromArg(dst gpr, name string) {
	m.emit("MOVD %s, R16", m.slot(name, "", 0))
	m.emit("ADD R16, R%d", dst)
}

func (m *arm64) load32(dst gpr, src mem) { m.emit("MOVWU %s, R%d", m.mem(src), dst) }

func (m *arm64) load64(dst gpr, src mem) { m.emit("MOVD %s, R%d", m.mem(src), dst) }

func (m *arm64) take16(dst, src gpr) {
	m.emit("AND $0xffff, R%d, R%d", src, dst)
	m.emit("LSR $16, R%d", src)
}

func (m *arm64) divide(dst gpr, powerOfTwo int) {
	m.emit("LSR $%d, R%d", bits.TrailingZeros(uint(powerOfTwo)), dst)
}

func (m *arm64) loop(count gpr, body func()) {
	top := m.newLabel("loop")
	m.label(top)
	body()
	m.emit("SUBS $1, R%d", count)
	m.emit("BNE %s", top)
}

func (m *arm64) ifElse(cond gpr, nonZero, zero func()) {
	otherwise, done := m.newLabel("else"), m.newLabel("done")
	m.emit("CBZ R%d, %s", cond, otherwise)
	nonZero()
	m.emit("B %s", done)
	m.label(otherwise)
	zero()
	m.label(done)
}

func (m *arm64) copyWord(dst, src mem) {
	m.emit("MOVWU %s, R16", m.mem(src))
	m.emit("MOVW R16, %s", m.mem(dst))
}

func (m *arm64) addWord(dst, src mem) {
	m.emit("MOVWU %s, R16", m.mem(src))
	m.emit("MOVWU %s, R17", m.mem(dst))
	m.emit("ADDW R16, R17")
	m.emit("MOVW R17, %s", m.mem(dst))
}
