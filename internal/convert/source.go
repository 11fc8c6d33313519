package convert

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/gguf"
	"github.com/tritfmt/tritfmt/internal/safetensors"
)

const maxTokenizerFileSize = 128 << 20

// tokenizerFiles are the files that a model's tokenizer folder may hold.
var tokenizerFiles = [...]string{
	"tokenizer.json", "tokenizer_config.json", "generation_config.json", "chat_template.jinja", "chat_template.json",
}

// load reads the headers of the checkpoint that input names.
func load(files *checkpoint.Files, input string) (*checkpoint.Model, family, error) {
	path, err := locate(input)
	if err != nil {
		return nil, family{}, err
	}
	f, err := files.Open(path)
	if err != nil {
		return nil, family{}, err
	}
	var tensors []checkpoint.Tensor
	switch ext := filepath.Ext(path); {
	case strings.HasSuffix(path, indexSuffix):
		tensors, err = safetensors.ReadSharded(files, path)
	case f.HasPrefix(gguf.Magic) || ext == ".gguf":
		model, err := gguf.Read(f)
		return model, ggufFamily(), err
	case f.HasPrefix("TRIT"):
		err = f.Errorf("this is already a .trit file; for version 0, run 'tritc upgrade'")
	case f.HasPrefix("PK\x03\x04") || ext == ".bin" || ext == ".pt" || ext == ".pth":
		err = f.Errorf("%s", pickleAdvice)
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
	fam, err := loadCompanions(files, filepath.Dir(path), model)
	return model, fam, err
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
	if fam, err = familyOf(model.Config); err != nil {
		return fam, fmt.Errorf("%s: %w", configPath, err)
	}
	model.Tokenizer = make(map[string][]byte)
	for _, name := range tokenizerFiles {
		if path := filepath.Join(dir, name); exists(path) {
			if model.Tokenizer[name], err = files.ReadFile(path, maxTokenizerFileSize); err != nil {
				return fam, err
			}
		}
	}
	return fam, nil
}
