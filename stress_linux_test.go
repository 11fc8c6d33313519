package tritfmt

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"math/bits"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func TestTruncatedWhileMapped(t *testing.T) {
	const rows, cols = 600, 2560
	path := writeFile(t, "", tritTensor("a", rows, cols), dense("b", BF16, 64, cols), tritTensor("c", 8, cols))
	unhashed := sparseFile(t, nil, []Tensor{{Name: "d", Type: F32, Shape: []int{1 << 20}}})
	f, g := openFile(t, path), openFile(t, unhashed)
	m, grouped, d, small := must(f.Matrix("a")), must(f.Grouped("a")), must(f.Dense("b")), must(f.Matrix("c"))
	// What is left is the caller's share of the rows, so a worker meets the hole first.
	check(t, os.Truncate(path, rows*cols/4*15/16))
	check(t, os.Truncate(unhashed, 100))

	testkit.NeedFaultAddresses(t)
	wantFault := func(t *testing.T, what string, err error) {
		if !errors.Is(err, mmap.ErrFault) {
			t.Errorf("%s: got %v, want a fault", what, err)
		}
	}
	_, err := f.Verify(context.Background())
	wantFault(t, "Verify", err)
	wantError(t, err, path, "truncated")
	_, err = g.Verify(context.Background())
	wantFault(t, "Verify without a hash", err)
	wantFault(t, "Matrix.Verify", m.Verify())

	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		wantFault(t, "MatVec", mmap.Guard(func() error { m.matVec(k, make([]int32, rows), make([]int8, cols)); return nil }))
		// An Engine needs no help from its caller, whichever goroutine meets the hole.
		for _, workers := range []int{1, 2} {
			e := testEngine(t, k, workers)
			for what, use := range map[string]func(){
				"Mul":        func() { e.Mul(make([]int8, cols), Product{m, make([]int32, rows)}) },
				"small Mul":  func() { e.Mul(make([]int8, cols), Product{small, make([]int32, 8)}) },
				"batch":      func() { e.Mul(make([]int8, 8*cols), Product{m, make([]int32, 8*rows)}) },
				"MulDense":   func() { e.MulDense(make([]float32, 64), d, make([]float32, cols)) },
				"MulGrouped": func() { e.MulGrouped(make([]float32, cols), GroupedProduct{grouped, make([]float32, rows)}) },
				"Each":       func() { e.Each(2, func(r int) { d.Row(make([]float32, cols), r) }) },
			} {
				if got := panicOf(use); !testkit.IsFault(got) {
					t.Errorf("%s, %d workers: got %v, want a fault", what, workers, got)
				}
				if debug.SetPanicOnFault(false) {
					t.Errorf("%s, %d workers: the caller's goroutine still panics on faults", what, workers)
				}
			}
			newWorkload(1000, 1, 600).check(t, e)
		}
	})
}

func TestSpecialFiles(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	check(t, syscall.Mkfifo(pipe, 0o666))
	_, err := Open(pipe)
	wantError(t, err, pipe, "not a regular file")
	_, err = Create(pipe, nil, nil)
	wantError(t, err, pipe, "not a regular file")
}

func TestUnreadableFile(t *testing.T) {
	path := writeFile(t, "")
	check(t, os.Chmod(path, 0))
	if os.Geteuid() == 0 { // root reads anything, so this thread's file access becomes nobody's
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		check(t, syscall.Setfsuid(65534))
		defer func() { check(t, syscall.Setfsuid(0)) }()
	}
	if _, err := Open(path); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("got %v, want fs.ErrPermission", err)
	}
}

func TestNoLeaks(t *testing.T) {
	rounds := 10_000
	if testing.Short() {
		rounds = 100
	}
	paths := []string{conformancePath("valid/mixed.trit"), conformancePath("invalid/13-overlap.trit"), conformancePath("invalid/19-bit-flip.trit")}
	descriptors := func() int { return len(must(os.ReadDir("/proc/self/fd"))) }
	descriptors() // the first read opens the runtime's poller
	before, goroutines := descriptors(), runtime.NumGoroutine()
	for range rounds {
		for _, path := range paths {
			if f, err := OpenVerified(path); err == nil {
				check(t, f.Close())
			}
		}
		e := newEngine(cpu.Best(), 3)
		e.Each(3, func(int) {})
		e.Close()
	}
	if after := descriptors(); after > before {
		t.Errorf("%d descriptors became %d", before, after)
	}
	if n := bytes.Count(must(os.ReadFile("/proc/self/maps")), []byte(".trit")); n != 0 {
		t.Errorf("%d mappings are left", n)
	}
	// A goroutine is still counted for a moment after it has signalled its end.
	for deadline := time.Now().Add(10 * time.Second); runtime.NumGoroutine() > goroutines; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d goroutines became %d", goroutines, runtime.NumGoroutine())
		}
	}
}

// The test runs itself again with its writable memory capped, to open each file.
func TestLargeFilesUnderMemoryCap(t *testing.T) {
	const variable = "TRIT_TEST_OPEN_CAPPED"
	if path := os.Getenv(variable); path != "" {
		check(t, syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: 1 << 30, Max: 1 << 30}))
		f := openFile(t, path)
		tensors := f.Tensors()
		must(f.Dense(tensors[len(tensors)-1].Name))
		return
	}
	if testing.Short() || bits.UintSize < 64 {
		t.Skip("needs a native 64-bit process and some seconds")
	}
	for name, path := range map[string]string{
		"1048576 tensors": sparseFile(t, nil, scalars(maxTensors)),
		"16 MiB config":   sparseFile(t, bytes.Repeat([]byte(" "), maxConfigBytes), scalars(1)),
		"20 GB":           sparseFile(t, nil, []Tensor{{Name: "d", Type: F32, Shape: []int{50_000, 100_000}}}),
	} {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+path)
		if out, err := child.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", name, err, out)
		}
	}
}

func TestOpenMemoryFollowsTheHeader(t *testing.T) {
	allocated := func(tensors []Tensor) uint64 {
		path := sparseFile(t, nil, tensors)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		openFile(t, path)
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	if few, many := allocated(scalars(2000)), allocated(scalars(20_000)); many > 13*few {
		t.Errorf("ten times the tensors take %d bytes, up from %d", many, few)
	}
	if n := allocated([]Tensor{{Name: "d", Type: F32, Shape: []int{1 << 26}}}); n > 16<<10 {
		t.Errorf("one large tensor takes %d bytes", n)
	}
}
