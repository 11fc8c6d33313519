// Package convert turns a checkpoint into a .trit file and its tokenizer folder.
//
// A reader lists the tensors (source.go), the checkpoint's family says what
// their values mean (family.go), and they are then encoded a few at a time and
// written in order (write.go), so memory does not grow with the model.
package convert

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// Options describe one conversion. Only Input and Output are required.
type Options struct {
	// Input is a folder, a .safetensors or .gguf file, or ORG/NAME in the Hugging Face cache.
	Input  string
	Output string
	// EmbedType is the type of the two-dimensional dense tensors: F32 or BF16.
	EmbedType tritfmt.DType
	// KeepDense holds path.Match patterns for projections to leave unquantised.
	KeepDense []string
	// Force applies absmean to floats that are not marked as master weights.
	Force bool
	// Verify compares the new file with the source before it replaces Output.
	Verify bool
	// Stage, if set, is told the name of each pass as it begins. The bytes
	// that a pass has done go to the context's progress callback.
	Stage func(name string)
}

func (o *Options) begin(stage string) {
	if o.Stage != nil {
		o.Stage(stage)
	}
}

// Result describes the files that a conversion wrote.
type Result struct {
	Tensors      int
	Matrices     int // how many of the tensors are ternary
	Size         int64
	TokenizerDir string   // empty if the source has no tokenizer files
	ZeroMatrices []string // ternary tensors that are all zeros
	Widened      int64    // bytes that EmbedType BF16 would have saved without loss
	Warnings     []string
}

// Convert writes opts.Output and, beside it, the source's tokenizer files.
// If it fails, existing files are untouched and no temporary file stays.
func Convert(ctx context.Context, opts Options) (Result, error) {
	var files checkpoint.Files
	defer files.Close()
	model, fam, err := load(&files, opts.Input)
	if err != nil {
		return Result{}, err
	}
	if files.Contains(opts.Output) {
		return Result{}, fmt.Errorf("%s: the output is one of the checkpoint's own files; choose another name", opts.Output)
	}
	if err := fam.interpret(ctx, model, &opts); err != nil {
		return Result{}, err
	}
	if dir := TokenizerDir(opts.Output); len(model.Tokenizer) == 0 && exists(dir) {
		model.Warnings = append(model.Warnings, fmt.Sprintf("the source has no tokenizer, so %s is left as it was and may belong to another model", dir))
	}
	return publish(ctx, model, &files, &opts)
}

// Reencode writes the model that read finds in the file opts.Input, with the
// forms and scales that read gave its tensors. Output may be the same file.
func Reencode(ctx context.Context, read func(checkpoint.File) (*checkpoint.Model, error), opts Options) (Result, error) {
	var files checkpoint.Files
	defer files.Close()
	f, err := files.Open(opts.Input)
	if err != nil {
		return Result{}, err
	}
	model, err := read(f)
	if err != nil {
		return Result{}, err
	}
	sortByName(model.Tensors)
	return publish(ctx, model, &files, &opts)
}

// TokenizerDir returns the folder for a model's tokenizer: X.tokenizer for X.trit.
func TokenizerDir(modelPath string) string {
	return strings.TrimSuffix(modelPath, ".trit") + ".tokenizer"
}

// publish stages every output, and renames them only when all are on disk.
func publish(ctx context.Context, model *checkpoint.Model, sources *checkpoint.Files, opts *Options) (Result, error) {
	out, err := stage(opts.Output, model.Tokenizer)
	if err != nil {
		return Result{}, err
	}
	defer out.discard()

	opts.begin("writing")
	behind := newWriteBehind(out.model)
	result, err := write(ctx, behind, model, opts)
	if err := cmp.Or(err, behind.Close()); err != nil {
		return Result{}, out.explain(err)
	}
	if opts.Verify {
		if err := verify(ctx, out.model.File, model, opts); err != nil {
			return Result{}, fmt.Errorf("verifying %s: %w", opts.Output, err)
		}
	}
	sources.Close() // Windows does not replace an open file
	if err := out.commit(ctx); err != nil {
		return Result{}, out.explain(err)
	}
	result.TokenizerDir, result.Warnings = out.tokenizerDir, model.Warnings
	return result, nil
}

func sortByName(tensors []checkpoint.Tensor) {
	slices.SortFunc(tensors, func(a, b checkpoint.Tensor) int { return strings.Compare(a.Name, b.Name) })
}
