//go:build !linux

package sysmem

// Limit returns 0: on this system the limit is not known.
func Limit() int64 { return 0 }

// Large returns n zeros.
func Large[T float32 | uint16 | byte](n int64) []T { return make([]T, n) }
