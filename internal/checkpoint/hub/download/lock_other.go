//go:build !(linux || darwin || freebsd || netbsd || openbsd)

package download

import "os"

// tryLock takes no lock here. Two downloads of one blob write the same bytes at
// the same offsets, so at worst one of them fails to rename it.
func tryLock(*os.File) bool { return true }
