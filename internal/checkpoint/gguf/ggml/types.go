// Package ggml has what every reader and writer of GGUF shares: the types of
// tensors and of metadata, the encoders, and the one writer of files.
package ggml

import "fmt"

// A Type is a way to store weights in blocks, by its number in a file.
type Type uint32

// The types that can be decoded. I2S is bitnet.cpp's; PQ2 and PTQ1 are Prism's.
const (
	F32        Type = 0
	F16        Type = 1
	Q4         Type = 2
	Q4Minimums Type = 3
	Q5         Type = 6
	Q5Minimums Type = 7
	Q8         Type = 8
	Q2K        Type = 10
	Q3K        Type = 11
	Q4K        Type = 12
	Q5K        Type = 13
	Q6K        Type = 14
	IQ4NL      Type = 20
	IQ4XS      Type = 23
	BF16       Type = 30
	TQ1        Type = 34
	TQ2        Type = 35
	I2S        Type = 36
	Q1         Type = 41
	Q2         Type = 42
	PQ2        Type = 142
	PTQ1       Type = 143
)

var types = map[Type]struct {
	name                string
	blockLen, blockSize int
}{
	F32:        {"F32", 1, 4},
	F16:        {"F16", 1, 2},
	BF16:       {"BF16", 1, 2},
	Q4:         {"Q4_0", 32, 18},
	Q4Minimums: {"Q4_1", 32, 20},
	Q5:         {"Q5_0", 32, 22},
	Q5Minimums: {"Q5_1", 32, 24},
	Q8:         {"Q8_0", 32, 34},
	Q2K:        {"Q2_K", 256, 84},
	Q3K:        {"Q3_K", 256, 110},
	Q4K:        {"Q4_K", 256, 144},
	Q5K:        {"Q5_K", 256, 176},
	Q6K:        {"Q6_K", 256, 210},
	IQ4NL:      {"IQ4_NL", 32, 18},
	IQ4XS:      {"IQ4_XS", 256, 136},
	TQ1:        {"TQ1_0", 256, 54},
	TQ2:        {"TQ2_0", 256, 66},
	I2S:        {"I2_S", 128, 32},
	Q1:         {"Q1_0", 128, 18},
	Q2:         {"Q2_0", 64, 18},
	PQ2:        {"PQ2_0", 128, 34},
	PTQ1:       {"PTQ1_0", 128, 28},

	// These have only a name, for the message that refuses them.
	9: {name: "Q8_1"}, 15: {name: "Q8_K"}, 16: {name: "IQ2_XXS"}, 17: {name: "IQ2_XS"},
	18: {name: "IQ3_XXS"}, 19: {name: "IQ1_S"}, 21: {name: "IQ3_S"}, 22: {name: "IQ2_S"},
	24: {name: "I8"}, 25: {name: "I16"}, 26: {name: "I32"}, 27: {name: "I64"},
	28: {name: "F64"}, 29: {name: "IQ1_M"}, 39: {name: "MXFP4"}, 40: {name: "NVFP4"},
}

// Name returns ggml's name for the type, or "" if it is unknown.
func (t Type) Name() string { return types[t].name }

// BlockLen returns the number of weights in a block.
func (t Type) BlockLen() int { return types[t].blockLen }

// BlockSize returns the number of bytes in a block.
func (t Type) BlockSize() int { return types[t].blockSize }

// RowSize returns the number of bytes in a row of whole blocks.
func (t Type) RowSize(cols int) int { return cols / t.BlockLen() * t.BlockSize() }

// FileType returns the general.file_type that labels a file whose projections have a type that can be encoded.
func (t Type) FileType() int {
	label, ok := map[Type]int{F32: 0, F16: 1, BF16: 32, TQ2: 37, Q1: 40, Q2: 41}[t]
	if !ok {
		panic(fmt.Sprintf("ggml: no file type for %s", t.Name()))
	}
	return label
}

// The types of a metadata value.
const (
	ValueU8 = iota
	ValueI8
	ValueU16
	ValueI16
	ValueU32
	ValueI32
	ValueF32
	ValueBool
	ValueString
	ValueArray
	ValueU64
	ValueI64
	ValueF64
)
