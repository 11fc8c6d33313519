package convert

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// A LoRA adapter adds a small dense product to some matrices. tritc does not run one, and a
// ternary matrix that has one merged into it is no longer ternary. This file tells the user so.

const (
	adapterRemedy = "to run it, merge it into the base model's floats (peft's merge_and_unload), and convert the result with --keep-dense '*'"

	nearlyTernary = "close to ternary but not exactly so, as after merging a LoRA adapter. " +
		"Rounding drops most of that change, and shrinks each scale by the share of zeros, often 40%"
	mergedRemedy = "pass --keep-dense '*' to keep the merged weights, or convert the base model"
)

// isAdapterFile recognises the weights that peft and MLX save for an adapter.
func isAdapterFile(name string) bool {
	return strings.HasPrefix(name, "adapter_model.") || strings.HasSuffix(name, "adapters.safetensors")
}

func adapterAlone(path string) error {
	return fmt.Errorf("%s: this is a LoRA adapter, not a model; %s", path, adapterRemedy)
}

// checkAdapters refuses an adapter's tensors among a model's, and warns of its files beside the weights in path.
func checkAdapters(model *checkpoint.Model, path string) error {
	for _, t := range model.Tensors {
		if name := strings.ToLower(t.Name); strings.Contains(name, ".lora_a") || strings.Contains(name, ".lora_embedding_a") {
			return t.Errorf("it belongs to a LoRA adapter, which tritc does not apply; %s", adapterRemedy)
		}
	}
	entries, _ := os.ReadDir(filepath.Dir(path)) // a folder that cannot be listed shows no adapter
	for _, e := range entries {
		if e.Name() == checkpoint.AdapterConfigFile || isAdapterFile(e.Name()) {
			model.Warnf("%s belongs to a LoRA adapter, which is not applied, so the result is the base model; %s", e.Name(), adapterRemedy)
			break
		}
	}
	return nil
}

// isNearlyTernary reports whether each beat of a matrix's first values lies close to one scale times trits.
func (e *encoder) isNearlyTernary(t *checkpoint.Tensor) bool {
	const (
		fewest   = 4 * beatCols // fewer values may do so by chance
		maxError = 0.2          // normally distributed weights give 0.45
	)
	values, err := e.read(t, span{rows: 1, cols: int(min(t.Len(), spanLen))})
	if err != nil || len(values) < fewest {
		return false
	}
	var l loss
	for beat := range slices.Chunk(values, beatCols) {
		threshold := max(slices.Max(beat), -slices.Min(beat)) / 2
		var sum, count, squares float64
		for _, v := range beat {
			squares += float64(v) * float64(v)
			if m := magnitude(v); m >= threshold {
				sum += float64(m)
				count++
			}
		}
		l.squaredWeights += squares
		l.squaredError += max(0, squares-sum*sum/count) // what their mean magnitude, as the scale, leaves
	}
	return l.relative() < maxError
}
