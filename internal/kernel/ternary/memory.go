package ternary

// This file holds every use of package unsafe in this package.

import (
	"slices"
	"unsafe"
)

// CacheLine is the size of a cache line.
const CacheLine = 64

// AsBytes views int8s as bytes.
func AsBytes(s []int8) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s))
}

// viewAs views aligned scratch as 32-bit values.
func viewAs[T int32 | float32](s []int8) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(s))), len(s)/4)
}

// AlignLine returns n elements of buffer that start a cache line.
// buffer must have CacheLine elements to spare.
func AlignLine(buffer []int8, n int) []int8 {
	skip := -uintptr(unsafe.Pointer(unsafe.SliceData(buffer))) % CacheLine
	return buffer[skip:][:n]
}

// growAligned returns n elements of *buffer that start a cache line, and grows it if need be.
func growAligned(buffer *[]int8, n int) []int8 {
	*buffer = slices.Grow((*buffer)[:0], n+CacheLine)
	return AlignLine((*buffer)[:n+CacheLine], n)
}
