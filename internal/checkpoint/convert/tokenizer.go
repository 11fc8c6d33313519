package convert

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
	"github.com/tritfmt/tritfmt/internal/text/chat"
	"github.com/tritfmt/tritfmt/internal/text/pyjson"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// readTokenizer returns the tokenizer's files in a checkpoint's folder.
func readTokenizer(files *checkpoint.Files, dir string) (map[string][]byte, error) {
	found := make(map[string][]byte)
	for _, name := range bundle.FileNames() {
		path := filepath.Join(dir, name)
		if !exists(path) {
			continue
		}
		contents, err := files.ReadFile(path, bundle.MaxSize)
		if err != nil && name == "tokenizer.model" && found["tokenizer.json"] != nil {
			continue // nothing reads it then, so it is often left undownloaded
		} else if err != nil {
			return nil, err
		}
		// Loading stops at the first thing that is unsupported, and would not get to see this.
		if filepath.Ext(name) == ".json" {
			if err := pyjson.Unmarshal(contents, new(struct{})); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
		}
		if text := bytes.ToLower(bytes.TrimSpace(contents)); filepath.Ext(name) == ".jinja" &&
			(len(text) == 0 || bytes.HasPrefix(text, []byte("<!doctype html")) || bytes.HasPrefix(text, []byte("<html"))) {
			return nil, fmt.Errorf("%s: this is an empty file or a web page, not a template; download it again, or delete it", path)
		}
		found[name] = contents
	}
	return found, nil
}

// checkTokenizer loads a model's tokenizer and chat template as running it
// would. A broken one is an error. One that is absent or unsupported leaves the
// weights of use. Messages place the files in a folder called label.
func checkTokenizer(model *checkpoint.Model, label string, opts *Options) error {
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
	t, err := tokenizer.LoadFS(bundle.InMemory(label, model.Tokenizer))
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrNotExist) {
		model.Warnf("tritc cannot run this model with its own tokenizer: %v", err)
		return nil
	} else if err != nil {
		return err
	}
	if penalty := t.Generation().RepetitionPenalty; !(penalty >= 0 && penalty <= math.MaxFloat32) {
		return fmt.Errorf("%s: repetition_penalty is %v", filepath.Join(label, "generation_config.json"), penalty)
	}
	if t.ChatTemplate() == "" {
		return nil
	}
	// A template that tritc cannot parse may be valid, unless it is cut off.
	if _, err := chat.New(t); errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%s: %w", label, err)
	} else if err != nil {
		model.Warnf("tritc cannot run a chat with this model: %v", err)
	}
	return nil
}
