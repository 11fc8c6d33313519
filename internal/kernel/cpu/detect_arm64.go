//go:build !purego

package cpu

func detect() []Kernel { return systemFeatures().kernels() }

// arm holds the optional instructions that decide which kernels can run.
type arm struct{ dotProduct, i8mm bool }

func (c arm) kernels() []Kernel {
	switch {
	case c.dotProduct && c.i8mm:
		return []Kernel{NEONI8MM, NEONDot, NEON}
	case c.dotProduct:
		return []Kernel{NEONDot, NEON}
	}
	return []Kernel{NEON} // part of every arm64 processor
}
