package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

const (
	testdata    = "../../testdata/"
	conformance = testdata + "conformance/"
	exampleFile = conformance + "valid/example.trit"
)

// tritc runs a command line, and fails unless it exits with the status given.
func tritc(t *testing.T, status int, args ...string) (stdout, stderr string) {
	t.Helper()
	return piped(t, status, "", args...)
}

// piped is tritc with the given standard input.
func piped(t *testing.T, status int, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, messages strings.Builder
	if got := run(args, strings.NewReader(stdin), &out, &messages); got != status {
		t.Fatalf("tritc %q exited with %d, want %d: %s", args, got, status, &messages)
	}
	return out.String(), messages.String()
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func wantJSON(t *testing.T, text, want string) {
	t.Helper()
	var got, wanted any
	testkit.Check(t, json.Unmarshal([]byte(text), &got))
	testkit.Check(t, json.Unmarshal([]byte(want), &wanted))
	if !reflect.DeepEqual(got, wanted) {
		t.Errorf("got %s\nwant %s", text, want)
	}
}

// A row is a tensor of one row, for writeModel.
type row struct {
	name   string
	dtype  tritfmt.DType
	scale  float32
	values []float32
}

func writeModel(t *testing.T, config string, rows ...row) string {
	t.Helper()
	var table []tritfmt.Tensor
	for _, r := range rows {
		table = append(table, tritfmt.Tensor{Name: r.name, Type: r.dtype, Shape: []int{1, len(r.values)}})
	}
	path := filepath.Join(t.TempDir(), "m.trit")
	w, err := tritfmt.Create(path, []byte(config), table)
	testkit.Check(t, err)
	for _, r := range rows {
		testkit.Check(t, w.Begin(r.name, r.scale))
		if r.dtype != tritfmt.Trit {
			testkit.Check(t, w.WriteFloats(r.values))
			continue
		}
		var trits []int8
		for _, v := range r.values {
			trits = append(trits, int8(v))
		}
		testkit.Check(t, w.WriteTrits(trits))
	}
	testkit.Check(t, w.Close())
	return path
}

func TestEveryCommandHasHelpAndIsDocumented(t *testing.T) {
	overview, _ := tritc(t, exitOK, "--help")
	synopses, manual := oneLine(string(ct.ReadFile(t, "../../docs/commands.md"))), ""
	for _, pattern := range []string{"docs/*.md", "docs/reference/*.md", "hdl/README.md"} {
		for _, page := range testkit.Must(filepath.Glob("../../" + pattern)) {
			manual += string(ct.ReadFile(t, page))
		}
	}
	for _, cmd := range commands() {
		wantText(t, overview, cmd.name, cmd.summary)
		help, _ := tritc(t, exitOK, cmd.name, "--help")
		wantText(t, help, "Usage: tritc "+cmd.name, "Example:\n  tritc "+cmd.name)
		if same, _ := tritc(t, exitOK, "help", cmd.name); same != help {
			t.Errorf("help %s differs from --help", cmd.name)
		}
		if synopsis := oneLine("tritc " + cmd.name + " " + cmd.synopsis); !strings.Contains(synopses, synopsis) {
			t.Errorf("docs/commands.md lacks %q", synopsis)
		}
		flags := flag.NewFlagSet("", flag.ContinueOnError)
		cmd.define(flags)
		flags.VisitAll(func(f *flag.Flag) {
			wantText(t, help, "--"+f.Name)
			if !strings.Contains(manual, "--"+f.Name) {
				t.Errorf("no page of the docs has %s --%s", cmd.name, f.Name)
			}
		})
	}
	version, _ := tritc(t, exitOK, "version")
	wantText(t, version, "tritc ", "generic")
}

func TestWrongUsage(t *testing.T) {
	for _, line := range []string{
		"", "nonsense", "help nonsense", "version x", "verify", "verify a b", "verify --model a b", "info --nonsense a", "dump", "diff a",
		"convert --input a", "convert --input a --output b c", "convert --input a --output b --embed-dtype f16",
		"convert --input a --output b --keep-dense [", "upgrade --output b",
	} {
		if stdout, stderr := tritc(t, exitUsage, strings.Fields(line)...); stdout != "" || !strings.Contains(stderr, "help") {
			t.Errorf("%q printed %q and %q", line, stdout, stderr)
		}
	}
}

func TestFlagsMayStandAnywhere(t *testing.T) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	x, y := flags.Bool("x", false, ""), flags.String("y", "", "")
	plain, err := parseAnywhere(flags, strings.Fields("a --x b --y z c -- --y -d"))
	if err != nil || !*x || *y != "z" || !slices.Equal(plain, strings.Fields("a b c --y -d")) {
		t.Errorf("got %q, x = %v, y = %q, %v", plain, *x, *y, err)
	}
}

