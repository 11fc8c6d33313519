package safetensors

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// ReadSharded returns the tensors of every shard that an index file names.
func ReadSharded(files *checkpoint.Files, indexPath string) ([]checkpoint.Tensor, error) {
	text, err := files.ReadFile(indexPath, maxHeaderSize)
	if err != nil {
		return nil, err
	}
	listed, err := parseIndex(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", indexPath, err)
	}

	var tensors []checkpoint.Tensor
	found := make(map[string]string, len(listed))
	for _, shard := range slices.Compact(slices.Sorted(maps.Values(listed))) {
		f, err := files.Open(filepath.Join(filepath.Dir(indexPath), shard))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s: shard %q is missing; download it into the same folder", indexPath, shard)
		} else if err != nil {
			return nil, err
		}
		held, err := Read(f)
		if err != nil {
			return nil, err
		}
		for _, t := range held {
			if other, twice := found[t.Name]; twice {
				return nil, fmt.Errorf("%s: tensor %q is in two shards, %q and %q; download them again from one revision", indexPath, t.Name, other, shard)
			}
			found[t.Name] = shard
		}
		if tensors = append(tensors, held...); len(tensors) > checkpoint.MaxTensors {
			return nil, fmt.Errorf("%s: over the limit of %d tensors", indexPath, checkpoint.MaxTensors)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		if found[name] != listed[name] {
			return nil, fmt.Errorf("%s: tensor %q is missing from shard %q; download the index and the shards from one revision", indexPath, name, listed[name])
		}
	}
	return tensors, nil
}

// parseIndex returns the shard of each tensor, as a path inside the folder.
func parseIndex(text []byte) (map[string]string, error) {
	shards := make(map[string]string)
	add := func(name string, value json.RawMessage) error {
		var shard string
		if err := pyjson.Unmarshal(value, &shard); err != nil {
			return fmt.Errorf("tensor %q: its shard is %.40s, not a file's name", name, value)
		}
		// Only the name is judged: the links of a cache snapshot rightly leave the folder.
		if !filepath.IsLocal(shard) || strings.Contains(shard, `\`) {
			return fmt.Errorf("tensor %q: shard %q is outside the folder; the index may name only files beside it", name, shard)
		}
		if _, twice := shards[name]; twice {
			return fmt.Errorf("duplicate tensor name %q", name)
		}
		if len(shards) == checkpoint.MaxTensors {
			return fmt.Errorf("over the limit of %d tensors", checkpoint.MaxTensors)
		}
		shards[name] = filepath.Clean(shard)
		return nil
	}
	err := checkpoint.Members(text, func(key string, value json.RawMessage) error {
		if key != "weight_map" {
			return nil
		}
		return checkpoint.Members(value, add)
	})
	if err == nil && len(shards) == 0 {
		err = errors.New("the index has no weight_map that names a tensor")
	}
	return shards, err
}
