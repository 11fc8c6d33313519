//go:build linux || darwin

package testkit

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func fenced(t testing.TB, n int) []byte {
	page := os.Getpagesize()
	all, err := syscall.Mmap(-1, 0, n+2*page, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Munmap(all) })
	inner := all[page : page+n : page+n]
	if err := syscall.Mprotect(inner, syscall.PROT_READ|syscall.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	return inner
}

// lostPage returns a mapped page with no file behind it.
func lostPage(t testing.TB) []byte {
	empty, err := os.Create(filepath.Join(t.TempDir(), "empty"))
	Check(t, err)
	defer func() { _ = empty.Close() }()
	page, err := syscall.Mmap(int(empty.Fd()), 0, os.Getpagesize(), syscall.PROT_READ, syscall.MAP_SHARED)
	Check(t, err)
	t.Cleanup(func() { _ = syscall.Munmap(page) })
	return page
}
