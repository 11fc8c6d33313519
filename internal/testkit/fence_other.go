//go:build !linux && !darwin

package testkit

import "testing"

func fenced(_ testing.TB, n int) []byte { return make([]byte, n) }
