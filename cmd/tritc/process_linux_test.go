package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// TestMain lets the test binary stand in for tritc, in a process of its own.
// That process ends by printing its peak resident memory.
func TestMain(m *testing.M) {
	if os.Getenv("TRITC_TEST_CHILD") == "" {
		os.Exit(m.Run())
	}
	if size, err := strconv.ParseUint(os.Getenv("TRITC_TEST_FILE_LIMIT"), 10, 64); err == nil {
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: size}); err != nil {
			panic(err)
		}
	}
	status := run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	memory, _ := os.ReadFile("/proc/self/status")
	fmt.Fprintf(os.Stderr, "%s\n", regexp.MustCompile(`VmHWM:.*`).Find(memory))
	os.Exit(status)
}

type child struct {
	*exec.Cmd
	stderr strings.Builder
}

func start(t *testing.T, args ...string) *child {
	t.Helper()
	c := &child{Cmd: childCommand(t, args...)}
	c.Stderr = &c.stderr
	launch(t, c.Cmd)
	return c
}

func childCommand(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), "TRITC_TEST_CHILD=1", "TERM=xterm")
	return cmd
}

func launch(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	err := cmd.Start()
	if errors.Is(err, syscall.ENOEXEC) {
		t.Skip("the test binary runs under an emulator and cannot start itself")
	}
	testkit.Check(t, err)
}

// finish waits for an exit status, which is -1 after a kill, and returns stderr.
func (c *child) finish(t *testing.T, status int) string {
	t.Helper()
	if err := c.Wait(); c.ProcessState.ExitCode() != status {
		t.Fatalf("%q: %v, want status %d: %s", c.Args[1:], err, status, &c.stderr)
	}
	return c.stderr.String()
}

// skipUnlessMeasuring skips a test of memory where it is unwanted or would mislead.
func skipUnlessMeasuring(t *testing.T) {
	build, _ := debug.ReadBuildInfo()
	if testing.Short() || slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("takes seconds, and the race detector multiplies memory")
	}
}

// wantPeak fails unless a run succeeds within a limit of resident memory, in MiB.
func wantPeak(t *testing.T, limit int, args ...string) {
	t.Helper()
	_, report, _ := strings.Cut(start(t, args...).finish(t, exitOK), "VmHWM:")
	var kiB int
	_, err := fmt.Sscan(report, &kiB)
	testkit.Check(t, err)
	if t.Logf("%s: %d MiB", args[0], kiB>>10); kiB>>10 > limit {
		t.Errorf("%q took over %d MiB", args, limit)
	}
}

// sparseV0 writes a version 0 file with one matrix of zeros.
func sparseV0(t *testing.T, rows, cols uint32) string {
	le, size := binary.LittleEndian, uint64(rows)*uint64(cols)/4
	header := []byte("TRIT\x00\x00\x00\x00" + "\x00\x00\x00\x00" + "\x01\x00\x00\x00" + "\x01\x00w\x01\x02")
	header = append(le.AppendUint32(le.AppendUint32(header, rows), cols), "\x00\x00\x80\x3f"...)
	header = le.AppendUint64(le.AppendUint64(header, 0), size)
	path := filepath.Join(ct.Folder(t, ct.Files{"old.trit": header}), "old.trit")
	testkit.Check(t, os.Truncate(path, int64(len(header))+int64(size)))
	return path
}

// longJobs returns a convert and an upgrade that take far longer than a test waits.
func longJobs(t *testing.T) [][]string {
	dir, _ := ct.Sparse(t, map[string][2]int{"embed": {1 << 16, 1 << 16}})
	return [][]string{{"convert", "--input", dir}, {"upgrade", "--input", sparseV0(t, 1<<18, 1<<18)}}
}

// awaitPayload returns the temporary file in dir, once writing is under way.
func awaitPayload(t *testing.T, dir string) string {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		paths, _ := filepath.Glob(filepath.Join(dir, "*.tmp"))
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.Size() > 0 {
				return path
			}
		}
	}
	t.Fatal("no temporary file appeared")
	return ""
}

func TestSignalsLoseNothing(t *testing.T) {
	before := ct.Files{"m.trit": []byte("precious")}
	for _, job := range longJobs(t) {
		for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
			dir := ct.Folder(t, before)
			c := start(t, append(job, "--output", filepath.Join(dir, "m.trit"))...)
			temp := awaitPayload(t, dir)
			testkit.Check(t, c.Process.Signal(sig))
			if sig == syscall.SIGKILL {
				c.finish(t, -1)
				_, stderr := tritc(t, exitFailed, "info", temp)
				wantText(t, stderr, "bad magic")
				testkit.Check(t, errors.Join(os.Remove(temp), os.RemoveAll(filepath.Join(dir, "m.tokenizer"))))
			} else {
				wantText(t, c.finish(t, exitFailed), "interrupted")
			}
			ct.WantFiles(t, dir, before)
		}
	}
}

