//go:build !purego

package cpu

import "syscall"

func hasDotProduct() bool {
	present, err := syscall.SysctlUint32("hw.optional.arm.FEAT_DotProd")
	return err == nil && present != 0
}
