package testkit

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"unsafe"
)

// Terminal returns a pseudo-terminal for the length of the test: the side
// of the keyboard and the screen, and the side that a program has.
func Terminal(t testing.TB) (person, program *os.File) {
	person, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		t.Skip("no pseudo-terminals here:", err)
	}
	t.Cleanup(func() { _ = person.Close() })
	var number uint32 // 0 unlocks the terminal; then it receives the terminal's number
	for _, request := range []uintptr{syscall.TIOCSPTLCK, syscall.TIOCGPTN} {
		if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, person.Fd(), request, uintptr(unsafe.Pointer(&number))); errno != 0 {
			t.Skip("no pseudo-terminals here:", errno)
		}
	}
	program, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	Check(t, err)
	t.Cleanup(func() { _ = program.Close() })
	return person, program
}
