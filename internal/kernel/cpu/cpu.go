// Package cpu says which kernels this processor and operating system can run.
// When in doubt it leaves a kernel out.
package cpu

import "sync"

// A Kernel is a set of routines for one level of one instruction set.
type Kernel uint8

// The kernels of every architecture.
const (
	Generic Kernel = iota
	AVX2
	AVXVNNI
	AVX512
	AVX512VNNI
	NEON
	NEONDot
	NEONI8MM
)

// String returns the name that users know the kernel by.
func (k Kernel) String() string {
	return [...]string{
		Generic: "generic", AVX2: "avx2", AVXVNNI: "avxvnni", AVX512: "avx512",
		AVX512VNNI: "avx512vnni", NEON: "neon", NEONDot: "neondot", NEONI8MM: "neoni8mm",
	}[k]
}

var usable = sync.OnceValue(func() []Kernel { return append(detect(), Generic) })

// Usable returns the kernels that can run here, best first and Generic last.
// The slice is shared; do not change it.
func Usable() []Kernel { return usable() }

// Best returns the fastest usable kernel.
func Best() Kernel { return usable()[0] }

// Find returns the usable kernel with the given name; the empty name means the best.
func Find(name string) (Kernel, bool) {
	for _, k := range usable() {
		if name == "" || name == k.String() {
			return k, true
		}
	}
	return Generic, false
}
