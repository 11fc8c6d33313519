//go:build !purego

package cpu

import (
	"slices"
	"testing"
)

func TestKernelsNeedTheSystemToo(t *testing.T) {
	everything := x86{^uint32(0), ^uint32(0), ^uint32(0), ^uint32(0), zmmState | 1}
	for name, c := range map[string]struct {
		change func(*x86)
		want   []Kernel
	}{
		"everything":      {func(*x86) {}, []Kernel{AVX512VNNI, AVX512, AVXVNNI, AVX2}},
		"no ZMM state":    {func(c *x86) { c.xcr0 = 7 }, []Kernel{AVXVNNI, AVX2}},
		"no YMM state":    {func(c *x86) { c.xcr0 = 3 }, nil},
		"no OSXSAVE":      {func(c *x86) { c.leaf1ECX &^= osxsave }, nil},
		"no F16C":         {func(c *x86) { c.leaf1ECX &^= f16c }, nil},
		"AVX only":        {func(c *x86) { c.leaf7EBX = 0 }, nil},
		"Skylake server":  {func(c *x86) { c.leaf7ECX, c.leaf7Sub1EAX = 0, 0 }, []Kernel{AVX512, AVX2}},
		"Knights Landing": {func(c *x86) { c.leaf7EBX, c.leaf7Sub1EAX = avx2|avx512F, 0 }, []Kernel{AVX2}},
	} {
		registers := everything
		if c.change(&registers); !slices.Equal(registers.kernels(), c.want) {
			t.Errorf("%s: got %v, want %v", name, registers.kernels(), c.want)
		}
	}
}
