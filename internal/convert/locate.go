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

	"github.com/tritfmt/tritfmt/internal/regular"
)

const (
	configFile  = "config.json"
	singleFile  = "model.safetensors"
	indexSuffix = ".safetensors.index.json"

	pickleAdvice = "PyTorch .bin and .pt files are pickles, which tritc does not read; " +
		"download the safetensors files, or save the model as safetensors with transformers"
)

var (
	modelID   = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)
	shardName = regexp.MustCompile(`-\d+-of-0*([2-9]|[1-9]\d+)\.safetensors$`)
)

// locate returns the file that holds or indexes the weights of an input.
// Links are not resolved: in a cache, only the link has the config beside it.
func locate(input string) (string, error) {
	info, err := os.Stat(input)
	switch {
	case errors.Is(err, fs.ErrNotExist) && modelID.MatchString(input):
		snapshot, err := findCached(input)
		if err != nil {
			return "", err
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
			if !strings.HasPrefix(e.Name(), ".") && slices.ContainsFunc(suffixes, hasSuffix) {
				names = append(names, e.Name())
			}
		}
		return names
	}
	if path := filepath.Join(dir, singleFile); exists(path) {
		return path, nil
	}
	for _, suffix := range []string{indexSuffix, ".safetensors", ".gguf"} {
		switch names := ending(suffix); {
		case slices.ContainsFunc(names, shardName.MatchString):
			return "", fmt.Errorf("%s: the shards' index, model%s, is missing; download it into the folder", dir, indexSuffix)
		case len(names) > 1:
			return "", fmt.Errorf("%s: there are several models, %q; pass one as --input", dir, names)
		case len(names) == 1:
			return filepath.Join(dir, names[0]), nil
		}
	}
	if len(ending(".bin", ".pt", ".pth")) > 0 {
		return "", fmt.Errorf("%s: %s", dir, pickleAdvice)
	}
	if snapshot, err := mainSnapshot(dir); err == nil {
		return weightsIn(snapshot)
	}
	return "", fmt.Errorf("%s: the folder has no .safetensors or .gguf file", dir)
}

// findCached returns the snapshot of ORG/NAME in the Hugging Face cache.
func findCached(id string) (string, error) {
	root := cacheRoot()
	snapshot, err := mainSnapshot(filepath.Join(root, "models--"+strings.ReplaceAll(id, "/", "--")))
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s: no such file or folder, nor a model in the Hugging Face cache %s; check the path, or run 'hf download %[1]s'", id, root)
	}
	return snapshot, err
}

// mainSnapshot returns the snapshot of a cached repository's main branch, or
// the only snapshot of one that was downloaded by revision.
func mainSnapshot(repo string) (string, error) {
	snapshots := filepath.Join(repo, "snapshots")
	entries, err := os.ReadDir(snapshots)
	if err != nil {
		return "", err
	}
	ref, err := regular.ReadFile(filepath.Join(repo, "refs", "main"), 256)
	for _, e := range entries {
		if e.Name() == strings.TrimSpace(string(ref)) || err != nil && len(entries) == 1 {
			return filepath.Join(snapshots, e.Name()), nil
		}
	}
	return "", fmt.Errorf("%s: no snapshot is marked as main; pass one as --input", snapshots)
}

func cacheRoot() string {
	if dir := os.Getenv("HF_HUB_CACHE"); dir != "" {
		return dir
	}
	if dir := os.Getenv("HF_HOME"); dir != "" {
		return filepath.Join(dir, "hub")
	}
	dir := os.Getenv("XDG_CACHE_HOME")
	if dir == "" {
		home, _ := os.UserHomeDir() // without one, the search fails and names the folder
		dir = filepath.Join(home, ".cache")
	}
	return filepath.Join(dir, "huggingface", "hub")
}

// exists reports whether path is there, be it a dangling link.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
