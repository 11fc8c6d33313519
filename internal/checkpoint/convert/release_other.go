//go:build !linux

package convert

// releasePages leaves it to the system to reclaim a mapping's clean pages.
func releasePages([]byte) {}
