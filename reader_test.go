package tritfmt

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"unsafe"
)

func TestEveryPrefixIsRefused(t *testing.T) {
	example := conformanceFile("valid/example.trit")
	for n := range example {
		_, err := Parse(example[:n:n])
		wantError(t, err, "truncated .trit file")
	}
}

func TestExampleFile(t *testing.T) {
	f := openFile(t, conformancePath("valid/example.trit"))
	want := []Tensor{{Name: "w", Type: Trit, Shape: []int{2, 3}, Scale: 0.5, Offset: 128, Size: 32}}
	f.Tensors()[0].Shape[0] = 99 // a copy
	if got := f.Tensors(); !reflect.DeepEqual(got, want) || string(f.Config()) != `{"hidden_size":3}` {
		t.Errorf("got %+v and config %s", got, f.Config())
	}
	report := must(f.Verify(context.Background()))
	if want := (Report{Tensors: 1, Matrices: 1, Plus: 3, Zero: 2, Minus: 1, Hash: HashReference}); !reflect.DeepEqual(report, want) {
		t.Errorf("got %+v, want %+v", report, want)
	}
	if got := report.ZeroShare(); got != 1.0/3 {
		t.Errorf("ZeroShare = %v", got)
	}
}

func TestViewsBorrow(t *testing.T) {
	gains := dense("g", F32, 2, 3, 5)
	data := must(os.ReadFile(writeFile(t, "", dense("b", BF16, 4), gains, tritTensor("w", 2, 70))))
	f := must(Parse(data))
	table, d := f.Tensors(), must(f.Dense("g"))
	if &must(f.Matrix("w")).Bytes()[0] != &data[table[2].Offset] || &d.Bytes()[0] != &data[table[1].Offset] {
		t.Error("a view is a copy")
	}
	littleEndian := *(*uint16)(unsafe.Pointer(&[]byte{1, 0}[0])) == 1
	floats, ok := d.Floats()
	if ok != littleEndian || ok && (!slices.Equal(floats, gains.floats) || unsafe.Pointer(&floats[0]) != unsafe.Pointer(&d.Bytes()[0])) {
		t.Errorf("Floats = %v, %v", floats, ok)
	}
	if _, ok := must(f.Dense("b")).Floats(); ok {
		t.Error("BF16 was lent as floats")
	}

	skewed := must(must(Parse(append([]byte{0}, data...)[1:])).Dense("g"))
	row := make([]float32, skewed.Cols())
	skewed.Row(row, skewed.Rows()-1)
	if _, ok := skewed.Floats(); ok || !slices.Equal(row, gains.floats[25:]) {
		t.Errorf("unaligned: lent %v, last row %v", ok, row)
	}
}

func TestLookupErrors(t *testing.T) {
	path := sparseFile(t, nil, []Tensor{
		{Name: "dense", Type: F32, Shape: []int{1}},
		{Name: "endless", Type: F32, Shape: []int{1<<31 - 1, 1<<31 - 1, 4, 0}},
		{Name: "wide", Type: Trit, Shape: []int{0, 1 << 24}},
	})
	f := openFile(t, path)
	_, err := f.Matrix("\x1b[2J")
	if wantError(t, err, path, `"\x1b[2J"`); !errors.Is(err, ErrNoTensor) {
		t.Errorf("%v is not ErrNoTensor", err)
	}
	_, err = f.Matrix("dense")
	wantError(t, err, "dense", "not ternary")
	_, err = f.Dense("wide")
	wantError(t, err, "wide", "not dense")
	_, err = f.Matrix("wide")
	wantError(t, err, "wide", "overflow")
	_, err = f.Dense("endless")
	wantError(t, err, "endless", "too many")
}

func TestUseAfterClose(t *testing.T) {
	f := openFile(t, writeFile(t, "{}", dense("d", F32, 1, 1), tritTensor("w", 1, 1)))
	m, d, e := must(f.Matrix("w")), must(f.Dense("d")), must(NewEngine(Options{}))
	defer e.Close()
	check(t, f.Close())
	codes, sums, x, y := []int8{0}, []int32{0}, []float32{0}, []float32{0}
	for _, use := range []func(){
		func() { m.Bytes() }, func() { m.MatVec(sums, codes) }, func() { m.Apply(y, x) },
		func() { _ = m.Row(codes, 0) }, func() { _ = m.Verify() }, func() { e.Mul(codes, Product{m, sums}) },
		func() { d.Bytes() }, func() { d.Floats() }, func() { d.Row(y, 0) },
		func() { d.MatVec(y, x) }, func() { e.MulDense(y, d, x) },
	} {
		wantPanic(t, "after its file's Close", use)
	}
	_, lookupErr := f.Matrix("w")
	_, verifyErr := f.Verify(context.Background())
	if !errors.Is(lookupErr, fs.ErrClosed) || !errors.Is(verifyErr, fs.ErrClosed) {
		t.Errorf("got %v and %v, want fs.ErrClosed", lookupErr, verifyErr)
	}
	if string(f.Config()) != "{}" || len(f.Tensors()) != 2 {
		t.Error("the header did not outlive Close")
	}
}

func TestOpenNonFiles(t *testing.T) {
	dir := t.TempDir()
	_, err := Open(dir)
	wantError(t, err, dir, "directory")
	if _, err := Open(filepath.Join(dir, "none")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want fs.ErrNotExist", err)
	}
}

// FuzzParse holds whatever opens to the format's promises: every accessor is
// safe, and a file that verifies decodes and multiplies correctly.
func FuzzParse(f *testing.F) {
	for _, c := range conformanceCases(f) {
		f.Add(conformanceFile(c.File))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse(data)
		if err != nil {
			if !errors.Is(err, ErrFormat) {
				t.Fatalf("%v is not ErrFormat", err)
			}
			return
		}
		_, verifyErr := file.Verify(context.Background())
		for _, tensor := range file.Tensors() {
			if tensor.Offset%64 != 0 || tensor.Offset+tensor.Size > int64(len(data)) {
				t.Fatalf("bad extent: %+v", tensor)
			}
			if tensor.Size == 0 {
				continue // its other dimension may be anything
			}
			if tensor.Type != Trit {
				d := must(file.Dense(tensor.Name))
				d.MatVec(make([]float32, d.Rows()), make([]float32, d.Cols()))
				continue
			}
			m := must(file.Matrix(tensor.Name))
			x, y, row := randomCodes(seeded(1), m.Cols()), make([]int32, m.Rows()), make([]int8, m.Cols())
			m.MatVec(y, x)
			for r := range y {
				if err := m.Row(row, r); err != nil && verifyErr == nil {
					t.Fatalf("Verify missed %v", err)
				} else if err == nil && y[r] != plainProducts(row, m.Cols(), x)[0] {
					t.Fatalf("row %d has the wrong product", r)
				}
			}
		}
	})
}
