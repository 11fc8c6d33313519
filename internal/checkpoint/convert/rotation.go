package convert

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// rotationSettings are the members of a config's hadamard object.
type rotationSettings map[string]any

// completeConfig adds to the config what a checkpoint says elsewhere: its rotation, and in
// MLX that its gains include their 1. Others keep their config as it is.
func completeConfig(files *checkpoint.Files, dir string, storage arch.Storage, model *checkpoint.Model) error {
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
	path := filepath.Join(dir, configFile)
	settings := []byte(has.Hadamard)
	if settings == nil {
		var err error
		if path, err = rotationPath(dir, storage); path == "" || err != nil {
			return err
		}
		text, err := files.ReadFile(path, checkpoint.MaxConfigSize)
		if err != nil {
			return err
		}
		if settings, err = adoptRotation(model, storage, filepath.Base(path), text); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	rotation, err := arch.ParseRotation(settings)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return dropSigns(model, rotation)
}

func isMarkedRotated(s arch.Storage) bool { return strings.HasPrefix(s.ModelType, "prism_hadamard_") }

// rotationPath returns the file in dir that has the model's rotation, or "" if it is not rotated.
func rotationPath(dir string, storage arch.Storage) (string, error) {
	mlx := filepath.Join(dir, checkpoint.RotationFile)
	manifest := filepath.Join(dir, checkpoint.ManifestFile)
	switch {
	case isMarkedRotated(storage) && exists(mlx):
		return mlx, nil
	case exists(manifest):
		return manifest, nil
	case isMarkedRotated(storage):
		return "", fmt.Errorf("%s is missing, and a rotated model is nonsense without it; download it into the folder of the weights", mlx)
	case exists(mlx):
		return "", fmt.Errorf("%s: there is a %s, but model_type %q is not that of a rotated model; use the checkpoint's own config",
			filepath.Join(dir, configFile), checkpoint.RotationFile, storage.ModelType)
	}
	return "", nil
}

// adoptRotation puts the settings of a rotation's file into the config, and returns them.
func adoptRotation(model *checkpoint.Model, storage arch.Storage, name string, text []byte) ([]byte, error) {
	parse := parseMLXRotation
	if name == checkpoint.ManifestFile {
		parse = parseManifest
	}
	settings, err := parse(text)
	if err != nil {
		return nil, err
	}
	if text, err = settings.marshal(headIsEmbeddings(model)); err != nil {
		return nil, err
	}
	if !isMarkedRotated(storage) { // the mark is what makes a loader without the rotation refuse the model
		rotatedType := storage.RotatedType()
		if rotatedType == "" {
			return nil, fmt.Errorf("the rotation is not defined for model_type %q", storage.ModelType)
		}
		model.Config = withMember(withoutMember(model.Config, "model_type"), "model_type", quoted(rotatedType))
	}
	model.Config = withMember(model.Config, "hadamard", text)
	return text, nil
}

// marshal writes the settings as GGUF would have them. There, rotated embeddings that are also
// the head need tied_output and version 2. The files beside a checkpoint say neither, or only the first.
func (s rotationSettings) marshal(tied bool) ([]byte, error) {
	var have struct {
		Version    int      `json:"version"`
		TiedOutput *bool    `json:"tied_output"`
		Inverse    []string `json:"inverse_weight_names"`
	}
	text, err := json.Marshal(s)
	if err != nil {
		return nil, errors.New("a number is not finite")
	}
	if err := pyjson.Unmarshal(text, &have); err != nil {
		return nil, err
	}
	tied = tied && len(have.Inverse) > 0
	if have.Version != 1 || !*cmp.Or(have.TiedOutput, &tied) {
		return text, nil
	}
	s["version"] = 2
	s["tied_output"] = true
	return json.Marshal(s)
}

// headIsEmbeddings reports whether the config ties the two, and the checkpoint has no head of its own.
func headIsEmbeddings(model *checkpoint.Model) bool {
	type tying struct {
		Tied bool `json:"tie_word_embeddings"`
	}
	var outer tying
	var inner struct {
		Text tying `json:"text_config"`
	}
	_ = pyjson.Unmarshal(model.Config, &outer) // a config that cannot be read ties nothing, and is reported later
	_ = pyjson.Unmarshal(model.Config, &inner)
	isHead := func(t checkpoint.Tensor) bool { return arch.Canonical(t.Name) == arch.Weight(arch.Head) }
	return (outer.Tied || inner.Text.Tied) && !slices.ContainsFunc(model.Tensors, isHead)
}

// isMLXConvolution recognises the shape [channels, taps, 1]. MLX transposes a
// convolution so in the same step that adds 1 to the gains, and tells by it too.
func isMLXConvolution(t checkpoint.Tensor) bool {
	return strings.HasSuffix(t.Name, arch.Weight(arch.DeltaConvolution)) && len(t.Shape) == 3 && t.Shape[1] > 1 && t.Shape[2] == 1
}

// parseMLXRotation reads a hadamard.json, whose keys may have GGUF's prefix.
func parseMLXRotation(text []byte) (rotationSettings, error) {
	var members map[string]json.RawMessage
	if err := pyjson.Unmarshal(text, &members); err != nil {
		return nil, err
	}
	settings := rotationSettings{}
	for key, value := range members {
		key = strings.TrimPrefix(key, arch.GGUFRotationPrefix)
		if settings[key] != nil {
			return nil, fmt.Errorf("%q is set twice", key)
		}
		settings[key] = value
	}
	return settings, nil
}

// withMember adds a member to the end of a JSON object, and keeps the rest of its text.
func withMember(object []byte, key string, value []byte) []byte {
	members := slices.Clip(bytes.TrimSpace(object[:bytes.LastIndexByte(object, '}')]))
	if !bytes.HasSuffix(members, []byte("{")) {
		members = append(members, ',')
	}
	return fmt.Appendf(members, "\n  %s: %s\n}\n", quoted(key), value)
}

// withoutMember removes a member from a valid JSON object.
func withoutMember(object []byte, key string) []byte {
	var kept [][]byte
	_ = checkpoint.Members(object, func(other string, value json.RawMessage) error {
		if other != key {
			kept = append(kept, fmt.Appendf(nil, "\n  %s: %s", quoted(other), value))
		}
		return nil
	})
	return fmt.Appendf(nil, "{%s\n}\n", bytes.Join(kept, []byte(",")))
}

func quoted(s string) []byte {
	text, _ := json.Marshal(s) // a string always encodes
	return text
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
