package main

import (
	"bytes"
	"math/bits"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

type amd64File struct{ *build.Context }

func newAMD64File() amd64File {
	f := amd64File{build.NewContext()}
	f.ConstraintExpr("!purego")
	return f
}

func (f amd64File) declare(name string, sig signature) {
	f.Function(name)
	f.Attributes(attr.NOSPLIT)
	f.SignatureExpr("func" + sig.String())
}

func (f amd64File) function(name string, sig signature, width int, body func(machine)) {
	f.declare(name, sig)
	vecs := 16
	if width == 64 {
		vecs = 32
	}
	body(&amd64{allocator: newAllocator(len(amd64GPRs()), vecs), avo: f.Context, sig: sig, width: width})
	f.VZEROUPPER() // compiled Go uses SSE, which stalls on dirty upper halves
	f.RET()
}

func (f amd64File) text() ([]byte, error) {
	file, err := f.Result()
	if err != nil {
		return nil, err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return nil, err
	}
	text, err := printer.NewGoAsm(printer.Config{}).Print(file)
	_, text, _ = bytes.Cut(text, []byte("\n")) // avo's own notice
	return append([]byte(generatedNotice), text...), err
}

// amd64 is the machine for AVX2 and AVX-512. It names physical registers,
// because one instruction has to be encoded by hand.
type amd64 struct {
	allocator
	avo   *build.Context
	sig   signature
	width int
}

// amd64GPRs leaves out AX, which is this back end's scratch, and BP and R15,
// which belong to the frame chain and the dynamic linker.
func amd64GPRs() []reg.GPPhysical {
	return []reg.GPPhysical{reg.RBX, reg.RCX, reg.RDX, reg.RSI, reg.RDI, reg.R8, reg.R9, reg.R10, reg.R11, reg.R12, reg.R13, reg.R14}
}

func (*amd64) gpr(g gpr) reg.GPPhysical { return amd64GPRs()[g] }

func (m *amd64) mem(a mem) operand.Mem { return operand.Mem{Base: m.gpr(a.base), Disp: a.offset} }

func (m *amd64) comment(format string, args ...any) { m.avo.Commentf(format, args...) }

func (m *amd64) loadArg(dst gpr, name string) {
	p := m.avo.Param(name)
	if m.sig.isSlice(name) {
		p = p.Base()
	}
	m.avo.Load(p, m.gpr(dst))
}

func (m *amd64) loadLen(dst gpr, name string) { m.avo.Load(m.avo.Param(name).Len(), m.gpr(dst)) }
func (m *amd64) set(dst gpr, value int)       { m.avo.MOVQ(operand.I32(value), m.gpr(dst)) }
func (m *amd64) move(dst, src gpr)            { m.avo.MOVQ(m.gpr(src), m.gpr(dst)) }
func (m *amd64) add(dst, src gpr)             { m.avo.ADDQ(m.gpr(src), m.gpr(dst)) }
func (m *amd64) addImm(dst gpr, value int)    { m.avo.ADDQ(operand.I32(value), m.gpr(dst)) }
func (m *amd64) prefetch(a mem)               { m.avo.PREFETCHT0(m.mem(a)) }

// prefetchCold stops at the second-level cache, which can wait for more lines at once than the first.
// On Zen 4 that reads scattered rows 1.5 times as fast.
func (m *amd64) prefetchCold(a mem) { m.avo.PREFETCHT1(m.mem(a)) }

func (m *amd64) prefetchColdSum(at mem, offset gpr) {
	m.avo.PREFETCHT1(m.mem(at).Idx(m.gpr(offset), 1))
}

func (m *amd64) addFromArg(dst gpr, name string) { m.avo.ADDQ(address(m.avo.Param(name)), m.gpr(dst)) }
func (m *amd64) load32(dst gpr, src mem)         { m.avo.MOVL(m.mem(src), m.gpr(dst).As32()) }

func (m *amd64) load64(dst gpr, src mem) { m.avo.MOVQ(m.mem(src), m.gpr(dst)) }

func (m *amd64) take16(dst, src gpr) {
	m.avo.MOVWLZX(m.gpr(src).As16(), m.gpr(dst).As32())
	m.avo.SHRQ(operand.U8(16), m.gpr(src))
}

func (m *amd64) divide(dst gpr, powerOfTwo int) {
	m.avo.SHRQ(operand.U8(bits.TrailingZeros(uint(powerOfTwo))), m.gpr(dst))
}

func (m *amd64) loop(count gpr, body func()) {
	top := m.newLabel("loop")
	m.avo.Label(top)
	body()
	m.avo.DECQ(m.gpr(count))
	m.avo.JNZ(operand.LabelRef(top))
}

func (m *amd64) ifElse(cond gpr, nonZero, zero func()) {
	otherwise, done := m.newLabel("else"), m.newLabel("done")
	m.avo.TESTQ(m.gpr(cond), m.gpr(cond))
	m.avo.JZ(operand.LabelRef(otherwise))
	nonZero()
	m.avo.JMP(operand.LabelRef(done))
	m.avo.Label(otherwise)
	zero()
	m.avo.Label(done)
}

// cpuidRoutines returns the two instructions that feature detection needs.
func cpuidRoutines() ([]byte, error) {
	f := newAMD64File()
	f.declare("cpuid", signature{"leaf, subleaf uint32", "(eax, ebx, ecx, edx uint32)"})
	f.Load(f.Param("leaf"), reg.EAX)
	f.Load(f.Param("subleaf"), reg.ECX)
	f.CPUID()
	for i, r := range []reg.Register{reg.EAX, reg.EBX, reg.ECX, reg.EDX} {
		f.Store(r, f.ReturnIndex(i))
	}
	f.RET()

	f.declare("xgetbv", signature{result: "uint32"})
	f.XORL(reg.ECX, reg.ECX)
	f.XGETBV()
	f.Store(reg.EAX, f.ReturnIndex(0))
	f.RET()
	return f.text()
}

func (m *amd64) copyWord(dst, src mem) {
	m.avo.MOVL(m.mem(src), reg.EAX)
	m.avo.MOVL(reg.EAX, m.mem(dst))
}

func (m *amd64) addWord(dst, src mem) {
	m.avo.MOVL(m.mem(src), reg.EAX)
	m.avo.ADDL(reg.EAX, m.mem(dst))
}
