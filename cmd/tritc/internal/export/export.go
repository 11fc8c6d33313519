// Package export writes a .trit model as a GGUF file for llama.cpp, or as a
// folder for transformers. Trits and dense values stay exact, and a model that
// the target would run wrongly is refused.
package export

import (
	"context"
	"fmt"
	"io"
	"io/fs"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
	"github.com/tritfmt/tritfmt/internal/sys/progress"
)

// A Result describes what was written.
type Result struct {
	Tensors int
	Size    int64
	Notes   []string // whatever was rounded or left out
}

// GGUF writes f as one GGUF file. tokenizerFiles may be nil.
func GGUF(ctx context.Context, f *tritfmt.File, tokenizerFiles fs.FS, path string) (Result, error) {
	return export(f, tokenizerFiles, func(s *source) (Result, error) { return s.writeGGUF(ctx, path) })
}

// Folder writes f as safetensors with a config and the tokenizer's files, which
// may be nil. The folder must be new or empty.
func Folder(ctx context.Context, f *tritfmt.File, tokenizerFiles fs.FS, dir string) (Result, error) {
	return export(f, tokenizerFiles, func(s *source) (Result, error) { return s.writeFolder(ctx, dir) })
}

func export(f *tritfmt.File, tokenizerFiles fs.FS, write func(*source) (Result, error)) (result Result, err error) {
	err = mmap.Guard(func() error {
		s, err := open(f, tokenizerFiles)
		if err != nil {
			return err
		}
		result, err = write(s)
		result.Notes = s.notes
		return err
	})
	return result, err
}

// An output is a tensor as the target has it.
type output struct {
	name   string
	shape  []int // outermost first
	format format
	// row sets dst to one row of the last dimension.
	row func(dst []float32, r int) error
}

func (o output) cols() int { return o.shape[len(o.shape)-1] }

func (o output) rows() int {
	rows := 1
	for _, n := range o.shape[:len(o.shape)-1] {
		rows *= n
	}
	return rows
}

func (o output) size() int64 {
	return int64(o.rows()) * int64(o.format.rowSize(o.cols()))
}

// reordered returns o with its rows (axis 0) or columns (axis 1) in another order:
// the new i is the old from(i). A vector has only axis 0.
func (o output) reordered(axis int, from func(i int) int) output {
	row := o.row
	if axis < len(o.shape)-1 {
		o.row = func(dst []float32, r int) error { return row(dst, from(r)) }
		return o
	}
	old := make([]float32, o.cols())
	o.row = func(dst []float32, r int) error {
		err := row(old, r)
		for i := range dst {
			dst[i] = old[from(i)]
		}
		return err
	}
	return o
}

// mapped returns o with f applied to each value.
func (o output) mapped(f func(float32) float32) output {
	row := o.row
	o.row = func(dst []float32, r int) error {
		err := row(dst, r)
		for i, x := range dst {
			dst[i] = f(x)
		}
		return err
	}
	return o
}

// vector returns an output that holds the given values.
func vector(name string, f format, values ...float32) output {
	return output{name, []int{len(values)}, f, func(dst []float32, _ int) error {
		copy(dst, values)
		return nil
	}}
}

// An encoder writes outputs one after another, and reports its progress through them.
type encoder struct {
	ctx         context.Context
	done, total int64
}

func newEncoder(ctx context.Context, outputs []output) *encoder {
	e := &encoder{ctx: ctx}
	for _, o := range outputs {
		e.total += o.size()
	}
	return e
}

func (e *encoder) write(w io.Writer, o output) error {
	report := progress.From(e.ctx)
	values := make([]float32, o.cols())
	var encoded []byte
	for r := range o.rows() {
		if err := e.ctx.Err(); err != nil {
			return err
		}
		if err := o.row(values, r); err != nil {
			return fmt.Errorf("tensor %q: %w", o.name, err)
		}
		encoded = o.format.appendRow(encoded[:0], values)
		if _, err := w.Write(encoded); err != nil {
			return err
		}
		e.done += int64(len(encoded))
		report(e.done, e.total)
	}
	return nil
}
