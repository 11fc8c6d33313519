package screen

import "syscall"

// preferLargePages asks for pages of 2 MiB, which many systems give only on request.
// With small ones, reading scattered rows is mostly waiting for their addresses.
func preferLargePages(memory []byte) {
	if len(memory) >= 4<<20 {
		_ = syscall.Madvise(memory, syscall.MADV_HUGEPAGE) // only advice
	}
}
