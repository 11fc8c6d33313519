package convert

import "syscall"

// releasePages drops a file mapping's pages from the process's resident set.
// They stay in the page cache and come back when touched.
func releasePages(mapping []byte) { _ = syscall.Madvise(mapping, syscall.MADV_DONTNEED) }
