// Package export writes a .trit model as a GGUF file for llama.cpp, or as a
// folder for transformers. Trits and dense values stay exact, and a model that
// the target would run wrongly is refused.
package export

import (
	"bufio"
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
	return int64(o.rows()) * int64(o.cols()/o.format.blockLen) * int64(o.format.blockSize)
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

func padding(size int64, alignment int) int { return int(-size & int64(alignment-1)) }

// writeTensors writes a header, and then each tensor, all padded to an alignment.
func writeTensors(ctx context.Context, file io.Writer, header []byte, outputs []output, alignment int) (Result, error) {
	done := int64(len(header) + padding(int64(len(header)), alignment))
	total := done
	for _, o := range outputs {
		total += o.size() + int64(padding(o.size(), alignment))
	}
	// A bufio.Writer keeps its first error, so checking each row's write is enough.
	w, zeros, report := bufio.NewWriterSize(file, 1<<20), make([]byte, alignment), progress.From(ctx)
	_, _ = w.Write(header)
	_, _ = w.Write(zeros[:int(done)-len(header)])
	for _, o := range outputs {
		values, encoded := make([]float32, o.cols()), make([]byte, o.cols()/o.format.blockLen*o.format.blockSize)
		for r := range o.rows() {
			if err := ctx.Err(); err != nil {
				return Result{}, err
			}
			if err := o.row(values, r); err != nil {
				return Result{}, fmt.Errorf("tensor %q: %w", o.name, err)
			}
			o.format.encodeRow(encoded, values)
			if _, err := w.Write(encoded); err != nil {
				return Result{}, err
			}
			done += int64(len(encoded))
			report(done, total)
		}
		n, _ := w.Write(zeros[:padding(o.size(), alignment)])
		done += int64(n)
	}
	return Result{Tensors: len(outputs), Size: total}, w.Flush()
}