func TestConformanceCases(t *testing.T) {
	var cases []struct {
		File, Expect string
		Says         []string
	}
	testkit.Check(t, json.Unmarshal(ct.ReadFile(t, conformance+"cases.json"), &cases))
	for _, c := range cases {
		path, opens, verifies := conformance+c.File, exitOK, exitOK
		if strings.HasSuffix(c.Expect, "fails") {
			verifies = exitFailed
		}
		if c.Expect == "open fails" {
			opens = exitFailed
			tritc(t, exitFailed, "dump", path)
		}
		tritc(t, opens, "info", path, "--tensors")
		tritc(t, verifies, "diff", path, path)
		_, stderr := tritc(t, verifies, "verify", "--model", path)
		wantText(t, stderr, c.Says...)
		if verifies == exitOK {
			tritc(t, exitOK, "dump", path)
		}
	}
}

func TestVerifyAndInfo(t *testing.T) {
	for name, hash := range map[string]string{"example": "reference", "standard-fnv": "standard", "no-hash": "absent"} {
		stdout, _ := tritc(t, exitOK, "verify", conformance+"valid/"+name+".trit")
		wantText(t, stdout, "hash     "+hash)
	}
	stdout, _ := tritc(t, exitOK, "verify", exampleFile, "--json")
	wantJSON(t, stdout, fmt.Sprintf(`{"file": %q, "tensors": 1, "matrices": 1, "weights": 6, "plus": 3, "zero": 2, "minus": 1,
		"zero_share": %v, "zero_matrices": [], "hash": "reference"}`, exampleFile, 1.0/3))

	stdout, _ = tritc(t, exitOK, "info", "--json", exampleFile, "--tensors")
	wantJSON(t, stdout, fmt.Sprintf(`{"file": %q, "version": 1, "bytes": 160, "config_bytes": 17, "model_type": "", "tensors": 1,
		"matrices": 1, "weights": 6, "ternary_bytes": 32, "dense_bytes": 0,
		"table": [{"name": "w", "type": "trit", "shape": [2, 3], "scale": 0.5, "offset": 128, "bytes": 32}]}`, exampleFile))
	stdout, _ = tritc(t, exitOK, "info", "--tensors", exampleFile)
	wantText(t, strings.Join(strings.Fields(stdout), " "), "160 bytes", "w trit 2x3 0.5 32")
}

func TestDump(t *testing.T) {
	stdout, _ := tritc(t, exitOK, "dump", exampleFile)
	wantText(t, stdout, "payload_hash = 0x4a4abd58b2e9f860", "dims = [2 3]", "scale = 0.5", "row 0, beat 0: +-0\n", "row 1, beat 0: 0++\n")
	// The example is short enough for every byte to be shown, at its offset.
	var shown []byte
	for line := range strings.Lines(stdout) {
		if hex, ok := strings.CutPrefix(line, fmt.Sprintf("%08x  ", len(shown))); ok {
			var part []byte
			_, err := fmt.Sscanf(strings.ReplaceAll(hex[:47], " ", ""), "%x", &part)
			testkit.Check(t, err)
			shown = append(shown, part...)
		}
	}
	file := ct.ReadFile(t, exampleFile)
	if !bytes.Equal(shown, file) {
		t.Errorf("the dump shows % x", shown)
	}

	file[0x88] |= 1
	stdout, stderr := tritc(t, exitFailed, "dump", filepath.Join(ct.Folder(t, ct.Files{"bad": file}), "bad"))
	wantText(t, stdout, "beat 0: !-0")
	wantText(t, stderr, "column 0", "P1")
}

