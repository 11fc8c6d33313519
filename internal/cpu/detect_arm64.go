//go:build !purego

package cpu

func detect() []Kernel {
	if hasDotProduct() {
		return []Kernel{NEONDot, NEON}
	}
	return []Kernel{NEON} // part of every arm64 processor
}
