package tritfmt

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A disk is an in-memory destination that fails once it has taken room bytes.
type disk struct {
	data      []byte
	pos, room int
}

var errFull = errors.New("disk full")

func newDisk() *disk { return &disk{room: math.MaxInt} }

func (d *disk) Write(p []byte) (int, error) {
	n := min(len(p), d.room)
	d.data = append(d.data, make([]byte, max(0, d.pos+n-len(d.data)))...)
	d.pos += copy(d.data[d.pos:], p[:n])
	if d.room -= n; n < len(p) {
		return n, errFull
	}
	return n, nil
}

func (d *disk) Seek(offset int64, whence int) (int64, error) {
	d.pos = int(offset) + map[int]int{io.SeekCurrent: d.pos, io.SeekEnd: len(d.data)}[whence]
	return int64(d.pos), nil
}

// rewrite copies a file through a Writer, its tensors listed in reverse and their bytes split in pieces.
func rewrite(dst *disk, f *File, piece int) error {
	tensors := f.Tensors()
	reversed := slices.Clone(tensors)
	slices.Reverse(reversed)
	w, err := NewWriter(dst, f.Config(), reversed)
	if err != nil {
		return err
	}
	for _, t := range tensors {
		_ = w.Begin(t.Name, t.Scale) // the first error is final, so Close reports it
		for p := range slices.Chunk(f.data[t.Offset:][:t.Size], piece) {
			_, _ = w.Write(p)
		}
	}
	return w.Close()
}

func TestWriterReproducesTheExample(t *testing.T) {
	w := filled{Tensor: Tensor{Name: "w", Type: Trit, Shape: []int{2, 3}, Scale: 0.5}, trits: []int8{1, -1, 0, 0, 1, 1}}
	got := must(os.ReadFile(writeFile(t, `{"hidden_size":3}`, w)))
	if !bytes.Equal(got, conformanceFile("valid/example.trit")) {
		t.Errorf("wrote % x", got)
	}
}

func TestWriterReproducesAnotherWriter(t *testing.T) {
	for _, name := range []string{"valid/widths", "valid/mixed", "valid/no-tensors", "valid/longest-name", "convert/bf16"} {
		want := conformanceFile(name + ".trit")
		for _, piece := range []int{1, 7, 16, 41, 1 << 20} {
			dst := newDisk()
			if check(t, rewrite(dst, must(Parse(want)), piece)); !bytes.Equal(dst.data, want) {
				t.Errorf("%s differs when written %d bytes at a time", name, piece)
			}
		}
	}
}

func TestStoppedWriteNeverOpens(t *testing.T) {
	f := must(Parse(conformanceFile("valid/mixed.trit")))
	for room := range len(f.data) + f.header.size {
		dst := &disk{room: room}
		if err := rewrite(dst, f, 64); !errors.Is(err, errFull) {
			t.Fatalf("room for %d bytes: got %v", room, err)
		}
		if _, err := Parse(dst.data); err == nil {
			t.Fatalf("the file opens after %d bytes", room)
		}
	}
}

func TestWriterRoundTrip(t *testing.T) {
	halves := dense("b", BF16, 6)
	halves.floats = []float32{1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1.01p-8, math.MaxFloat32, -2, math.Float32frombits(0x7f800001)}
	tensors := []filled{halves}
	for cols := 1; cols < 200; cols += 7 {
		tensors = append(tensors, tritTensor("w"+strings.Repeat("x", cols), cols%4, cols))
	}
	f := openFile(t, writeFile(t, "not JSON", append(tensors, dense("z", F32, 0))...))
	must(f.Verify(context.Background()))

	got := make([]float32, 6)
	must(f.Dense("b")).Row(got, 0)
	if !slices.Equal(got[:5], []float32{1, 1 + 0x1p-6, 1 + 0x1p-7, float32(math.Inf(1)), -2}) || !math.IsNaN(float64(got[5])) {
		t.Errorf("BF16 came back as %v", got)
	}
	for _, want := range tensors[1:] {
		m := must(f.Matrix(want.Name))
		row := make([]int8, m.Cols())
		for r := range m.Rows() {
			if check(t, m.Row(row, r)); !slices.Equal(row, want.trits[r*len(row):][:len(row)]) {
				t.Fatalf("%v: row %d came back as %d", want.Shape, r, row)
			}
		}
	}
}

