//go:build !linux

package sysmem

// Limit returns 0: on this system the limit is not known.
func Limit() int64 { return 0 }
