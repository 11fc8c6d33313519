//go:build unix

package regular

import "syscall"

// noBlock keeps open from waiting for a writer on a named pipe.
const noBlock = syscall.O_NONBLOCK
