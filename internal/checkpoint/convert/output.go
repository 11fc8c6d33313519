package convert

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/sys/atomicfile"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
)

// output is a model and its tokenizer folder, under temporary names until commit.
type output struct {
	path         string
	model        *atomicfile.File
	tokenizerDir string
	tokenizer    *atomicfile.Folder // nil if there is to be no folder
}

// stage creates the model's temporary file and writes the tokenizer's folder.
func stage(model *checkpoint.Model, opts *Options) (*output, error) {
	file, err := atomicfile.Create(opts.Output)
	if err != nil {
		return nil, err
	}
	out := &output{path: opts.Output, model: file}
	if len(model.Tokenizer) > 0 && !opts.Bundle {
		out.tokenizerDir = bundle.Folder(opts.Output)
		if err := out.stageTokenizer(model.Tokenizer); err != nil {
			out.discard()
			return nil, out.tokenizerFailed(err)
		}
	}
	return out, nil
}

func (o *output) stageTokenizer(files map[string][]byte) (err error) {
	if o.tokenizer, err = atomicfile.CreateFolder(o.tokenizerDir, append(bundle.FileNames(), bundle.StampName)); err != nil {
		return err
	}
	for name, contents := range files {
		if err := o.tokenizer.WriteFile(name, contents); err != nil {
			return err
		}
	}
	return nil
}

// commit puts everything in place. The context is heeded for the last time
// after the slow sync, so an interrupt cannot part a model from its tokenizer.
//
// Two renames cannot be one step. But the folder goes first and is stamped with
// its model, so whatever a kill or another conversion leaves is noticed. If the
// second rename fails, discard undoes the first.
func (o *output) commit(ctx context.Context) error {
	if err := o.model.Sync(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if o.tokenizer == nil {
		return o.model.Commit()
	}
	stamp, err := bundle.Stamp(o.model)
	if err != nil {
		return err
	}
	if err := o.tokenizer.WriteFile(bundle.StampName, stamp); err != nil {
		return o.tokenizerFailed(err)
	}
	if err := o.tokenizer.Swap(); err != nil {
		return o.tokenizerFailed(err)
	}
	if err := o.model.Commit(); err != nil {
		return err
	}
	return o.tokenizer.Commit()
}

// discard removes whatever commit has not put in place.
func (o *output) discard() {
	o.model.Discard()
	if o.tokenizer != nil {
		o.tokenizer.Discard()
	}
}

// tokenizerFailed puts the folder's name in an error about its temporary files.
func (o *output) tokenizerFailed(err error) error {
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return fmt.Errorf("cannot write %s: %w", o.tokenizerDir, err)
}

// explain puts the output's name in an error about its temporary file.
func (o *output) explain(err error) error {
	var failed *fs.PathError
	if errors.As(err, &failed) && failed.Path == o.model.Name() {
		return fmt.Errorf("cannot write %s: %w; make room or choose another --output", o.path, failed.Err)
	}
	if renaming := new(os.LinkError); errors.As(err, &renaming) && renaming.Old == o.model.Name() {
		return fmt.Errorf("cannot write %s: %w", o.path, renaming.Err)
	}
	return err
}
