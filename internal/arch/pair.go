package arch

import (
	"strings"

	"github.com/tritfmt/tritfmt"
)

// MatrixOf returns the weight with scale groups that a tensor is one half of, going by its name.
func MatrixOf(tensor string) (weight string, ok bool) {
	for _, suffix := range [...]string{TritsOf, ScalesOf} {
		if weight, ok := strings.CutSuffix(tensor, suffix); ok && strings.HasSuffix(weight, ".weight") {
			return weight, true
		}
	}
	return "", false
}

// GroupedNames returns the weights among a file's tensors that are stored as
// pairs, or of which half a pair is, in the order of the table.
func GroupedNames(tensors []tritfmt.Tensor) []string {
	var names []string
	seen := make(map[string]bool)
	for _, t := range tensors {
		if weight, isHalf := MatrixOf(t.Name); isHalf && !seen[weight] {
			names, seen[weight] = append(names, weight), true
		}
	}
	return names
}
