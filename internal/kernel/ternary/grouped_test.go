package ternary

// Most of this package is tested through the root package's Engine.

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// Quantizing never gives -128, so it is put into the prepared input by hand.
func TestKernelGroupedMinus128(t *testing.T) {
	const rows, cols = 8, 1024
	ones, zeros := slices.Repeat([]byte{0xff}, 8), make([]byte, 8)
	plusRow := slices.Repeat(slices.Concat(ones, zeros), cols/BeatCols)
	minusRow := slices.Repeat(slices.Concat(zeros, ones), cols/BeatCols)
	trits := Matrix{Data: slices.Repeat(slices.Concat(plusRow, minusRow), rows/2), Rows: rows, Cols: cols}
	one := binary.LittleEndian.AppendUint32(make([]byte, 0, 4+ScaleWindowBytes), math.Float32bits(1))
	g := NewGrouped(trits, Scales{Data: one, Size: 4}, cols)

	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		var j *GroupedJob
		// The prepared input is overwritten after each step of the job.
		j = NewGroupedJob(NewKernel(k), 1, func(tasks int, _ int64, task func(worker, index int)) {
			for i := range tasks {
				task(0, i)
			}
			for chunk := range slices.Chunk(AsBytes(j.batch.x), j.batch.chunkBytes) {
				blocks := len(chunk) / preparedBeatBytes * 2
				codes := slices.Repeat([]byte{0x80}, blocks*blockCols)
				minusSums := slices.Repeat(binary.LittleEndian.AppendUint32(nil, 128*blockCols), blocks)
				copy(chunk, slices.Concat(codes, minusSums, slices.Repeat(one, blocks)))
			}
		})
		for _, vectors := range []int{1, 3} {
			y := make([]float32, vectors*rows)
			j.Add(&g, y)
			j.Run(make([]float32, vectors*cols))
			want := slices.Repeat([]float32{-128 * cols, 128 * cols}, len(y)/2)
			if !slices.Equal(y, want) {
				t.Errorf("%d vectors give %v, want %v", vectors, y, want)
			}
		}
	})
}
