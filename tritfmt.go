// Package tritfmt reads, writes, verifies and multiplies with .trit files, the
// container for ternary (1.58-bit) language models.
//
// A ternary matrix is stored as bit planes. Each 64 columns of a row are one
// beat of 16 bytes: a word that marks the +1 weights, then a word that marks
// the -1 weights. The kernels read those bytes where they are mapped.
//
// [Open] maps a file and [File.Verify] checks its payload. [File.Matrix],
// [File.Grouped] and [File.Dense] lend views that multiply on the calling
// goroutine, and an [Engine] multiplies batches on several. A [Writer] makes files.
//
// Every result, integer or float, is the same on every CPU, with every kernel
// and for any number of workers.
//
// Bad data is an error. A caller's mistake, such as a slice of the wrong
// length or a view used after [File.Close], is a panic that says so.
//
// The purego build tag leaves out all assembly.
package tritfmt

//go:generate go run -C gen . -root ..

import (
	"strconv"

	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
)

// A DType is the way a tensor's elements are stored.
type DType uint8

// The element types, with the values that a file stores for them.
const (
	F32  DType = 0 // IEEE 754 single precision
	Trit DType = 1 // -1, 0 or +1, in beats
	BF16 DType = 2 // the upper half of an F32
)

// String returns "f32", "trit" or "bf16".
func (t DType) String() string {
	switch t {
	case F32:
		return "f32"
	case Trit:
		return "trit"
	case BF16:
		return "bf16"
	}
	return "dtype(" + strconv.Itoa(int(t)) + ")"
}

// elementBytes is the size of one element of a dense type.
func (t DType) elementBytes() int {
	if t == BF16 {
		return 2
	}
	return 4
}

// A Tensor describes one tensor of a file. It is a plain value that borrows
// nothing; goroutines may share one that none of them changes.
type Tensor struct {
	Name   string  // 1 to 1024 bytes of UTF-8; untrusted, so quote it before printing
	Type   DType   // how the elements are stored
	Shape  []int   // one to four dimensions, outermost first; [rows, columns] for Trit
	Scale  float32 // a ternary weight is Scale times its trit; unused by dense types
	Offset int64   // where the data starts, from the start of the file
	Size   int64   // the length of the data in bytes
}

const (
	beatCols    = ternary.BeatCols  // 64
	beatBytes   = ternary.BeatBytes // 16
	colsPerByte = ternary.ColsPerByte

	// maxCols is the widest row whose sum always fits an int32: 2^24 * 128 does not.
	maxCols = 1<<24 - 1
)
