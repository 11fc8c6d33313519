package gguf

import (
	"errors"
	"io/fs"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// ReadParts is Read for a file that may be any part of a split model.
func ReadParts(files *checkpoint.Files, f checkpoint.File) (*checkpoint.Model, error) {
	if _, isPart := checkpoint.PartCount(f.Name); !isPart {
		return Read(f)
	}
	given, tensors, err := readHeader(f)
	if err != nil {
		return nil, err
	}
	count, total := given.integer("split.count", 1), given.integer("split.tensors.count", -1)
	if count <= 1 {
		return importModel(f, given, tensors)
	}

	var first *metadata // only that part describes the model
	var all []checkpoint.Tensor
	partOf := make(map[string]string)
	for i := range count {
		part, err := files.Open(checkpoint.Part(f.Name, i))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, f.Errorf("part %d of %d, %s, is missing; download it into the same folder", i+1, count, checkpoint.Part(f.Name, i))
		} else if err != nil {
			return nil, err
		}
		meta, tensors, err := readHeader(part)
		if err != nil {
			return nil, err
		}
		if meta.integer("split.no", -1) != i || meta.integer("split.count", 1) != count || meta.integer("split.tensors.count", -1) != total {
			return nil, part.Errorf("this is not part %d of the same %d as %s; download the parts again from one revision", i+1, count, f.Name)
		}
		for _, t := range tensors {
			if other, twice := partOf[t.Name]; twice {
				return nil, t.Errorf("it is also in %s; download the parts again from one revision", other)
			}
			partOf[t.Name] = part.Name
		}
		if all = append(all, tensors...); len(all) > checkpoint.MaxTensors {
			return nil, f.Errorf("the parts are over the limit of %d tensors", checkpoint.MaxTensors)
		}
		if i == 0 {
			first = meta
		}
	}
	if total >= 0 && total != len(all) {
		return nil, f.Errorf("the parts hold %d tensors, but split.tensors.count is %d; download them again from one revision", len(all), total)
	}
	return importModel(f, first, all)
}
