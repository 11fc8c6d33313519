package main

import (
	"fmt"
	"strings"
)

// An isa is what the kernels with the same vector registers have in common.
type isa struct {
	name      string
	arch      string
	width     int // bytes in a vector register
	registers int
	tileRows  int // rows that the batch path decodes at a time; a multiple of 4
}

// A kernel is one row of the table that everything is generated from.
type kernel struct {
	isa
	id string // its constant in internal/cpu

	// dot32 says that one instruction adds four byte products to an int32.
	// Without it, products are summed in pairs as int16.
	dot32       bool
	fields      [4]field
	tileVectors int // vectors that share one pass over a decoded tile
	minBatch    int // the fewest vectors that repay decoding a tile

	models []string // processors that choose this kernel, as llvm-mca names them
}

// A field says how to isolate one of the four two-bit codes in a byte.
type field struct {
	shift int  // first shift the byte right by this much, for good
	mask  byte // then mask it, unless this is 0
	scale int  // which leaves the code multiplied by 1<<scale
}

func allKernels() []kernel {
	var (
		avx2   = isa{name: "AVX2", arch: "amd64", width: 32, registers: 16, tileRows: 4}
		avx512 = isa{name: "AVX512", arch: "amd64", width: 64, registers: 32, tileRows: 8}
		neon   = isa{name: "NEON", arch: "arm64", width: 16, registers: 32, tileRows: 8}

		// Each scale costs an accumulator per row, and each shift an instruction.
		inPlace = [4]field{{0, 0x03, 0}, {0, 0x0c, 2}, {0, 0x30, 4}, {0, 0xc0, 6}}
		nibbles = [4]field{{0, 0x03, 0}, {0, 0x0c, 2}, {4, 0x03, 0}, {0, 0x0c, 2}}
		// SDOT is signed, so the top code cannot stay in place; NEON's byte shift needs no mask.
		signed = [4]field{{0, 0x03, 0}, {0, 0x0c, 2}, {0, 0x30, 4}, {6, 0, 0}}
	)
	return []kernel{
		{isa: avx2, id: "AVX2", fields: nibbles, tileVectors: 2, minBatch: 4, models: []string{"skylake", "znver3"}},
		{isa: avx2, id: "AVXVNNI", dot32: true, fields: nibbles, tileVectors: 3, minBatch: 3, models: []string{"alderlake"}},
		{isa: avx512, id: "AVX512", fields: nibbles, tileVectors: 3, minBatch: 3, models: []string{"skylake-avx512"}},
		{isa: avx512, id: "AVX512VNNI", dot32: true, fields: inPlace, tileVectors: 3, minBatch: 4, models: []string{"icelake-server", "znver4"}},
		{isa: neon, id: "NEON", fields: nibbles, tileVectors: 3, minBatch: 4, models: []string{"cortex-a72", "cortex-a53"}},
		{isa: neon, id: "NEONDot", dot32: true, fields: signed, tileVectors: 3, minBatch: 3, models: []string{"neoverse-n1", "neoverse-v2", "cortex-a55"}},
	}
}

func kernelsOf(arch string) (kernels []kernel) {
	for _, k := range allKernels() {
		if k.arch == arch {
			kernels = append(kernels, k)
		}
	}
	return kernels
}

// geometryTable tells the library the sizes that each kernel was generated for.
func geometryTable(kernels []kernel) string {
	var b strings.Builder
	b.WriteString("func geometryOf(k cpu.Kernel) geometry {\n")
	for _, k := range kernels {
		fmt.Fprintf(&b, "if k == cpu.%s {\nreturn geometry{groupCols: %d, tileRows: %d, tileGroups: %d, tileVectors: %d, minBatch: %d}\n}\n",
			k.id, k.groupCols(), k.tileRows, k.tileGroups(), k.tileVectors, k.minBatch)
	}
	fmt.Fprintf(&b, "panic(%s)\n}\n\n", noRoutine)
	fmt.Fprintf(&b, "const (\nstreams = %d // rows that dotRows reads side by side\n", streams)
	fmt.Fprintf(&b, "tileBytes = %d // the most that decodeTile writes\n)\n", tileBytes)
	return b.String()
}
