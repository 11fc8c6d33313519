//go:build !purego

package cpu

import (
	"encoding/binary"
	"os"
)

// hasDotProduct reads the auxiliary vector, because the ID registers trap on old kernels.
func hasDotProduct() bool {
	const hwcap, asimddp = 16, 1 << 20
	auxv, _ := os.ReadFile("/proc/self/auxv") // unreadable means no
	for ; len(auxv) >= 16; auxv = auxv[16:] {
		if binary.LittleEndian.Uint64(auxv) == hwcap {
			return binary.LittleEndian.Uint64(auxv[8:])&asimddp != 0
		}
	}
	return false
}
