package gguf

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// describeRotation carries the prism.hadamard keys into the config. A loader
// that overlooked them would write nonsense, so the model also gets a
// model_type that such a loader refuses.
func (m *importer) describeRotation() error {
	settings, err := m.rotationSettings()
	if err == nil && len(settings) > 0 {
		err = m.setRotation(settings)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", strings.TrimSuffix(arch.GGUFRotationPrefix, "."), err)
	}
	return nil
}

func (m *importer) rotationSettings() (object, error) {
	const maxNumbers = 1 << 20
	settings := object{}
	for _, key := range slices.Sorted(maps.Keys(m.meta.values)) {
		name, isSetting := strings.CutPrefix(key, arch.GGUFRotationPrefix)
		if !isSetting {
			continue
		}
		switch value := m.meta.values[key].(type) {
		case nil:
			return nil, fmt.Errorf("%q is an array of arrays", name)
		case []string:
			names, err := m.matrixNames(value)
			if err != nil {
				return nil, fmt.Errorf("%q: %w", name, err)
			}
			settings[name] = names
		case numbers:
			if value.len() > maxNumbers {
				return nil, fmt.Errorf("%q is over the limit of %d numbers", name, maxNumbers)
			}
			list := make([]any, value.len())
			for i := range list {
				list[i] = value.at(i)
			}
			settings[name] = list
		default:
			settings[name] = value
		}
	}
	return settings, nil
}

// matrixNames returns the Hugging Face names of a file's tensors, leaving out those of draft layers that it lacks.
func (m *importer) matrixNames(listed []string) ([]string, error) {
	names := []string{}
	for _, original := range listed {
		if layer, _ := inLayer(original); m.recurrent != nil && layer >= len(m.recurrent) && m.renamed[original] == nil {
			continue
		}
		if m.renamed[original] == nil {
			return nil, fmt.Errorf("the file has no tensor %q", original)
		}
		for _, part := range m.renamed[original] {
			name, _ := m.originalName(part) // every tensor has passed this already
			if !arch.IsStack(name) {
				names = append(names, name)
				continue
			}
			for expert := range m.meta.integer(m.prefix+"expert_count", 0) {
				names = append(names, arch.InStack(name, expert))
			}
			if len(names) > checkpoint.MaxTensors {
				return nil, fmt.Errorf("it is over the limit of %d tensors", checkpoint.MaxTensors)
			}
		}
	}
	return names, nil
}

func (m *importer) setRotation(settings object) error {
	text, err := json.Marshal(settings)
	if err != nil {
		return errors.New("a number is not finite")
	}
	rotation, err := arch.ParseRotation(text)
	if err != nil {
		return err
	}
	modelType, tied := arch.Storage{ModelType: m.arch.ModelType}.RotatedType(), m.config["tie_word_embeddings"] == true
	switch {
	case modelType == "":
		return fmt.Errorf("the rotation is not defined for the architecture %s", m.arch.Name)
	case rotation.TiedHead && !tied:
		return errors.New("tied_output is set, but the file has an output.weight")
	case rotation.Embeddings && tied && !rotation.TiedHead:
		return errors.New("the rotated embeddings are also the head, which needs version 2 and tied_output")
	}
	for _, t := range m.Tensors {
		if !rotation.Lists(t.Name) {
			continue
		}
		if len(t.Shape) != 2 {
			return fmt.Errorf("tensor %q is listed, but is not a matrix", t.Name)
		}
		if _, err := rotation.Signs(t.Shape[1]); err != nil {
			return fmt.Errorf("tensor %q: %w", t.Name, err)
		}
	}
	if rotation.GroupedValues && m.recurrent != nil {
		m.config["linear_out_head_order"] = arch.Grouped
	}
	delete(m.config, "architectures")
	m.config["model_type"], m.config["hadamard"] = modelType, settings
	return nil
}
