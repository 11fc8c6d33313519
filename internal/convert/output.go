package convert

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tritfmt/tritfmt/internal/atomicfile"
)

// output is a model and its tokenizer files, under temporary names until commit.
type output struct {
	path         string
	model        *atomicfile.File
	tokenizerDir string
	madeDir      bool
	tokenizer    []*atomicfile.File
	stale        []string // tokenizer files that an earlier model had and this one lacks
}

// stage creates the model's temporary file and writes the tokenizer's.
func stage(path string, tokenizer map[string][]byte) (*output, error) {
	model, err := atomicfile.Create(path)
	if err != nil {
		return nil, err
	}
	out := &output{path: path, model: model}
	if len(tokenizer) > 0 {
		if err := out.stageTokenizer(tokenizer); err != nil {
			out.discard()
			return nil, fmt.Errorf("cannot write %s: %w", out.tokenizerDir, err)
		}
	}
	return out, nil
}

func (o *output) stageTokenizer(files map[string][]byte) error {
	o.tokenizerDir = TokenizerDir(o.path)
	err := os.Mkdir(o.tokenizerDir, 0o777)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	o.madeDir = err == nil
	for _, name := range tokenizerFiles {
		path := filepath.Join(o.tokenizerDir, name)
		contents, ok := files[name]
		if !ok {
			o.stale = append(o.stale, path)
			continue
		}
		f, err := atomicfile.Create(path)
		if err != nil {
			return err
		}
		o.tokenizer = append(o.tokenizer, f)
		if _, err := f.Write(contents); err != nil {
			return err
		}
		if err := f.Sync(); err != nil {
			return err
		}
	}
	return nil
}

// commit puts everything in place. The context is heeded for the last time
// after the slow sync, so an interrupt cannot part a model from its tokenizer.
func (o *output) commit(ctx context.Context) error {
	if err := o.model.Sync(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := o.model.Commit(); err != nil {
		return err
	}
	for _, f := range o.tokenizer {
		if err := f.Commit(); err != nil {
			return err
		}
	}
	for _, path := range o.stale {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	o.madeDir = false
	return nil
}

// discard removes whatever commit has not put in place.
func (o *output) discard() {
	o.model.Discard()
	for _, f := range o.tokenizer {
		f.Discard()
	}
	if o.madeDir {
		_ = os.Remove(o.tokenizerDir)
	}
}

// explain puts the output's name in an error about its temporary file.
func (o *output) explain(err error) error {
	var failed *fs.PathError
	if errors.As(err, &failed) && failed.Path == o.model.Name() {
		return fmt.Errorf("cannot write %s: %w; make room or choose another --output", o.path, failed.Err)
	}
	return err
}
