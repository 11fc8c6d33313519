package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// writeVectors returns the text of each file that the command leaves in a new folder.
func writeVectors(t *testing.T, status int, args ...string) (files map[string]string, stderr string) {
	dir := filepath.Join(t.TempDir(), "new", "folder")
	_, stderr = tritc(t, status, append([]string{"vectors", "--output", dir}, args...)...)
	entries, _ := os.ReadDir(dir)
	files = map[string]string{}
	for _, entry := range entries {
		files[entry.Name()] = string(testkit.Must(os.ReadFile(filepath.Join(dir, entry.Name()))))
	}
	return files, stderr
}

func vectorsOf(t *testing.T, model, tensor string, args ...string) map[string]string {
	files, _ := writeVectors(t, exitOK, append(args, "--model", model, "--tensor", tensor)...)
	return files
}

// The specification's example is [[+1, -1, 0], [0, +1, +1]]. Package hdl simulates tb.sv.
func TestVectorsOfTheExample(t *testing.T) {
	files := vectorsOf(t, exampleFile, "w")
	first, padding, _ := strings.Cut(files["x.hex"], "\n")
	word := testkit.Must(strconv.ParseUint(first, 16, 24))
	if len(files) != 4 || len(first) != 16 || padding != strings.Repeat("0000000000000000\n", 7) {
		t.Errorf("%d files, and x.hex is\n%s", len(files), files["x.hex"])
	}
	if want := "00000000000000020000000000000001\n00000000000000000000000000000006\n"; files["w.hex"] != want {
		t.Errorf("w.hex is\n%s", files["w.hex"])
	}
	x := func(i int) int32 { return int32(int8(word >> (8 * i))) }
	if want := fmt.Sprintf("%08x\n%08x\n", uint32(x(0)-x(1)), uint32(x(1)+x(2))); files["y.hex"] != want {
		t.Errorf("y.hex is\n%swant\n%s", files["y.hex"], want)
	}
	for seed, same := range map[string]bool{"1": true, "2": false} {
		if again := vectorsOf(t, exampleFile, "w", "--seed", seed); (again["x.hex"] == files["x.hex"]) != same {
			t.Errorf("with seed %s, x.hex is\n%s", seed, again["x.hex"])
		}
	}
}

func TestVectorsOfOddTensors(t *testing.T) {
	const hostile = "a\n$system(\"{{rows}}\");"
	model := writeModel(t, "{}",
		row{hostile, tritfmt.Trit, 1, []float32{1}},
		row{"dense", tritfmt.F32, 1, []float32{1}},
		row{"grouped.scales", tritfmt.F32, 1, []float32{2}},
		row{"grouped.trits", tritfmt.Trit, 1, []float32{-1}})
	wantText(t, vectorsOf(t, model, hostile)["tb.sv"], strconv.Quote(hostile))
	wantText(t, vectorsOf(t, model, "grouped")["w.hex"], "00000000000000010000000000000000\n")

	writeVectors(t, exitUsage, model)
	invalid := conformance + "invalid/17-both-planes.trit"
	for _, c := range []struct{ path, tensor, want string }{
		{model, "absent", `"absent"`},
		{model, "dense", `"dense"`},
		{invalid, "w", "plane"},
	} {
		files, stderr := writeVectors(t, exitFailed, c.path, "--tensor", c.tensor)
		if wantText(t, stderr, c.want); len(files) != 0 {
			t.Errorf("%q left %d files", c.tensor, len(files))
		}
	}
}
