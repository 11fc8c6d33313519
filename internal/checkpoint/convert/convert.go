// Package convert turns a checkpoint into a .trit file and its tokenizer.
//
// A reader lists the tensors (source.go). The checkpoint's family says what
// their values may mean (family.go, interpret.go), and a survey of the values
// settles that (survey.go), which gives the output's table (plan.go). The
// tensors are then encoded a few at a time and written in order (write.go).
// Every pass streams, so memory grows only with the number of tensors.
package convert

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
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
	// NarrowIfExact stores those tensors as BF16 wherever that changes no value.
	NarrowIfExact bool
	// Bundle puts the tokenizer inside the file, instead of in a folder beside it.
	Bundle bool
	// KeepDense holds path.Match patterns for projections to leave unquantised.
	KeepDense []string
	// Force applies absmean to floats that are not marked as master weights.
	Force bool
	// Verify compares the new file with the source before it replaces Output.
	Verify bool
	// CanRun, if set, is shown the new file before it replaces Output.
	// Its error becomes a warning.
	CanRun func(*tritfmt.File) error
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
	Tensors       int
	Matrices      int // how many of the tensors are ternary
	Grouped       int // how many of those have scale groups
	DraftMatrices int // how many of a draft block's matrices were rounded, each to two ternary ones
	Bundled       int // how many of the tensors are tokenizer files
	Size          int64
	TokenizerDir  string   // empty if no folder was written
	ZeroMatrices  []string // ternary tensors that are all zeros
	Widened       int64    // bytes that EmbedType BF16 would have saved without loss
	Rounding      Rounding
	Warnings      []string
	Notes         []string
}

// Convert writes opts.Output and the source's tokenizer files.
// If it fails, existing files are untouched and no temporary file stays.
func Convert(ctx context.Context, opts Options) (Result, error) {
	var files checkpoint.Files
	defer files.Close()
	path, err := locate(opts.Input)
	if err != nil {
		return Result{}, err
	}
	model, fam, err := load(&files, path)
	if err != nil {
		return Result{}, err
	}
	if files.Contains(opts.Output) {
		return Result{}, fmt.Errorf("%s: the output is one of the checkpoint's own files; choose another name", opts.Output)
	}
	if ext := filepath.Ext(opts.Output); strings.EqualFold(ext, ".gguf") || strings.EqualFold(ext, ".safetensors") {
		model.Warnf("%s is a .trit file in spite of its name; to write %s, run 'tritc export' on it", opts.Output, ext)
	}
	tokenizerHome := filepath.Dir(path)
	if fam.isGGUF {
		tokenizerHome = path
	}
	if err := checkTokenizer(model, tokenizerHome, &opts); err != nil {
		return Result{}, err
	}
	checkDraft(model)
	if err := fam.interpret(model, &opts); err != nil {
		return Result{}, err
	}
	if err := checkExperts(model, path); err != nil {
		return Result{}, err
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
	return publish(ctx, model, &files, &opts)
}

// publish stages every output, and renames them only when all are on disk.
func publish(ctx context.Context, model *checkpoint.Model, sources *checkpoint.Files, opts *Options) (Result, error) {
	out, err := stage(model, opts)
	if err != nil {
		return Result{}, err
	}
	defer out.discard()
	entries, err := plan(ctx, model, opts)
	if err != nil {
		return Result{}, err
	}

	opts.begin("writing")
	behind := newWriteBehind(out.model)
	result, err := write(ctx, behind, model.Config, entries, opts)
	if err := cmp.Or(err, behind.Close()); err != nil {
		return Result{}, out.explain(err)
	}
	if opts.Verify {
		if err := verify(ctx, out.model.File, model.Config, entries, opts); err != nil {
			return Result{}, fmt.Errorf("verifying %s: %w", opts.Output, err)
		}
	}
	model.Tensors = nil // with many experts, there is no room for both this table and the loader's
	if opts.CanRun != nil {
		if err := withWritten(out.model.File, func(f *tritfmt.File, _ []byte) error { return opts.CanRun(f) }); err != nil {
			model.Warnf("tritc cannot run this model: %v", err)
		}
	}
	sources.Close() // Windows does not replace an open file
	if err := out.commit(ctx); err != nil {
		return Result{}, out.explain(err)
	}
	result.TokenizerDir, result.Warnings, result.Notes = out.tokenizerDir, model.Warnings, model.Notes
	return result, nil
}
