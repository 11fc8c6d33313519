package hdl_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/hdl"
)

const conformance = "../testdata/conformance/"

// A product is a matrix of a mapped file, a vector, and the CPU kernel's result.
type product struct {
	name string
	m    *tritfmt.Matrix
	x    []int8
	y    []int32
}

// products covers every matrix of a file.
func products(t *testing.T, path string) []product {
	t.Helper()
	f, err := tritfmt.OpenVerified(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := f.Close(); err != nil {
			t.Error(err)
		}
	})
	rng := rand.New(rand.NewPCG(1, 2))
	var all []product
	for _, tensor := range f.Tensors() {
		if tensor.Type != tritfmt.Trit {
			continue
		}
		m, err := f.Matrix(tensor.Name)
		if err != nil {
			t.Fatal(err)
		}
		p := product{tensor.Name, m, make([]int8, m.Cols()), make([]int32, m.Rows())}
		for i := range p.x {
			p.x[i] = int8(rng.Uint32())
		}
		m.MatVec(p.y, p.x)
		all = append(all, p)
	}
	if len(all) == 0 {
		t.Fatalf("%s has no matrices", path)
	}
	return all
}

func fixtures() []string {
	return []string{conformance + "convert/f32.trit", conformance + "valid/widths.trit", conformance + "valid/extremes.trit"}
}

func pack(t *testing.T, trits []int8, rows, cols int) *tritfmt.Matrix {
	t.Helper()
	m, err := tritfmt.Pack(trits, rows, cols, 1)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestRunMatchesTheKernel(t *testing.T) {
	for _, path := range fixtures() {
		for _, p := range products(t, path) {
			y, cycles, err := hdl.Run(p.m, p.x)
			if err != nil || !slices.Equal(y, p.y) {
				t.Errorf("%s: got %v, %v, want %v", p.name, y, err, p.y)
			}
			if want := (p.m.Rows()+8)*((p.m.Cols()+63)/64) + 12; cycles != int64(want) {
				t.Errorf("%s: %d cycles, want %d", p.name, cycles, want)
			}
		}
	}
}

func TestRunWithoutRows(t *testing.T) {
	y, cycles, err := hdl.Run(pack(t, nil, 0, 3), make([]int8, 3))
	if len(y) != 0 || cycles != 0 || err != nil {
		t.Errorf("got %v, %d cycles, %v", y, cycles, err)
	}
}

func TestRunAtTheWidestRow(t *testing.T) {
	if testing.Short() {
		t.Skip("16 million columns")
	}
	trits, x := slices.Repeat([]int8{-1}, widestCols+1), slices.Repeat([]int8{-128}, widestCols+1)
	y, _, err := hdl.Run(pack(t, trits[1:], 1, widestCols), x[1:])
	if err != nil || !slices.Equal(y, []int32{widestCols * 128}) {
		t.Errorf("got %v, %v", y, err)
	}
	if _, _, err := hdl.Run(pack(t, trits, 1, len(x)), x); err == nil {
		t.Error("no error for a matrix wider than any core")
	}
}

func TestRunRefusesInvalidPlanes(t *testing.T) {
	for _, name := range []string{"17-both-planes.trit", "18-padding-63.trit"} {
		b, err := os.ReadFile(conformance + "invalid/" + name)
		if err != nil {
			t.Fatal(err)
		}
		f, err := tritfmt.Parse(b)
		if err != nil {
			t.Fatal(err)
		}
		var want, got *tritfmt.PlaneError
		if _, err := f.Verify(t.Context()); !errors.As(err, &want) {
			t.Fatalf("%s: Verify: %v", name, err)
		}
		m, err := f.Matrix(want.Tensor)
		if err != nil {
			t.Fatal(err)
		}
		if _, _, err := hdl.Run(m, make([]int8, m.Cols())); !errors.As(err, &got) || *got != *want {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func TestRunPanicsOnAWrongLength(t *testing.T) {
	m := pack(t, []int8{1, 0, -1}, 1, 3)
	defer func() {
		if msg := fmt.Sprint(recover()); !strings.Contains(msg, "x has length 2") {
			t.Errorf("panic: %s", msg)
		}
	}()
	_, _, _ = hdl.Run(m, make([]int8, 2))
}
