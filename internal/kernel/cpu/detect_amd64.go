//go:build !purego

package cpu

func cpuid(leaf, subleaf uint32) (eax, ebx, ecx, edx uint32)
func xgetbv() uint32

// x86 holds the registers that decide which kernels can run.
type x86 struct {
	leaf1ECX, leaf7EBX, leaf7ECX, leaf7Sub1EAX uint32
	xcr0                                       uint32 // the register state that the system saves
}

const (
	osxsave, avx, f16c                    = 1 << 27, 1 << 28, 1 << 29          // leaf 1, ECX
	avx2                                  = 1 << 5                             // leaf 7, EBX
	avx512F, avx512DQ, avx512BW, avx512VL = 1 << 16, 1 << 17, 1 << 30, 1 << 31 // leaf 7, EBX
	avx512VNNI                            = 1 << 11                            // leaf 7, ECX
	avxVNNI                               = 1 << 4                             // leaf 7, subleaf 1, EAX
	ymmState, zmmState                    = 0x06, 0xe6                         // XCR0
)

func detect() []Kernel {
	if maxLeaf, _, _, _ := cpuid(0, 0); maxLeaf < 7 {
		return nil
	}
	var c x86
	if _, _, c.leaf1ECX, _ = cpuid(1, 0); c.leaf1ECX&osxsave != 0 {
		c.xcr0 = xgetbv()
	}
	var maxSubleaf uint32
	if maxSubleaf, c.leaf7EBX, c.leaf7ECX, _ = cpuid(7, 0); maxSubleaf >= 1 {
		c.leaf7Sub1EAX, _, _, _ = cpuid(7, 1)
	}
	return c.kernels()
}

// kernels trusts XCR0 on every system. macOS turns AVX-512 state on only at
// first use, so there it gets AVX2, which also avoids the versions that lose
// mask registers on a signal.
func (c x86) kernels() (kernels []Kernel) {
	has := func(register, bits uint32) bool { return register&bits == bits }
	if !has(c.leaf1ECX, osxsave|avx|f16c) || !has(c.xcr0, ymmState) || !has(c.leaf7EBX, avx2) {
		return nil
	}
	if has(c.xcr0, zmmState) && has(c.leaf7EBX, avx512F|avx512DQ|avx512BW|avx512VL) {
		if has(c.leaf7ECX, avx512VNNI) {
			kernels = append(kernels, AVX512VNNI)
		}
		kernels = append(kernels, AVX512)
	}
	if has(c.leaf7Sub1EAX, avxVNNI) {
		kernels = append(kernels, AVXVNNI)
	}
	return append(kernels, AVX2)
}
