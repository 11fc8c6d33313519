package convert

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// A manifest is the file that Prism's tools leave beside an ordinary checkpoint whose weights they have rotated.
type manifest struct {
	Version   int    `json:"schema_version"`
	Kind      string `json:"kind"`
	Transform struct {
		Name     string `json:"name"`
		Block    int    `json:"block_size"`
		SignMode string `json:"sign_mode"`
	} `json:"transform"`
	Signs   map[string][]float32 `json:"signs"` // by width
	Tensors []struct {
		Name string `json:"name"`
		Axis int    `json:"axis"`
		Role string `json:"role"`
	} `json:"tensors"`
}

// parseManifest returns a manifest as the members of a config's hadamard object.
func parseManifest(text []byte) (rotationSettings, error) {
	var m manifest
	if err := pyjson.Unmarshal(text, &m); err != nil {
		return nil, err
	}
	err := checkpoint.Members(text, func(key string, _ json.RawMessage) error {
		if !slices.Contains([]string{"schema_version", "kind", "status", "transform", "signs", "tensors"}, key) {
			return fmt.Errorf("the key %q is unknown", key)
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case m.Version != 1:
		return nil, fmt.Errorf("schema_version %d is not implemented; 1 is", m.Version)
	case m.Kind != "hadamard-weight-fold":
		return nil, fmt.Errorf("kind %q is not implemented", m.Kind)
	case m.Transform.Name != "normalized-signed-sylvester-walsh-hadamard":
		return nil, fmt.Errorf("transform %q is not implemented", m.Transform.Name)
	}
	byRole := map[string][]string{"fold-before-matmul": {}, "inverse-after-lookup": {}}
	for _, t := range m.Tensors {
		if byRole[t.Role] == nil || t.Axis != -1 {
			return nil, fmt.Errorf("tensor %q: role %q on axis %d is not implemented", t.Name, t.Role, t.Axis)
		}
		byRole[t.Role] = append(byRole[t.Role], t.Name)
	}
	widths, signs := []int{}, []float32{}
	for _, width := range slices.Sorted(maps.Keys(m.Signs)) {
		if width != strconv.Itoa(len(m.Signs[width])) {
			return nil, fmt.Errorf("signs has %d values for the width %q", len(m.Signs[width]), width)
		}
		widths = append(widths, len(m.Signs[width]))
		signs = append(signs, m.Signs[width]...)
	}
	return rotationSettings{
		"version":              1,
		"block_size":           m.Transform.Block,
		"transform":            "normalized-sylvester-walsh-hadamard",
		"axis":                 "input-last-dimension",
		"sign_mode":            m.Transform.SignMode,
		"sign_widths":          widths,
		"sign_values":          signs,
		"weight_names":         byRole["fold-before-matmul"],
		"inverse_weight_names": byRole["inverse-after-lookup"],
		"gdn_v_grouped":        true, // as in every Hugging Face checkpoint
	}, nil
}
