package arch

import "strings"

// MatrixOf returns the weight with scale groups that a tensor is one half of, going by its name.
func MatrixOf(tensor string) (weight string, ok bool) {
	for _, suffix := range [...]string{TritsOf, ScalesOf} {
		if weight, ok := strings.CutSuffix(tensor, suffix); ok && strings.HasSuffix(weight, ".weight") {
			return weight, true
		}
	}
	return "", false
}
