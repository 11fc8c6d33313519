package convert

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
	"github.com/tritfmt/tritfmt/internal/checkpoint/hub"
	"github.com/tritfmt/tritfmt/internal/sys/regular"
	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

const (
	configFile  = "config.json"
	singleFile  = "model.safetensors"
	indexSuffix = ".safetensors.index.json"

	pickleAdvice = "PyTorch saved these weights as a pickle, which tritc does not read; " +
		"download the safetensors files, or save the model as safetensors with transformers"
)

var shardName = regexp.MustCompile(`-\d+-of-0*([2-9]|[1-9]\d+)\.safetensors$`)

// locate returns the file that holds or indexes the weights of an input.
// Links are not resolved: in a cache, only the link has the config beside it.
func locate(input string) (string, error) {
	info, err := os.Stat(input)
	switch name, nameErr := hub.ParseName(input); {
	case errors.Is(err, fs.ErrNotExist) && nameErr == nil:
		snapshot, cacheErr := hub.Snapshot(name.Folder(), name.Revision)
		if errors.Is(cacheErr, fs.ErrNotExist) {
			return "", fmt.Errorf("%s: no such file or folder, nor a model in the Hugging Face cache %s; check the path, or run 'tritc pull %[1]s'", input, hub.Root())
		} else if cacheErr != nil {
			return "", cacheErr
		}
		return weightsIn(snapshot)
	case err != nil:
		return "", err
	case info.IsDir():
		return weightsIn(input)
	case filepath.Base(input) == configFile:
		return weightsIn(filepath.Dir(input))
	case shardName.MatchString(input):
		return "", fmt.Errorf("%s: this is one shard of several; pass its folder as --input", input)
	}
	return input, nil
}

// weightsIn picks the weights in a folder, in the order that transformers does.
func weightsIn(dir string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	ending := func(suffixes ...string) (names []string) {
		for _, e := range entries {
			hasSuffix := func(s string) bool { return strings.HasSuffix(e.Name(), s) }
			if !strings.HasPrefix(e.Name(), ".") && !isAdapterFile(e.Name()) && slices.ContainsFunc(suffixes, hasSuffix) {
				names = append(names, e.Name())
			}
		}
		return names
	}
	if path, err := namedWeights(dir); path != "" || err != nil {
		return path, err
	}
	for _, name := range []string{singleFile, "model" + indexSuffix} {
		if path := filepath.Join(dir, name); exists(path) {
			return path, nil
		}
	}
	for _, suffix := range []string{indexSuffix, ".safetensors", ".gguf"} {
		switch names := oneOfEachSplit(ending(suffix)); {
		case slices.ContainsFunc(names, shardName.MatchString):
			return "", fmt.Errorf("%s: the shards' index, model%s, is missing; download it into the folder", dir, indexSuffix)
		case len(names) > 1:
			return "", fmt.Errorf("%s: there are several models, %q; pass one as --input", dir, names)
		case len(names) == 1:
			return filepath.Join(dir, names[0]), nil
		}
	}
	for _, name := range ending(".bin", ".pt", ".pth") {
		// Some other programs' files have these endings too, GGUF among them.
		var files checkpoint.Files
		f, err := files.Open(filepath.Join(dir, name))
		isGGUF, pickled := err == nil && f.HasPrefix(ggml.Magic), err == nil && isPickle(f)
		if files.Close(); isGGUF {
			return f.Name, nil
		} else if pickled || strings.HasPrefix(name, "pytorch_model") {
			return "", fmt.Errorf("%s: %s", dir, pickleAdvice)
		}
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return isAdapterFile(e.Name()) }) {
		return "", adapterAlone(dir)
	}
	if snapshot, err := hub.Snapshot(dir, hub.Main); err == nil {
		return weightsIn(snapshot)
	}
	return "", fmt.Errorf("%s: the folder has no .safetensors or .gguf file", dir)
}

// namedWeights returns the file that a folder's config names as its weights, or "".
func namedWeights(dir string) (string, error) {
	var config struct {
		Weights string `json:"transformers_weights"`
	}
	path := filepath.Join(dir, configFile)
	text, _ := regular.ReadFile(path, checkpoint.MaxConfigSize)
	_ = pyjson.Unmarshal(text, &config) // a missing or broken config is reported later, if it is needed
	switch {
	case config.Weights == "":
		return "", nil
	case !filepath.IsLocal(config.Weights) || filepath.Base(config.Weights) != config.Weights:
		return "", fmt.Errorf("%s: transformers_weights is %q, but may name only a file beside the config", path, config.Weights)
	}
	return filepath.Join(dir, config.Weights), nil
}

// oneOfEachSplit drops all but the first part of each split GGUF model, and a
// vision encoder that comes with a model.
func oneOfEachSplit(names []string) []string {
	names = slices.CompactFunc(names, func(a, b string) bool { return checkpoint.FirstPart(a) == checkpoint.FirstPart(b) })
	models := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return strings.Contains(name, "mmproj") })
	if len(models) == 0 {
		return names
	}
	return models
}

// exists reports whether path is there, be it a dangling link.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
