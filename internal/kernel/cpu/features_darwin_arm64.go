//go:build !purego

package cpu

import "syscall"

func systemFeatures() arm {
	has := func(feature string) bool {
		present, err := syscall.SysctlUint32("hw.optional.arm." + feature)
		return err == nil && present != 0
	}
	return arm{dotProduct: has("FEAT_DotProd"), i8mm: has("FEAT_I8MM")}
}
