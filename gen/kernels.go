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

	passRows    int // streams that a pass decodes together; see passStreams
	orderedRegs int // see machine.orderedDot16

	// inOrder says that some of its cores cannot reorder instructions, so that
	// work on several rows must be interleaved and loads must come early.
	inOrder bool
}

// A kernel is one row of the table that everything is generated from.
type kernel struct {
	isa
	id      string // its constant in internal/kernel/cpu
	extends string // the kernel whose routines it shares, tiles aside

	// dot32 says that one instruction adds four byte products to an int32.
	// Without it, products are summed in pairs as int16.
	dot32  bool
	fields [4]field // for one vector

	// A large batch goes through tiles, or through tables if tileRegs is 0.
	tileRegs           int  // registers that a step of a tile fills, with a row in each 32-bit lane
	tileVectors        int  // vectors that are multiplied with them at a time
	groupedTileVectors int  // the same with scale groups
	tilePairs          bool // one instruction multiplies two rows with two vectors

	models []string // processors that choose this kernel, as llvm-mca names them
}

func allKernels() []kernel {
	var (
		avx2   = isa{name: "AVX2", arch: "amd64", width: 32, registers: 16, passRows: 1, orderedRegs: 1}
		avx512 = isa{name: "AVX512", arch: "amd64", width: 64, registers: 32, passRows: 2, orderedRegs: 1}
		neon   = isa{name: "NEON", arch: "arm64", width: 16, registers: 32, passRows: 2, orderedRegs: 2, inOrder: true}
	)
	return []kernel{
		{isa: avx2, id: "AVX2", fields: nibbles, models: []string{"skylake", "znver3"}},
		{isa: avx2, id: "AVXVNNI", dot32: true, fields: nibbles, tileRegs: 2, tileVectors: 6, groupedTileVectors: 6, models: []string{"alderlake"}},
		{isa: avx512, id: "AVX512", fields: nibbles, tileRegs: 2, tileVectors: 12, groupedTileVectors: 6, models: []string{"skylake-avx512"}},
		{isa: avx512, id: "AVX512VNNI", dot32: true, fields: inPlace, tileRegs: 2, tileVectors: 12, groupedTileVectors: 6, models: []string{"icelake-server", "znver4"}},
		{isa: neon, id: "NEON", fields: neon.fewPlaces(), models: []string{"cortex-a72", "cortex-a53"}},
		{isa: neon, id: "NEONDot", dot32: true, fields: belowSign, tileRegs: 4, tileVectors: 5, groupedTileVectors: 3, models: []string{"neoverse-n1", "cortex-a55"}},
		{isa: neon, id: "NEONI8MM", extends: "NEONDot", dot32: true, fields: belowSign, tileRegs: 4, tileVectors: 4, groupedTileVectors: 4, tilePairs: true, models: []string{"neoverse-v2", "cortex-a510"}},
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
		fmt.Fprintf(&b, "if k == cpu.%s {\nreturn geometry{\n", k.id)
		fmt.Fprintf(&b, "width: %d, passRows: %d, allStreamsVectors: %d, passVectors: %d, groupedVectors: %d,\n", k.width, k.passRows, k.allStreamsVectors(), k.passVectors(), k.groupedVectors())
		if k.tileRegs > 0 {
			fmt.Fprintf(&b, "tileRows: %d, tileBeats: %d, tileVectors: %d, groupedTileVectors: %d, tileBlockBytes: %d,\n", k.tileRows(), k.tileBeats(), k.tileVectors, k.groupedTileVectors, k.tileBlockBytes())
		}
		b.WriteString("}\n}\n")
	}
	fmt.Fprintf(&b, "panic(%s)\n}\n\n", noRoutine)
	return b.String()
}
