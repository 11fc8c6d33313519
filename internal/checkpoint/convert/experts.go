package convert

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// checkExperts refuses a mixture whose experts are not those of its config, before any weight is read.
// A config that cannot run is left to the warning at the end, since its weights may still be of use.
func checkExperts(model *checkpoint.Model, path string) error {
	c, err := arch.Parse(model.Config)
	if errors.Is(err, arch.ErrExpertsUsed) {
		return fmt.Errorf("%s: %w", filepath.Join(filepath.Dir(path), configFile), err)
	}
	if err != nil || c.Experts.Count == 0 {
		return nil //nolint:nilerr // see above
	}
	byName := make(map[string]*checkpoint.Tensor, len(model.Tensors))
	for i := range model.Tensors {
		t := &model.Tensors[i]
		byName[arch.Canonical(t.Name)] = t
		if arch.IsStack(t.Name) || strings.Contains(t.Name, ".switch_mlp.") {
			return t.Errorf("it stacks a layer's experts, which tritc reads only in GGUF; use the model's GGUF file, or a checkpoint with a tensor for each expert")
		}
		if _, expert, isExpert := arch.StackOf(t.Name); isExpert && expert >= c.Experts.Count {
			return t.Errorf("num_experts is %d, so there is no expert %d", c.Experts.Count, expert)
		}
	}
	need := func(module string, shape ...int) error {
		t := byName[arch.Weight(module)]
		switch {
		case t == nil:
			return fmt.Errorf("%s: tensor %q is missing; download the checkpoint again", path, arch.Weight(module))
		case !slices.Equal(t.Shape, shape):
			return t.Errorf("it has shape %v, but the config calls for %v", t.Shape, shape)
		}
		return nil
	}
	for layer := range c.Layers {
		if err := need(arch.Layer(layer)+arch.Router, c.Experts.Count, c.Hidden); err != nil {
			return err
		}
		for expert := range c.Experts.Count {
			for _, module := range []string{arch.ExpertGate, arch.ExpertUp, arch.ExpertDown} {
				if err := need(arch.Layer(layer)+arch.Expert(expert)+module, c.ExpertShape(module)...); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// isRouter reports whether a tensor chooses experts. Rounding it would choose others.
func isRouter(name string) bool { return strings.HasSuffix(name, "."+arch.Weight(arch.Router)) }