func TestFailedWritesLoseNothing(t *testing.T) {
	before := ct.Files{"m.trit": []byte("precious"), "m.tokenizer/tokenizer.json": []byte("also precious")}
	jobs := append(longJobs(t), []string{"convert", "--input", testdata + "models/packed"})
	for _, limit := range []string{"0", "5000", "360000"} { // the last fails at the very end of the small model
		t.Setenv("TRITC_TEST_FILE_LIMIT", limit)
		for _, job := range jobs {
			dir := ct.Folder(t, before)
			want := ct.Snapshot(t, dir)
			stderr := start(t, append(job, "--output", filepath.Join(dir, "m.trit"))...).finish(t, exitFailed)
			wantText(t, stderr, "cannot write "+filepath.Join(dir, "m.t"), "file too large")
			ct.WantFiles(t, dir, want)
		}
	}
}

func TestMemoryDoesNotFollowTheModel(t *testing.T) {
	skipUnlessMeasuring(t)
	// Each input is over the limit, and so are a single row of it and the first output.
	dir, _ := ct.Sparse(t, map[string][2]int{"embed": {1, 72 << 20}, "x.q_proj.weight": {1, 128 << 20}})
	output := filepath.Join(t.TempDir(), "m.trit")
	wantPeak(t, 128, "convert", "--verify", "--input", dir, "--output", output)
	wantPeak(t, 128, "upgrade", "--input", sparseV0(t, 1<<15, 20<<10), "--output", output)
}

func TestAMillionTensors(t *testing.T) {
	skipUnlessMeasuring(t)
	table, shape := make([]tritfmt.Tensor, 1<<20), []int{1, 1}
	for i := range table {
		table[i] = tritfmt.Tensor{Name: fmt.Sprintf("layer.%07d", i), Type: tritfmt.Trit, Shape: shape}
	}
	path := filepath.Join(t.TempDir(), "m.trit")
	w, err := tritfmt.Create(path, nil, table)
	testkit.Check(t, err)
	for _, tensor := range table {
		testkit.Check(t, errors.Join(w.Begin(tensor.Name, 1), w.WriteTrits([]int8{1})))
	}
	testkit.Check(t, w.Close())
	for _, args := range [][]string{{"info", "--tensors"}, {"verify"}, {"dump"}, {"diff", path}} {
		wantPeak(t, 1024, append(args, path)...)
	}
}

func TestPipesAreRefusedWithoutBlocking(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"pipe", "model.safetensors"} {
		testkit.Check(t, syscall.Mkfifo(filepath.Join(dir, name), 0o666))
	}
	pipe := filepath.Join(dir, "pipe")
	wantPlainErrors(t, pipe, "not a regular file")
	for _, paths := range [][2]string{{dir, filepath.Join(dir, "m.trit")}, {testdata + "models/packed", pipe}} {
		_, stderr := tritc(t, exitFailed, "convert", "--input", paths[0], "--output", paths[1])
		wantText(t, stderr, "not a regular file")
	}
}

func TestAFileThatShrinksFailsTheJob(t *testing.T) {
	rows := make([]row, 500)
	for i := range rows {
		rows[i] = row{fmt.Sprintf("%03d", i), tritfmt.F32, 1, make([]float32, 64)}
	}
	path := writeModel(t, "{}", rows...)
	var stderr strings.Builder
	if status := run([]string{"dump", path}, nil, writerFunc(func() error { return os.Truncate(path, 0) }), &stderr); status != exitFailed {
		t.Errorf("the status is %d", status)
	}
	wantText(t, stderr.String(), "truncated")
}

func TestProgressIsDrawnOnATerminal(t *testing.T) {
	screen, terminal := testkit.Terminal(t)
	output := filepath.Join(t.TempDir(), "m.trit")
	for _, c := range []struct{ args, stages []string }{
		{[]string{"convert", "--verify", "--input", conformance + "convert/checkpoint", "--output", output}, []string{"writing", "verifying", "comparing"}},
		{[]string{"upgrade", "--input", conformance + "convert/v0.trit", "--output", output}, []string{"writing"}},
		{[]string{"verify", output}, []string{"verifying"}},
		{[]string{"eval", promisedModel, "--file", testdata + "models/packed/config.json"}, []string{"scoring"}},
	} {
		run(c.args, nil, io.Discard, terminal)
		fmt.Fprint(terminal, "\x00")
		drawn, err := bufio.NewReader(screen).ReadString(0)
		testkit.Check(t, err)
		wantText(t, drawn, append(c.stages, "100%", "/s  ", "left", "  \r")...)
	}
}