func TestDiff(t *testing.T) {
	const f32, bf16, trit = tritfmt.F32, tritfmt.BF16, tritfmt.Trit
	nan := float32(math.NaN())
	a := writeModel(t, `{"x": 1, "y": 2}`,
		row{"a", f32, 1, []float32{1}}, row{"dense", f32, 1, []float32{1, 2, nan, 4}}, row{"same", f32, 1, []float32{1.5}},
		row{"scale", trit, 1, []float32{1}}, row{"shape", f32, 1, []float32{1}}, row{"trits", trit, 1, []float32{1, 0, -1, 1}}, row{"type", f32, 1, []float32{1}})
	b := writeModel(t, `{"x": 1.0, "y": 3, "z": 4}`,
		row{"b", f32, 1, []float32{1}}, row{"dense", bf16, 1, []float32{1, 2.5, 3, 4}}, row{"same", bf16, 1, []float32{1.5}},
		row{"scale", trit, 2, []float32{1}}, row{"shape", f32, 1, []float32{1, 1}}, row{"trits", trit, 1, []float32{-1, 0, -1, 1}}, row{"type", trit, 1, []float32{1}})
	want := "a: missing from " + b + "\nb: missing from " + a + `
dense: 2 of 4 values differ, largest error 0.5
scale: 0 of 1 trits differ (0%), scale 1 vs 2
shape: shape 1x1 vs 1x2
trits: 1 of 4 trits differ (25%)
type: type f32 vs trit
config differs: y, z
tensors: 1 identical, 7 different
`
	if got, _ := tritc(t, exitFailed, "diff", a, b); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if got, _ := tritc(t, exitFailed, "diff", a, b, "--json"); !json.Valid([]byte(got)) || strings.Count(got, `"kind"`) != 7 {
		t.Errorf("got %s", got)
	}

	got, _ := tritc(t, exitOK, "diff", "--json", writeModel(t, `{"x":1,"y":2}`), writeModel(t, "{\r\n\"y\": 2, \"x\": 1}"))
	wantJSON(t, got, `{"same": true, "same_config": true, "config_keys": [], "same_tensors": 0, "differences": []}`)
	tritc(t, exitFailed, "diff", writeModel(t, `{"x":1}`), writeModel(t, "not JSON"))
}

func TestConvertMessages(t *testing.T) {
	output := filepath.Join(t.TempDir(), "m.trit")
	args := []string{"convert", "--input", conformance + "convert/checkpoint", "--output", output, "--verify"}
	stdout, stderr := tritc(t, exitOK, args...)
	wantText(t, stdout, "6 tensors, 3 ternary", "rounded 3 matrices: relative RMS error", "verified")
	wantText(t, stderr, "--embed-dtype bf16", "without loss")
	if _, stderr := tritc(t, exitOK, append(args, "--embed-dtype", "bf16")...); strings.Contains(stderr, "note") || strings.Contains(stderr, "\r") {
		t.Errorf("a needless note, or a bar in a pipe: %q", stderr)
	}
	ct.WantFiles(t, filepath.Dir(output), ct.Files{"m.trit": ct.ReadFile(t, conformance+"convert/bf16.trit")})

	zeros, _ := ct.Sparse(t, map[string][2]int{"x.q_proj.weight": {2, 2}})
	for _, args := range [][]string{{"convert", "--input", zeros, "--output", output}, {"verify", output}} {
		_, stderr := tritc(t, exitOK, args...)
		wantText(t, stderr, `"x.q_proj.weight" is all zeros`)
	}
}

func TestConvertSaysWhatCannotRun(t *testing.T) {
	output := filepath.Join(t.TempDir(), "m.trit")
	for _, input := range []string{"master", "packed", "llama-packed", "qwen3-grouped", "qwen3-binary", "qwen35-hadamard"} {
		if _, stderr := tritc(t, exitOK, "convert", "--input", testdata+"models/"+input, "--output", output, "--embed-dtype", "auto"); stderr != "" {
			t.Errorf("%s: %s", input, stderr)
		}
	}
	for says, change := range map[string][2]string{
		"gelu":             {`"relu2"`, `"gelu"`},
		"has shape":        {`"vocab_size": `, `"vocab_size": 1`},
		`"model.layers.2.`: {`"num_hidden_layers": `, `"num_hidden_layers": 1`},
	} {
		files := ct.Snapshot(t, testdata+"models/packed")
		files["config.json"] = bytes.Replace(files["config.json"], []byte(change[0]), []byte(change[1]), 1)
		_, stderr := tritc(t, exitOK, "convert", "--input", ct.Folder(t, files), "--output", output)
		wantText(t, stderr, "warning: tritc cannot run this model", says)
	}
}

