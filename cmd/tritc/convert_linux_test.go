package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func TestMemoryDoesNotFollowAMatrixWithScaleGroups(t *testing.T) {
	skipUnlessMeasuring(t)
	// Two blocks of ones, with scales that BF16 does not hold, and then a hole.
	// The matrix is twice the limit.
	const rows, cols, blockSize, limit = 1 << 16, 12 << 10, 18, 96
	ones := bytes.Repeat([]byte{0xaa}, blockSize-2)
	start := append(append(append([]byte{1, 0x3c}, ones...), 3, 0x3c), ones...)
	file := ct.GGUF(map[string]any{"general.architecture": "qwen3"}, ct.Tensor{Name: "output.weight", Type: "Q2_0", Shape: []int{rows, cols}, Data: start})
	dir := ct.Folder(t, ct.Files{"m.gguf": file})
	testkit.Check(t, os.Truncate(filepath.Join(dir, "m.gguf"), int64(len(file)-len(start)+rows*cols/64*blockSize)))
	output := filepath.Join(dir, "m.trit")
	wantPeak(t, limit, "convert", "--input", dir, "--output", output)
	stdout, _ := tritc(t, exitOK, "info", "--json", output)
	wantText(t, stdout, `"scale_bytes":50331648`)
}
