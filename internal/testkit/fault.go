package testkit

import (
	"runtime"
	"runtime/debug"
	"testing"
)

// IsFault reports whether a recovered value is a memory fault with an address.
func IsFault(recovered any) bool {
	_, ok := recovered.(interface{ Addr() uintptr })
	return ok
}

// NeedFaultAddresses skips the test where a read past the end of a shrunken
// file looks like a nil pointer, as it does under some emulators. It asks the
// system directly, so that a broken guard in the project cannot cause the skip.
func NeedFaultAddresses(t testing.TB) {
	t.Helper()
	lost := lostPage(t)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); !IsFault(r) {
			t.Skipf("reading a truncated mapping gives %v here, not a fault with an address", r)
		}
	}()
	runtime.KeepAlive(lost[0])
}
