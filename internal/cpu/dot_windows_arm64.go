//go:build !purego

package cpu

import "syscall"

func hasDotProduct() bool {
	const armV82DotProduct = 43 // PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE
	query := syscall.NewLazyDLL("kernel32.dll").NewProc("IsProcessorFeaturePresent")
	if query.Find() != nil {
		return false
	}
	present, _, _ := query.Call(armV82DotProduct)
	return uint32(present) != 0
}
