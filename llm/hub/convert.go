package hub

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/sys/atomicfile"
	"github.com/tritfmt/tritfmt/internal/sys/progress"
)

// Convert turns a checkpoint on disk into a .trit file, and returns its path. source is a
// checkpoint's folder, or a .safetensors or .gguf file. Without [Options.Output], the
// file is written beside source, with its name and the extension .trit.
func Convert(ctx context.Context, source string, o Options) (path string, err error) {
	if o.Output == "" {
		o.Output, err = besideSource(source)
		if err != nil {
			return "", err
		}
	}
	if err := o.check(); err != nil {
		return "", err
	}
	if err := o.withCallbacks().convert(ctx, source); err != nil {
		return "", err
	}
	return o.Output, nil
}

func besideSource(source string) (string, error) {
	source, err := filepath.Abs(source) // so that "." has a name
	source = strings.TrimSuffix(source, ".gguf")
	source = strings.TrimSuffix(source, ".safetensors")
	return source + ".trit", err
}

var embedTypes = map[string]tritfmt.DType{"": tritfmt.F32, "auto": tritfmt.F32, "f32": tritfmt.F32, "bf16": tritfmt.BF16}

// check finds the mistakes that should not wait for a download.
func (o Options) check() error {
	if _, known := embedTypes[o.EmbedType]; !known {
		return fmt.Errorf("Options.EmbedType is %q; want f32, bf16 or auto", o.EmbedType)
	}
	for _, pattern := range o.KeepDense {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("Options.KeepDense has %q: %w", pattern, err)
		}
	}
	return nil
}

func (o Options) narrowsIfExact() bool { return o.EmbedType == "" || o.EmbedType == "auto" }

// convert writes o.Output.
func (o Options) convert(ctx context.Context, source string) error {
	ctx, begin := progress.WithStages(ctx, o.Progress)
	job := convert.Options{
		Input:         source,
		Output:        o.Output,
		EmbedType:     embedTypes[o.EmbedType],
		NarrowIfExact: o.narrowsIfExact(),
		Bundle:        !o.NoBundle,
		KeepDense:     o.KeepDense,
		Force:         o.Force,
		Verify:        o.Verify,
		CanRun:        canRun,
		Stage:         begin,
	}
	atomicfile.RemoveAbandoned(filepath.Dir(o.Output))
	result, err := convert.Convert(ctx, job)
	if err != nil {
		return err
	}
	result.Report(job, o.Note, o.Summary)
	return nil
}

func canRun(f *tritfmt.File) error {
	_, err := model.Load(f, model.Options{DraftBlock: true})
	return err
}
