//go:build !purego && !linux && !darwin && !windows

package cpu

func hasDotProduct() bool { return false }
