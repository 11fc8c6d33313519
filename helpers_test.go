package tritfmt

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

func randomTrits(rng *rand.Rand, n int) []int8 {
	trits := make([]int8, n)
	for i := range trits {
		trits[i] = int8(rng.IntN(3) - 1)
	}
	return trits
}

func randomCodes(rng *rand.Rand, n int) []int8 {
	x := make([]int8, n)
	for i := range x {
		x[i] = int8(rng.Uint32())
	}
	return x
}

// plainProducts is the definition that every kernel is held to.
func plainProducts(trits []int8, cols int, x []int8) []int32 {
	y := make([]int32, 0, len(trits)/cols*(len(x)/cols))
	for ; len(x) > 0; x = x[cols:] {
		for row := trits; len(row) > 0; row = row[cols:] {
			var sum int32
			for c, w := range row[:cols] {
				sum += int32(w) * int32(x[c])
			}
			y = append(y, sum)
		}
	}
	return y
}

func must[T any](value T, err error) T { return testkit.Must(value, err) }

var check, wantError = testkit.Check, testkit.WantError

func testEngine(t testing.TB, k cpu.Kernel, workers int) *Engine {
	e := newEngine(k, workers)
	t.Cleanup(e.Close)
	return e
}

func openFile(t testing.TB, path string) *File {
	t.Helper()
	f, err := Open(path)
	check(t, err)
	t.Cleanup(func() { check(t, f.Close()) })
	return f
}

// A filled is a tensor with its contents.
type filled struct {
	Tensor
	trits  []int8
	floats []float32
}

func tritTensor(name string, rows, cols int) filled {
	return filled{Tensor: Tensor{Name: name, Type: Trit, Shape: []int{rows, cols}, Scale: 0.5}, trits: randomTrits(seeded(cols), rows*cols)}
}

func dense(name string, dtype DType, shape ...int) filled {
	n := 1
	for _, dim := range shape {
		n *= dim
	}
	return filled{Tensor: Tensor{Name: name, Type: dtype, Shape: shape, Scale: 1}, floats: testkit.Floats(seeded(n), n)}
}

// writeFile writes tensors, given in name order, to a temporary file.
func writeFile(t testing.TB, config string, tensors ...filled) string {
	t.Helper()
	var table []Tensor
	for _, f := range tensors {
		table = append(table, f.Tensor)
	}
	path := filepath.Join(t.TempDir(), "test.trit")
	w, err := Create(path, []byte(config), table)
	check(t, err)
	for _, f := range tensors {
		check(t, w.Begin(f.Name, f.Scale))
		if f.Type == Trit {
			check(t, w.WriteTrits(f.trits))
		} else {
			check(t, w.WriteFloats(f.floats))
		}
	}
	check(t, w.Close())
	return path
}

func conformancePath(name string) string { return filepath.Join("testdata", "conformance", name) }
func conformanceFile(name string) []byte { return must(os.ReadFile(conformancePath(name))) }

func panicOf(f func()) (value any) {
	defer func() { value = recover() }()
	f()
	return nil
}

func wantPanic(t *testing.T, words string, f func()) {
	t.Helper()
	if got := fmt.Sprint(panicOf(f)); !strings.Contains(got, words) {
		t.Errorf("panic %q does not say %q", got, words)
	}
}
