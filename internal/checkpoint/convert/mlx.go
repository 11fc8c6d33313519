package convert

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

const rotationFile = "hadamard.json"

// completeMLXConfig adds to the config what an MLX checkpoint says elsewhere:
// its rotation, and that its gains include their 1. Others keep their config as it is.
func completeMLXConfig(files *checkpoint.Files, dir string, storage arch.Storage, model *checkpoint.Model) error {
	var has struct {
		Hadamard   json.RawMessage `json:"hadamard"`
		GainOffset json.RawMessage `json:"norm_gain_offset"`
	}
	if err := pyjson.Unmarshal(model.Config, &has); err != nil {
		return err
	}
	if isQwen35(storage) && has.GainOffset == nil && slices.ContainsFunc(model.Tensors, isMLXConvolution) {
		model.Config = withMember(model.Config, "norm_gain_offset", []byte("0"))
	}
	path, settings := filepath.Join(dir, configFile), []byte(has.Hadamard)
	switch marked := strings.HasPrefix(storage.ModelType, "prism_hadamard_"); {
	case settings != nil:
	case marked:
		var err error
		path = filepath.Join(dir, rotationFile)
		if settings, err = readRotation(files, path); err != nil {
			return err
		}
		model.Config = withMember(model.Config, "hadamard", settings)
	case exists(filepath.Join(dir, rotationFile)):
		return fmt.Errorf("%s: there is a %s, but model_type %q is not that of a rotated model; use the checkpoint's own config", path, rotationFile, storage.ModelType)
	default:
		return nil
	}
	rotation, err := arch.ParseRotation(settings)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return dropSigns(model, rotation)
}

// isMLXConvolution recognises the shape [channels, taps, 1]. MLX transposes a
// convolution so in the same step that adds 1 to the gains, and tells by it too.
func isMLXConvolution(t checkpoint.Tensor) bool {
	return strings.HasSuffix(t.Name, arch.Weight(arch.DeltaConvolution)) && len(t.Shape) == 3 && t.Shape[1] > 1 && t.Shape[2] == 1
}

// readRotation returns a hadamard.json as a config's hadamard object, whose keys lack GGUF's prefix.
func readRotation(files *checkpoint.Files, path string) ([]byte, error) {
	if !exists(path) {
		return nil, fmt.Errorf("%s is missing, and a rotated model is nonsense without it; download it into the folder of the weights", path)
	}
	text, err := files.ReadFile(path, checkpoint.MaxConfigSize)
	if err != nil {
		return nil, err
	}
	var members map[string]json.RawMessage
	if err := pyjson.Unmarshal(text, &members); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	settings := make(map[string]json.RawMessage)
	for key, value := range members {
		key = strings.TrimPrefix(key, arch.GGUFRotationPrefix)
		if settings[key] != nil {
			return nil, fmt.Errorf("%s: %q is set twice", path, key)
		}
		settings[key] = value
	}
	if text, err = json.Marshal(settings); err != nil {
		return nil, fmt.Errorf("%s: a number is not finite", path)
	}
	return text, nil
}

// withMember adds a member to the end of a JSON object that has some, and keeps the rest of its text.
func withMember(object []byte, key string, value []byte) []byte {
	members := bytes.TrimSpace(object[:bytes.LastIndexByte(object, '}')])
	return fmt.Appendf(slices.Clip(members), ",\n  %q: %s\n}\n", key, value)
}

// dropSigns removes each matrix's X.signs, once it is known to repeat the rotation's own.
func dropSigns(model *checkpoint.Model, rotation *arch.Rotation) error {
	isSigns := func(t checkpoint.Tensor) bool { return strings.HasSuffix(t.Name, ".signs") && len(t.Shape) == 1 }
	for _, t := range model.Tensors {
		if !isSigns(t) {
			continue
		}
		want, err := rotation.Signs(t.Shape[0])
		if err != nil {
			return t.Errorf("%w", err)
		}
		matrix := arch.Canonical(arch.Weight(strings.TrimSuffix(t.Name, ".signs")))
		if !rotation.Lists(matrix) {
			return t.Errorf("the rotation does not list its matrix")
		}
		e := newEncoder(context.Background())
		for s := range spans(&t) {
			values, err := e.read(&t, s)
			if err != nil {
				return err
			}
			for i, v := range values {
				if at := s.start + int64(i); want == nil && v != 1 || want != nil && v != want[at] {
					return t.Errorf("%v at %s is not the sign that the rotation has there", v, t.Position(at))
				}
			}
		}
	}
	model.Tensors = slices.DeleteFunc(model.Tensors, isSigns)
	return nil
}
