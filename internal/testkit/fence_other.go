//go:build !linux && !darwin

package testkit

import "testing"

func fenced(_ testing.TB, n int) []byte { return make([]byte, n) }

func lostPage(t testing.TB) []byte {
	t.Skip("a mapped file cannot be made to shrink here")
	return nil
}
