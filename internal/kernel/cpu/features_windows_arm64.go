//go:build !purego

package cpu

import "syscall"

func systemFeatures() arm {
	const armV82DotProduct = 43 // PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE
	query := syscall.NewLazyDLL("kernel32.dll").NewProc("IsProcessorFeaturePresent")
	if query.Find() != nil {
		return arm{}
	}
	present, _, _ := query.Call(armV82DotProduct)
	return arm{dotProduct: uint32(present) != 0}
}
