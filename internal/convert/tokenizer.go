package convert

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/tritfmt/tritfmt/internal/bundle"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/tokenizer"
)

// tokenizerFiles are the files that go with a model, in its folder or its bundle.
var tokenizerFiles = []string{
	"tokenizer.json", "tokenizer.model", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
	"generation_config.json", "chat_template.jinja", "chat_template.json",
}

// readTokenizer returns the tokenizer's files in a checkpoint's folder.
func readTokenizer(files *checkpoint.Files, dir string) (map[string][]byte, error) {
	found := make(map[string][]byte)
	for _, name := range tokenizerFiles {
		if path := filepath.Join(dir, name); exists(path) {
			var err error
			if found[name], err = files.ReadFile(path, bundle.MaxSize); err != nil {
				return nil, err
			}
		}
	}
	return found, nil
}

// checkTokenizer loads a model's tokenizer as running it would. A broken one
// is an error. One that is absent or unsupported leaves the weights of use.
func checkTokenizer(model *checkpoint.Model, opts *Options) error {
	size := 0
	for _, contents := range model.Tokenizer {
		size += len(contents)
	}
	switch dir := bundle.Folder(opts.Output); {
	case opts.Bundle && size > bundle.MaxSize:
		return fmt.Errorf("%s: the tokenizer's files are over the limit of %d bytes for a bundle; leave out --bundle", opts.Input, bundle.MaxSize)
	case len(model.Tokenizer) > 0:
	case exists(dir):
		model.Warnf("the source has no tokenizer, so %s is left as it was and may belong to another model", dir)
		return nil
	case opts.Bundle:
		model.Warnf("the source has no tokenizer, so there is none to bundle")
		return nil
	default:
		return nil
	}
	_, err := tokenizer.LoadFS(bundle.InMemory(opts.Input, model.Tokenizer))
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrNotExist) {
		model.Warnf("tritc cannot run this model with its own tokenizer: %v", err)
		return nil
	}
	return err
}

// TokenizerDir is bundle.Folder.
func TokenizerDir(modelPath string) string { return bundle.Folder(modelPath) }
