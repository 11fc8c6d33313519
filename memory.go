package tritfmt

import (
	"encoding/binary"
	"unsafe"
)

// This file holds every use of package unsafe in this package.

const cacheLine = 64

func asBytes(s []int8) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s))
}

// viewAs views aligned scratch as 32-bit values.
func viewAs[T int32 | float32](s []int8) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(s))), len(s)/4)
}

// asFloat32s views little-endian bytes as floats, if the host's byte order and
// the bytes' alignment allow it.
func asFloat32s(b []byte) ([]float32, bool) {
	if len(b) == 0 {
		return nil, true
	}
	p := unsafe.Pointer(unsafe.SliceData(b))
	if uintptr(p)%4 != 0 || binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		return nil, false
	}
	return unsafe.Slice((*float32)(p), len(b)/4), true
}

// alignLine returns n elements of buf that start a cache line.
// buf must have cacheLine elements to spare.
func alignLine(buf []int8, n int) []int8 {
	skip := -uintptr(unsafe.Pointer(unsafe.SliceData(buf))) % cacheLine
	return buf[skip:][:n]
}
