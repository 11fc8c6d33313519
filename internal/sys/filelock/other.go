//go:build !(linux || darwin || freebsd || netbsd || openbsd)

package filelock

import (
	"errors"
	"os"
)

// Try takes no lock on this system.
func Try(*os.File) error { return errors.ErrUnsupported }
