package arch

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// A Rotation is the signed Hadamard transform that a model's matrices were made ternary in.
// With H the transform of each Block values, and D the signs for the width:
//
//	a listed matrix   y = W H(D x)
//	the embeddings    x = D H(row)
type Rotation struct {
	Block         int
	Matrices      map[string]bool // by canonical name
	Embeddings    bool
	TiedHead      bool // the embeddings are also the head, which takes the transform
	GroupedValues bool // DeltaNet's out_proj has Hugging Face's order of heads

	signs map[int][]float32 // nil if all are +1
}

// rotationJSON has the keys of GGUF's prism.hadamard group.
type rotationJSON struct {
	Version       int       `json:"version"`
	TiedOutput    bool      `json:"tied_output"`
	Block         int       `json:"block_size"`
	Transform     string    `json:"transform"`
	Axis          string    `json:"axis"`
	SignMode      string    `json:"sign_mode"`
	SignWidths    []int     `json:"sign_widths"`
	SignValues    []float32 `json:"sign_values"`
	Names         []string  `json:"weight_names"`
	InverseNames  []string  `json:"inverse_weight_names"`
	GroupedValues bool      `json:"gdn_v_grouped"`
}

func rotationKeys() []string {
	return []string{
		"version", "tied_output", "block_size", "transform", "axis", "sign_mode", "sign_widths", "sign_values",
		"weight_names", "inverse_weight_names", "gdn_v_grouped",
	}
}

// Signs returns D for inputs of a width, or nil if all are +1.
func (r *Rotation) Signs(width int) ([]float32, error) {
	signs, listed := r.signs[width]
	switch {
	case width%r.Block != 0:
		return nil, fmt.Errorf("hadamard: block_size %d does not divide its %d columns", r.Block, width)
	case r.signs != nil && !listed:
		return nil, fmt.Errorf("hadamard: sign_widths lacks its %d columns", width)
	}
	return signs, nil
}

// setRotation insists on both marks: a loader that skipped the settings would write
// nonsense, and the model_type is what makes such a loader refuse the model.
func (c *Config) setRotation(raw *configJSON) (err error) {
	switch marked := c.ModelType != "" && c.ModelType == c.rotatedType; {
	case marked && !isSet(raw.Hadamard):
		return fmt.Errorf("model_type %q needs the rotation's settings, under the key hadamard", c.ModelType)
	case !marked && isSet(raw.Hadamard):
		return fmt.Errorf("the key hadamard is set, but model_type %q is not that of a rotated model", c.ModelType)
	case marked:
		if c.Rotation, err = ParseRotation(raw.Hadamard); err != nil {
			return fmt.Errorf("hadamard: %w", err)
		}
		c.Tied = c.Tied || c.Rotation.TiedHead
	}
	return nil
}

// ParseRotation reads a config's hadamard object. Any key or value that it does not know is an error.
func ParseRotation(text []byte) (*Rotation, error) {
	var raw rotationJSON
	var members map[string]json.RawMessage
	if err := pyjson.Unmarshal(text, &raw); err != nil {
		return nil, err
	}
	if err := pyjson.Unmarshal(text, &members); err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if !slices.Contains(rotationKeys(), key) {
			return nil, fmt.Errorf("the key %q is unknown", key)
		}
	}
	if err := raw.check(); err != nil {
		return nil, err
	}
	r := &Rotation{
		Block: raw.Block, Matrices: map[string]bool{}, Embeddings: len(raw.InverseNames) > 0,
		TiedHead: raw.TiedOutput, GroupedValues: raw.GroupedValues,
	}
	for _, name := range raw.Names {
		if strings.HasSuffix(name, "."+Weight(Router)) {
			return nil, fmt.Errorf("weight_names has %q, but a router cannot be rotated", name)
		}
		r.Matrices[Canonical(name)] = true
	}
	var err error
	if raw.SignMode == "explicit" {
		r.signs, err = splitSigns(raw.SignWidths, raw.SignValues)
	}
	return r, err
}

func (raw *rotationJSON) check() error {
	switch {
	case raw.Version != 1 && raw.Version != 2:
		return fmt.Errorf("version %d is not implemented; 1 and 2 are", raw.Version)
	case raw.TiedOutput != (raw.Version == 2):
		return fmt.Errorf("tied_output cannot be %v in version %d", raw.TiedOutput, raw.Version)
	case raw.Block < 1 || raw.Block > maxSize || bits.OnesCount(uint(raw.Block)) != 1:
		return fmt.Errorf("block_size %d is not a power of two", raw.Block)
	case raw.Transform != "normalized-sylvester-walsh-hadamard":
		return fmt.Errorf("transform %q is not implemented", raw.Transform)
	case raw.Axis != "input-last-dimension":
		return fmt.Errorf("axis %q is not implemented", raw.Axis)
	case raw.SignMode != "explicit" && raw.SignMode != "identity":
		return fmt.Errorf("sign_mode %q is not implemented; explicit and identity are", raw.SignMode)
	case raw.SignMode == "identity" && len(raw.SignValues) > 0:
		return errors.New("sign_mode is identity, but there are sign_values")
	case len(raw.Names) == 0:
		return errors.New("weight_names is missing")
	case len(raw.InverseNames) > 1 || len(raw.InverseNames) == 1 && Canonical(raw.InverseNames[0]) != Weight(Embeddings):
		return fmt.Errorf("inverse_weight_names is %.200q; only the embeddings can be listed there", raw.InverseNames)
	case raw.TiedOutput && len(raw.InverseNames) == 0:
		return errors.New("tied_output is set, but inverse_weight_names lacks the embeddings")
	}
	return nil
}

func splitSigns(widths []int, values []float32) (map[int][]float32, error) {
	if i := slices.IndexFunc(values, func(v float32) bool { return v != 1 && v != -1 }); i >= 0 {
		return nil, fmt.Errorf("sign_values has %v, which is not 1 or -1", values[i])
	}
	signs := map[int][]float32{}
	for _, width := range widths {
		if width < 1 || width > len(values) || signs[width] != nil {
			return nil, fmt.Errorf("sign_widths has %d, which is repeated or has no sign_values", width)
		}
		signs[width], values = values[:width], values[width:]
	}
	if len(values) > 0 {
		return nil, fmt.Errorf("%d sign_values belong to none of sign_widths", len(values))
	}
	return signs, nil
}
