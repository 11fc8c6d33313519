package sysmem

import (
	"syscall"
	"unsafe"
)

// Large returns n zeros, and asks the system to back them with huge pages.
// Memory that is soon touched all over then takes far fewer faults.
func Large[T float32 | uint16 | byte](n int64) []T {
	const hugePage = 2 << 20
	s := make([]T, n)
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), uintptr(n)*unsafe.Sizeof(*new(T)))
	if skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(s))) % hugePage); len(bytes)-skip >= hugePage {
		_ = syscall.Madvise(bytes[skip:][:(len(bytes)-skip)/hugePage*hugePage], syscall.MADV_HUGEPAGE) // it is only advice
	}
	return s
}
