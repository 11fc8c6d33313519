//go:build linux || darwin || freebsd || netbsd || openbsd

package download

import (
	"errors"
	"os"
	"syscall"
)

// tryLock locks f until it is closed. It is false only if someone else has the
// lock: on a file system without locks, the hash is the only guard.
func tryLock(f *os.File) bool {
	return !errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}
