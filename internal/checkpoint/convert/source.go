package convert

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
	"github.com/tritfmt/tritfmt/internal/checkpoint/safetensors"
)

// load reads the headers of the checkpoint whose weights a file holds or indexes.
func load(files *checkpoint.Files, path string) (*checkpoint.Model, family, error) {
	f, err := files.Open(path)
	if err != nil {
		return nil, family{}, err
	}
	var tensors []checkpoint.Tensor
	switch ext := filepath.Ext(path); {
	case strings.HasSuffix(path, indexSuffix):
		tensors, err = safetensors.ReadSharded(files, path)
	case f.HasPrefix(ggml.Magic) || ext == ".gguf":
		model, err := gguf.ReadParts(files, f)
		if errors.Is(err, gguf.ErrAdapter) {
			err = adapterAlone(path)
		}
		return model, ggufFamily(), err
	case f.HasPrefix("TRIT"):
		err = f.Errorf("this is already a .trit file; for version 0, run 'tritc upgrade'")
	case isPickle(f):
		err = f.Errorf("%s", pickleAdvice)
	case ext != ".safetensors" && f.Size > 0 && !safetensors.Recognise(f):
		err = f.Errorf("this is neither a safetensors nor a GGUF file, and tritc reads no other kind")
	default:
		tensors, err = safetensors.Read(f)
	}
	if err != nil {
		return nil, family{}, err
	}
	if len(tensors) == 0 {
		return nil, family{}, f.Errorf("the checkpoint has no tensors")
	}
	model := &checkpoint.Model{Tensors: tensors}
	if err := checkAdapters(model, path); err != nil {
		return nil, family{}, err
	}
	dropBuffers(model)
	fam, err := loadCompanions(files, filepath.Dir(path), model)
	return model, fam, err
}

// dropBuffers leaves out the counters, indices and masks that training saves beside the weights.
func dropBuffers(model *checkpoint.Model) {
	var dropped []string
	model.Tensors = slices.DeleteFunc(model.Tensors, func(t checkpoint.Tensor) bool {
		if safetensors.IsBuffer(t) {
			dropped = append(dropped, t.Name)
		}
		return safetensors.IsBuffer(t)
	})
	if len(dropped) > 0 {
		model.Warnf("%d tensors of integers, such as %q, are left out, since no graph that tritc runs reads any", len(dropped), slices.Min(dropped))
	}
}

// isPickle reports whether torch.save wrote a file: as a zip archive around a
// pickle, or as a bare pickle of protocol 2 to 5.
func isPickle(f checkpoint.File) bool {
	var start [2]byte
	bare := f.Fill(start[:], 0) == nil && start[0] == 0x80 && start[1] >= 2 && start[1] <= 5
	return (bare || f.HasPrefix("PK\x03\x04")) && !safetensors.Recognise(f)
}

// loadCompanions reads the config and the tokenizer beside a model's weights.
func loadCompanions(files *checkpoint.Files, dir string, model *checkpoint.Model) (fam family, err error) {
	configPath := filepath.Join(dir, configFile)
	model.Config, err = files.ReadFile(configPath, checkpoint.MaxConfigSize)
	if errors.Is(err, fs.ErrNotExist) {
		return fam, fmt.Errorf("%s is missing; download it into the folder of the weights", configPath)
	} else if err != nil {
		return fam, err
	}
	storage, err := arch.ParseStorage(model.Config)
	if err != nil {
		return fam, fmt.Errorf("%s: %w", configPath, err)
	}
	if fam, err = familyOf(storage, model.Tensors); err != nil {
		return fam, fmt.Errorf("%s: %w", configPath, err)
	}
	var draft []checkpoint.Tensor // set aside, since MLX may have it in a form that cannot be joined
	if isQwen35(storage) {
		draft = takeDraft(model)
		model.Skip("vision", func(name string) bool { return arch.Unused(arch.Canonical(name)) })
	}
	if model.Tensors, err = safetensors.JoinMLX(model.Tensors); err != nil {
		return fam, err
	}
	if err := completeConfig(files, dir, storage, model); err != nil {
		return fam, err
	}
	model.Tensors = append(model.Tensors, draft...)
	model.Tokenizer, err = readTokenizer(files, dir)
	return fam, err
}

func isQwen35(s arch.Storage) bool {
	return strings.HasPrefix(s.ModelType, "qwen3_5") || s.ModelType == "prism_hadamard_qwen35"
}