func TestWriterRefusesBadTables(t *testing.T) {
	one, huge := []int{1}, []int{1<<31 - 1, 1<<31 - 1}
	for words, tensors := range map[string][]Tensor{
		"0 bytes":       {{Shape: one}},
		"1025 bytes":    {{Name: strings.Repeat("n", 1025), Shape: one}},
		"UTF-8":         {{Name: "\xff", Shape: one}},
		"duplicate":     {{Name: "a", Shape: one}, {Name: "a", Shape: one}},
		"unknown dtype": {{Name: "a", Type: 3, Shape: one}},
		"ndim is 0":     {{Name: "a"}},
		"ndim is 257":   {{Name: "a", Shape: make([]int, 257)}},
		"2-D":           {{Name: "a", Type: Trit, Shape: one}},
		"one column":    {{Name: "a", Type: Trit, Shape: []int{1, 0}}},
		"out of range":  {{Name: "a", Shape: []int{-1}}},
		"overflows":     {{Name: "a", Shape: slices.Concat(huge, huge)}},
		"too large":     {{Name: "a", Shape: huge}},
	} {
		_, err := NewWriter(newDisk(), nil, tensors)
		wantError(t, err, words)
	}
	_, err := NewWriter(newDisk(), []byte("\xff"), nil)
	wantError(t, err, "UTF-8")
	_, err = NewWriter(newDisk(), make([]byte, maxConfigBytes+1), nil)
	wantError(t, err, "16 MiB")
	_, err = NewWriter(&disk{data: []byte("old")}, nil, nil)
	wantError(t, err, "already holds")
}

// Every misuse must fail, leave the old file as it was, and leave nothing beside it.
func TestWriterRefusesBadData(t *testing.T) {
	table := []Tensor{{Name: "a", Type: Trit, Shape: []int{2, 3}}, {Name: "b", Type: F32, Shape: []int{1}}}
	begin := func(w *Writer) { check(t, w.Begin("a", 1)) }
	write := func(w *Writer, pieces ...[]byte) {
		for _, p := range pieces {
			_, _ = w.Write(p)
		}
	}
	for words, misuse := range map[string]func(w *Writer){
		"never written":       func(*Writer) {},
		"before Begin":        func(w *Writer) { write(w, []byte{0}) },
		"out of order":        func(w *Writer) { _ = w.Begin("b", 1) },
		"no such tensor":      func(w *Writer) { _ = w.Begin("c", 1) },
		"not finite":          func(w *Writer) { _ = w.Begin("a", 0) },
		"only 16 of its 32":   func(w *Writer) { begin(w); write(w, make([]byte, 16)); _ = w.Begin("b", 1) },
		"more data":           func(w *Writer) { begin(w); write(w, make([]byte, 33)) },
		"whole rows":          func(w *Writer) { begin(w); _ = w.WriteTrits(make([]int8, 4)) },
		"row 1, column 2: 2":  func(w *Writer) { begin(w); _ = w.WriteTrits([]int8{0, 0, 0, 0, 0, 2}) },
		"takes no floats":     func(w *Writer) { begin(w); _ = w.WriteFloats([]float32{1}) },
		"column 3: a padding": func(w *Writer) { begin(w); write(w, []byte{8}, make([]byte, 31)) },
		"row 1, beat 0, column 1: both": func(w *Writer) {
			begin(w)
			write(w, append(make([]byte, 16), 2), make([]byte, 7), append([]byte{2}, make([]byte, 7)...))
		},
		"takes no trits": func(w *Writer) {
			begin(w)
			write(w, make([]byte, 32))
			_ = w.Begin("b", 1)
			_ = w.WriteTrits([]int8{1})
		},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, "model.trit")
		check(t, os.WriteFile(path, []byte("old"), 0o666))
		w := must(Create(path, nil, table))
		misuse(w)
		wantError(t, w.Close(), words)
		if string(must(os.ReadFile(path))) != "old" || len(must(os.ReadDir(dir))) != 1 {
			t.Errorf("%s: the folder was disturbed", words)
		}
	}
}

func TestWriterNoticesAppendMode(t *testing.T) {
	f := must(os.OpenFile(filepath.Join(t.TempDir(), "a"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o666))
	wantError(t, must(NewWriter(f, nil, nil)).Close(), "appends")
	check(t, f.Close())
}
