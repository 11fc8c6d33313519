package bundle

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// zipped returns the elements of a bundled file, built without Pack.
func zipped(text string) (values []float32) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	for _, b := range packed.Bytes() {
		values = append(values, float32(b))
	}
	return values
}

// fileOf writes a model whose tensors, of one type, are named a, b, ... after the prefix.
func fileOf(t testing.TB, prefix string, dtype tritfmt.DType, contents ...[]float32) []byte {
	path := filepath.Join(t.TempDir(), "m.trit")
	var table []tritfmt.Tensor
	for i, values := range contents {
		table = append(table, tritfmt.Tensor{Name: prefix + string(rune('a'+i)), Type: dtype, Shape: []int{len(values)}})
	}
	w := testkit.Must(tritfmt.Create(path, []byte("{}"), table))
	for i, values := range contents {
		testkit.Check(t, w.Begin(table[i].Name, 1))
		testkit.Check(t, w.WriteFloats(values))
	}
	testkit.Check(t, w.Close())
	return testkit.Must(os.ReadFile(path))
}

func parse(data []byte) *tritfmt.File { return testkit.Must(tritfmt.Parse(data)) }

func TestInside(t *testing.T) {
	f := parse(fileOf(t, "tokenizer/", tritfmt.BF16, zipped("first"), zipped("")))
	files := testkit.Must(Inside(f))
	testkit.Check(t, f.Close())
	for name, want := range map[string]string{"a": "first", "b": ""} {
		if got := testkit.Must(fs.ReadFile(files, name)); string(got) != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
	if _, err := files.Open("c"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening a missing file: %v", err)
	}
	if files, err := Inside(parse(fileOf(t, "model.", tritfmt.BF16, zipped("x")))); files != nil || err != nil {
		t.Errorf("without a bundle: got %v, %v", files, err)
	}
}

func TestPackFollowsTheConvention(t *testing.T) {
	f := parse(fileOf(t, Prefix, tritfmt.BF16, zipped("some text")))
	if want := testkit.Must(f.Dense(Prefix + "a")).Bytes(); !bytes.Equal(Pack([]byte("some text")), want) {
		t.Error("Pack's elements are not the gzipped bytes")
	}
}

func TestInsideRefuses(t *testing.T) {
	changed := func(at int, value float32) []float32 {
		values := zipped("some text")
		values[(at+len(values))%len(values)] = value
		return values
	}
	for _, c := range []struct {
		dtype    tritfmt.DType
		contents [][]float32
		words    string
	}{
		{tritfmt.F32, [][]float32{zipped("x")}, "one-dimensional bf16"},
		{tritfmt.BF16, [][]float32{{}}, "cut short"},
		{tritfmt.BF16, [][]float32{zipped("some text")[:15]}, "cut short"},
		{tritfmt.BF16, [][]float32{changed(0, 0)}, "invalid header"},
		{tritfmt.BF16, [][]float32{changed(-1, 1)}, "checksum"},
		{tritfmt.BF16, [][]float32{changed(4, 0.5)}, "0.5"},
		{tritfmt.BF16, [][]float32{changed(4, 256)}, "256"},
		{tritfmt.BF16, [][]float32{changed(4, -1)}, "-1"},
		{tritfmt.BF16, [][]float32{changed(4, float32(math.NaN()))}, "NaN"},
		{tritfmt.BF16, [][]float32{zipped("ten bytes."), zipped("and eleven.")}, "limit"},
	} {
		_, err := inside(parse(fileOf(t, Prefix, c.dtype, c.contents...)), 20)
		testkit.WantError(t, err, `"tokenizer/`, c.words)
	}
}

func TestBeside(t *testing.T) {
	model := filepath.Join(t.TempDir(), "m.trit")
	if _, err := Beside(model); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("without a folder: %v", err)
	}
	dir := filepath.Join(filepath.Dir(model), "m.tokenizer")
	testkit.Check(t, os.Mkdir(dir, 0o777))
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "a"), []byte("text"), 0o666))
	files := testkit.Must(Beside(model))
	if got := testkit.Must(fs.ReadFile(files, "a")); string(got) != "text" {
		t.Errorf("read %q", got)
	}
	if _, err := files.Open("../m.tokenizer/a"); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("a path out of the folder: %v", err)
	}
}

func FuzzInside(f *testing.F) {
	f.Add(fileOf(f, Prefix, tritfmt.BF16, zipped(`{"model": {}}`), zipped("second")))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := tritfmt.Parse(data)
		if err != nil {
			return
		}
		const limit = 1000
		files, err := inside(file, limit)
		if err != nil || files == nil {
			return
		}
		total := 0
		for _, contents := range files.(memoryFS).files {
			total += len(contents)
		}
		if total > limit {
			t.Errorf("inflated %d bytes", total)
		}
	})
}
