// Package modeltest makes .trit files for the tests of the runtime.
package modeltest

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// Converted returns the bytes of a checkpoint as a .trit file.
func Converted(t testing.TB, opts convert.Options) []byte {
	opts.Output = filepath.Join(t.TempDir(), "m.trit")
	testkit.Must(convert.Convert(t.Context(), opts))
	return testkit.Must(os.ReadFile(opts.Output))
}

// Saved writes a file for the length of the test, and returns its path.
func Saved(t testing.TB, file []byte) string {
	path := filepath.Join(t.TempDir(), "m.trit")
	testkit.Check(t, os.WriteFile(path, file, 0o666))
	return path
}

// Parts is a model taken apart, to be changed and written again.
type Parts struct {
	Config  map[string]any
	Tensors map[string]Tensor
}

// A Tensor is a description and a copy of the data. Its name is its key in Parts.
type Tensor struct {
	tritfmt.Tensor
	Data []byte
}

// Rename replaces the first from in every tensor's name.
func (p Parts) Rename(from, to string) {
	old := maps.Clone(p.Tensors)
	clear(p.Tensors)
	for name, t := range old {
		p.Tensors[strings.Replace(name, from, to, 1)] = t
	}
}

// Edited returns a changed copy of a file.
func Edited(t testing.TB, file []byte, edit func(Parts)) []byte {
	f := testkit.Must(tritfmt.Parse(file))
	p := Parts{Tensors: map[string]Tensor{}}
	testkit.Check(t, json.Unmarshal(f.Config(), &p.Config))
	for _, tensor := range f.Tensors() {
		p.Tensors[tensor.Name] = Tensor{tensor, bytes.Clone(file[tensor.Offset:][:tensor.Size])}
	}
	edit(p)
	var table []tritfmt.Tensor
	for _, name := range slices.Sorted(maps.Keys(p.Tensors)) {
		tensor := p.Tensors[name].Tensor
		tensor.Name = name
		table = append(table, tensor)
	}
	path := filepath.Join(t.TempDir(), "edited.trit")
	w := testkit.Must(tritfmt.Create(path, testkit.Must(json.Marshal(p.Config)), table))
	for _, tensor := range table {
		testkit.Check(t, w.Begin(tensor.Name, tensor.Scale))
		testkit.Must(w.Write(p.Tensors[tensor.Name].Data))
	}
	testkit.Check(t, w.Close())
	return testkit.Must(os.ReadFile(path))
}

// Key returns the edit that sets one key of the config.
func Key(name string, value any) func(Parts) { return func(p Parts) { p.Config[name] = value } }
