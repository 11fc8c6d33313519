//go:build !unix

package regular

const noBlock = 0
