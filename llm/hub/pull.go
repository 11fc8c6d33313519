package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	cache "github.com/tritfmt/tritfmt/internal/checkpoint/hub"
	"github.com/tritfmt/tritfmt/internal/checkpoint/hub/download"
	"github.com/tritfmt/tritfmt/internal/sys/atomicfile"
	"github.com/tritfmt/tritfmt/internal/sys/progress"
	"github.com/tritfmt/tritfmt/internal/sys/regular"
	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

// Pull returns the path of a model's .trit file, given its name as ORG/NAME or ORG/NAME@REVISION.
// The first call downloads the model and converts it, into the Hugging Face cache.
//
// Later calls return that file at once, and need no network. If they ask for another
// conversion, by File, KeepDense, Force or EmbedType, that replaces it. If ctx ends,
// the next call resumes the download.
func Pull(ctx context.Context, name string, o Options) (path string, err error) {
	model, err := cache.ParseNameAt(name, o.Revision)
	if err != nil {
		return "", err
	}
	if err := o.check(); err != nil {
		return "", err
	}
	if o.NoBundle && o.Output == "" {
		return "", errors.New("a model in the cache holds its tokenizer, so Options.NoBundle needs an Output")
	}
	o = o.withCallbacks()
	_, pulled := cache.Converted(model.String())
	staysHome := pulled && !o.Refresh
	if staysHome && o.Output == "" && o.isSatisfiedBy(model) {
		return model.ConvertedPath(), nil
	}

	source, err := o.download(ctx, model, staysHome)
	if err != nil {
		return "", err
	}
	if o.Output != "" {
		return Convert(ctx, source, o)
	}
	if err := o.convertIntoCache(ctx, source, model); err != nil {
		return "", err
	}
	return model.ConvertedPath(), nil
}

// recipe returns the options that decide a converted file's bytes.
func (o Options) recipe() string {
	if o.narrowsIfExact() {
		o.EmbedType = ""
	}
	text, _ := json.Marshal(struct { // these types always encode
		File      string   `json:"file,omitempty"`
		KeepDense []string `json:"keep_dense,omitempty"`
		Force     bool     `json:"force,omitempty"`
		EmbedType string   `json:"embed_type,omitempty"`
	}{o.File, o.KeepDense, o.Force, o.EmbedType})
	return string(text)
}

// isSatisfiedBy reports whether a pulled model is what the options ask for. Those that ask for nothing take any.
func (o Options) isSatisfiedBy(model cache.Name) bool {
	if o.recipe() == (Options{}).recipe() {
		return true
	}
	recorded, err := regular.ReadFile(model.RecipePath(), len(o.recipe()))
	return err == nil && string(recorded) == o.recipe()
}

func (o Options) convertIntoCache(ctx context.Context, source string, model cache.Name) error {
	o.Output = model.ConvertedPath()
	if err := os.MkdirAll(filepath.Dir(o.Output), 0o777); err != nil {
		return err
	}
	// The old recipe goes first, so that a crash cannot leave it beside the new file.
	if err := os.Remove(model.RecipePath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := o.convert(ctx, source); err != nil {
		return err
	}
	return atomicfile.WriteFile(model.RecipePath(), o.recipe())
}

// download returns the path of the checkpoint. With preferCache, it asks the Hub only if a file is missing.
func (o Options) download(ctx context.Context, model cache.Name, preferCache bool) (source string, err error) {
	client, err := download.FromEnvironment()
	if err != nil {
		return "", err
	}
	defer client.Close()
	if preferCache {
		if source, err := client.Offline().Model(ctx, model, o.File); err == nil {
			return source, nil
		}
	}
	ctx, begin := progress.WithStages(ctx, o.Progress)
	client.Note = o.Note
	client.Begin = func(file string, size, present int64) {
		if present > 0 {
			o.Note(fmt.Sprintf("resuming %s at %s of %s", file, sysmem.Text(present), sysmem.Text(size)))
		} else {
			o.Note(fmt.Sprintf("downloading %s, %s", file, sysmem.Text(size)))
		}
		begin("download")
	}
	return client.Model(ctx, model, o.File)
}
