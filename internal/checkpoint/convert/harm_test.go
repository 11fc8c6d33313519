package convert

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// convertMaster converts two layers of master weights, of which the config leaves the first unquantised.
func convertMaster(t *testing.T, prefix string, more ct.Files, keepDense ...string) (Result, error) {
	files := ct.Files{
		"config.json": []byte(`{"quantization_config": {"quant_method": "bitnet", "linear_class": "autobitlinear",
			"quantization_mode": "online", "modules_to_not_convert": ["model.layers.0"]}}`),
		"model.safetensors": ct.Safetensors(
			ct.F32(prefix+"layers.0.mlp.up_proj.weight", []int{1, 3}, 0.5, -1, 2), ct.F32(prefix+"layers.1.mlp.up_proj.weight", []int{1, 3}, 0.5, -1, 2)),
	}
	for name, contents := range more {
		files[name] = contents
	}
	return Convert(t.Context(), Options{Input: ct.Folder(t, files), Output: filepath.Join(t.TempDir(), "m.trit"), KeepDense: keepDense})
}

func TestModulesStayDenseUnderAnyPrefix(t *testing.T) {
	for _, prefix := range []string{"model.", "", "model.model."} {
		if r := testkit.Must(convertMaster(t, prefix, nil)); r.Matrices != 1 {
			t.Errorf("with the prefix %q, %d matrices are ternary", prefix, r.Matrices)
		}
	}
}

func TestKeepingMasterWeightsDenseIsAWarning(t *testing.T) {
	for pattern, want := range map[string]bool{"*": true, "*.0.*": false} {
		r := testkit.Must(convertMaster(t, "model.", nil, pattern))
		if got := slices.ContainsFunc(r.Warnings, func(w string) bool { return strings.Contains(w, "master weights") }); got != want {
			t.Errorf("--keep-dense %q: %q", pattern, r.Warnings)
		}
	}
}

func TestWhatAFailedDownloadLeavesIsNoTemplate(t *testing.T) {
	for _, contents := range []string{"\n", "<!DOCTYPE html><html>Sign in</html>"} {
		_, err := convertMaster(t, "model.", ct.Files{"chat_template.jinja": []byte(contents)})
		testkit.WantError(t, err, "chat_template.jinja", "download it again")
	}
}
