// Package filelock takes advisory locks, which end with their process however that ends.
package filelock

import "errors"

// ErrHeld is Try's error if another open file has the lock. Any other error means
// that the system or the file system has no locks.
var ErrHeld = errors.New("the file is locked")
