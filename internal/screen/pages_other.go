//go:build !linux

package screen

func preferLargePages([]byte) {}
