package sysmem

import (
	"syscall"
	"unsafe"
)

// Large returns n zeros, and asks the system to back them with huge pages if they fill half of one.
// Memory that is soon touched all over then takes far fewer faults, and is read faster.
func Large[T float32 | uint16 | byte](n int64) []T {
	const hugePage = 2 << 20
	s := make([]T, n)
	size := uintptr(n) * unsafe.Sizeof(*new(T))
	if size < hugePage/2 {
		return s
	}
	// The advice covers the neighbours in the same huge pages too, which are mostly blocks like
	// this one. A block of about one huge page would otherwise seldom contain a whole one.
	start := uintptr(unsafe.Pointer(unsafe.SliceData(s)))
	from := start &^ (hugePage - 1)
	to := (start + size + hugePage - 1) &^ (hugePage - 1)
	_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, from, to-from, syscall.MADV_HUGEPAGE) // it is only advice
	return s
}
