// Package checkpointtest builds small checkpoints, sound and broken, for tests.
package checkpointtest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

var le = binary.LittleEndian

// Tensor is a tensor in its stored form.
type Tensor struct {
	Name  string
	Type  string // a safetensors dtype, or a GGUF type's name
	Shape []int
	Data  []byte
}

// F32 returns a tensor of float32 values.
func F32(name string, shape []int, values ...float32) Tensor {
	t := Tensor{Name: name, Type: "F32", Shape: shape}
	for _, v := range values {
		t.Data = le.AppendUint32(t.Data, math.Float32bits(v))
	}
	return t
}

// BF16 returns a tensor of values cut short to BF16.
func BF16(name string, shape []int, values ...float32) Tensor {
	t := Tensor{Name: name, Type: "BF16", Shape: shape}
	for _, v := range values {
		t.Data = le.AppendUint16(t.Data, uint16(math.Float32bits(v)>>16))
	}
	return t
}

// Safetensors returns a safetensors file, whose header has no padding.
func Safetensors(tensors ...Tensor) []byte {
	var entries []string
	var data []byte
	for _, t := range tensors {
		entries = append(entries, Entry(t, int64(len(data)), int64(len(data)+len(t.Data))))
		data = append(data, t.Data...)
	}
	return append(Header("{"+strings.Join(entries, ",")+"}"), data...)
}

// Entry returns a tensor's member of a safetensors header.
func Entry(t Tensor, begin, end int64) string {
	name, _ := json.Marshal(t.Name)
	shape, _ := json.Marshal(append([]int{}, t.Shape...))
	return fmt.Sprintf(`%s:{"dtype":%q,"shape":%s,"data_offsets":[%d,%d]}`, name, t.Type, shape, begin, end)
}

// Header returns the start of a safetensors file.
func Header(text string) []byte { return append(le.AppendUint64(nil, uint64(len(text))), text...) }

// GGUF returns a GGUF file. A tensor's data need not fit its shape, nor its type be one that exists.
func GGUF(metadata map[string]any, tensors ...Tensor) []byte {
	stored := make([]ggml.Tensor, len(tensors))
	for i, t := range tensors {
		stored[i] = ggml.Tensor{Name: t.Name, Shape: t.Shape, Type: typeNamed(t.Type), Size: int64(len(t.Data))}
		stored[i].Write = func(w io.Writer) error {
			_, err := w.Write(t.Data)
			return err
		}
	}
	var file bytes.Buffer
	_ = ggml.Write(&file, ggml.NewMetadata(metadata), stored) // a buffer takes everything
	if len(tensors) > 0 {                                     // without the last padding, so that cutting any byte off damages the file
		file.Truncate(file.Len() - -len(tensors[len(tensors)-1].Data)&(ggml.DefaultAlignment-1))
	}
	return file.Bytes()
}

// typeNamed returns the type with a name, or else 99, which is no type.
func typeNamed(name string) ggml.Type {
	for t := range ggml.PTQ1 + 1 {
		if t.Name() == name {
			return t
		}
	}
	return 99
}

// Files are the contents of a folder, by slash-separated path.
type Files map[string][]byte

// Folder writes the files into a temporary folder.
func Folder(t testing.TB, files Files) string {
	t.Helper()
	dir := t.TempDir()
	for name, contents := range files {
		path := filepath.Join(dir, name)
		testkit.Check(t, os.MkdirAll(filepath.Dir(path), 0o777))
		testkit.Check(t, os.WriteFile(path, contents, 0o666))
	}
	return dir
}

// Snapshot returns everything under dir. A folder is a name that ends in a slash.
func Snapshot(t testing.TB, dir string) Files {
	t.Helper()
	entries, err := os.ReadDir(dir)
	testkit.Check(t, err)
	files := make(Files)
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		if !e.IsDir() {
			files[e.Name()] = ReadFile(t, path)
			continue
		}
		files[e.Name()+"/"] = nil
		for name, contents := range Snapshot(t, path) {
			files[e.Name()+"/"+name] = contents
		}
	}
	return files
}

// WantFiles fails unless dir holds exactly the files of a snapshot.
func WantFiles(t testing.TB, dir string, want Files) {
	t.Helper()
	if got := Snapshot(t, dir); !maps.EqualFunc(got, want, slices.Equal) {
		t.Fatalf("the folder holds %q; want %q with their contents", slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	}
}

// Sparse writes a BitNet checkpoint of BF16 zeros that takes no room on disk.
// It returns the folder and the size of the weights' file.
func Sparse(t testing.TB, shapes map[string][2]int) (dir string, size int64) {
	t.Helper()
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		shape, begin := shapes[name], size
		size += 2 * int64(shape[0]) * int64(shape[1])
		entries = append(entries, Entry(Tensor{Name: name, Type: "BF16", Shape: shape[:]}, begin, size))
	}
	header := Header("{" + strings.Join(entries, ",") + "}")
	size += int64(len(header))
	dir = Folder(t, Files{"config.json": []byte(`{"model_type":"bitnet","weight_bits":1}`), "model.safetensors": header})
	testkit.Check(t, os.Truncate(filepath.Join(dir, "model.safetensors"), size))
	return dir, size
}

// ReadFile returns a file's contents.
func ReadFile(t testing.TB, path string) []byte {
	t.Helper()
	b, err := os.ReadFile(path)
	testkit.Check(t, err)
	return b
}

// Values returns all of a tensor's values.
func Values(t testing.TB, tensor checkpoint.Tensor) []float32 {
	t.Helper()
	values := make([]float32, tensor.Len())
	testkit.Check(t, tensor.Values.Read(values, 0, new(checkpoint.Scratch)))
	return values
}
