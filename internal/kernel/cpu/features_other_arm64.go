//go:build !purego && !linux && !darwin && !windows

package cpu

func systemFeatures() arm { return arm{} }
