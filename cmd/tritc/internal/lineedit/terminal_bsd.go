//go:build darwin || dragonfly || freebsd || netbsd || openbsd

package lineedit

import "syscall"

const getTermios, setTermios = syscall.TIOCGETA, syscall.TIOCSETA