func TestUpgradeOntoItself(t *testing.T) {
	files := ct.Files{"m.trit": ct.ReadFile(t, conformance+"convert/v0.trit"), "bad.trit": ct.ReadFile(t, conformance+"convert/v0-illegal-code.trit")}
	dir := ct.Folder(t, files)
	upgrade := func(status int, name string) string {
		_, stderr := tritc(t, status, "upgrade", "--verify", "--input", filepath.Join(dir, name), "--output", filepath.Join(dir, name))
		return stderr
	}
	upgrade(exitOK, "m.trit")
	wantText(t, upgrade(exitFailed, "m.trit"), "already version 1")
	wantText(t, upgrade(exitFailed, "bad.trit"), `tensor "w"`, "code 11", "row 0, column 1")
	files["m.trit"] = ct.ReadFile(t, conformance+"convert/f32.trit")
	ct.WantFiles(t, dir, files)
}

func TestNamesCannotReachTheTerminal(t *testing.T) {
	const hostile = "\x1b[2J\r\u009b\u202e\x7f\U000e0001"
	config, _ := json.Marshal(map[string]string{"model_type": hostile, hostile: ""})
	path := writeModel(t, string(config), row{hostile, tritfmt.Trit, 1, []float32{0}})
	for _, args := range [][]string{
		{"info", "--tensors"}, {"info", "--tensors", "--json"}, {"info", "--stats"}, {"info", "--stats", "--json"}, {"verify"}, {"verify", "--json"}, {"dump"},
		{"diff", exampleFile}, {"diff", exampleFile, "--json"}, {"diff", hostile},
	} {
		var output strings.Builder
		run(append(args, path), nil, &output, &output)
		if text := output.String(); strings.ContainsAny(text, strings.ReplaceAll(hostile, "[2J", "")) || !strings.Contains(text, "[2J") {
			t.Errorf("%q printed %q", args, text)
		}
	}
	var decoded string
	if err := json.Unmarshal([]byte(toJSON(hostile)), &decoded); err != nil || decoded != hostile {
		t.Errorf("escaping changed the JSON to %q: %v", decoded, err)
	}
}

// readers returns a command line for each command that reads the file at path.
func readers(t *testing.T, path string) [][]string {
	output := filepath.Join(t.TempDir(), "m.trit")
	return [][]string{
		{"verify", path}, {"info", path}, {"dump", path}, {"diff", exampleFile, path},
		{"convert", "--input", path, "--output", output}, {"upgrade", "--input", path, "--output", output},
	}
}

func wantPlainErrors(t *testing.T, path string, says ...string) {
	t.Helper()
	for _, args := range readers(t, path) {
		stdout, stderr := tritc(t, exitFailed, args...)
		if wantText(t, stderr, append(says, path)...); stdout != "" || strings.Count(stderr, "\n") != 1 {
			t.Errorf("%q printed %q and %q", args, stdout, stderr)
		}
	}
}

func TestPathsThatAreNoModel(t *testing.T) {
	dir := ct.Folder(t, ct.Files{"empty": nil, "unreadable": nil})
	wantPlainErrors(t, dir)
	wantPlainErrors(t, filepath.Join(dir, "absent"))
	wantPlainErrors(t, filepath.Join(dir, "empty"), "truncated")
	unreadable := filepath.Join(dir, "unreadable")
	testkit.Check(t, os.Chmod(unreadable, 0))
	if _, err := os.ReadFile(unreadable); err != nil { // root reads it anyway
		wantPlainErrors(t, unreadable, "permission denied")
	}
}

// writerFunc is a stream that acts when it is written to.
type writerFunc func() error

func (f writerFunc) Write(p []byte) (int, error) { return len(p), f() }

func TestFailingToPrintFailsTheJob(t *testing.T) {
	full := writerFunc(func() error { return errors.New("no space") })
	for _, args := range [][]string{{"version"}, {"verify", exampleFile}, {"dump", exampleFile}} {
		if status := run(args, nil, full, io.Discard); status != exitFailed {
			t.Errorf("%q exited with %d", args, status)
		}
	}
}

func TestBarLine(t *testing.T) {
	const want = "writing   [=====               ]  25%  50 MB/s  1m0s left"
	if got := barLine("writing", 1e9, 4e9, 20*time.Second); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
