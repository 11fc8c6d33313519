package arch

import (
	"encoding/json"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

type object = map[string]any

func configWith(changes ...object) []byte {
	config := object{"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 32, "intermediate_size": 64, "vocab_size": 10, "num_attention_heads": 4}
	for _, c := range changes {
		maps.Copy(config, c)
	}
	return testkit.Must(json.Marshal(config))
}

func rotated(changes object) object {
	settings := object{
		"version": 1, "block_size": 2, "transform": "normalized-sylvester-walsh-hadamard", "axis": "input-last-dimension",
		"sign_mode": "explicit", "sign_widths": []int{2}, "sign_values": []int{1, -1}, "weight_names": []string{"lm_head.weight"},
	}
	maps.Copy(settings, changes)
	return object{"model_type": "prism_hadamard_llama", "hadamard": settings}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	rope := func(keys object) object { return object{"rope_scaling": keys} }
	for words, changes := range map[string]object{
		`model_type "gemma"`:                       {"model_type": "gemma"},
		"model_type is missing":                    {"model_type": nil},
		"LlamaForSequenceClassification":           {"architectures": []string{"LlamaForSequenceClassification"}},
		"hidden_size is missing":                   {"hidden_size": nil},
		"is not a multiple of num_key_value_heads": {"num_key_value_heads": 3},
		"vocab_size is a string":                   {"vocab_size": "many"},
		"rms_norm_eps":                             {"rms_norm_eps": -1},
		"must be even":                             {"head_dim": 7},
		"partial_rotary_factor":                    {"partial_rotary_factor": 0.5},
		`RoPE type "axial"`:                        rope(object{"type": "axial"}),
		"factor of at least 1":                     rope(object{"type": "dynamic"}),
		"low_freq_factor":                          rope(object{"rope_type": "llama3", "factor": 8}),
		"4 positive numbers":                       rope(object{"rope_type": "longrope", "short_factor": []int{1}}),
		"beta_fast":                                rope(object{"rope_type": "yarn", "beta_fast": -1}),
		"sliding window":                           {"model_type": "qwen3", "use_sliding_window": true},
		`"sliding_attention"`:                      {"model_type": "qwen3", "layer_types": []string{"sliding_attention"}},
		"1 entries for 2 layers":                   {"model_type": "qwen3_5_text", "layer_types": []string{"linear_attention"}},
		"linear_num_value_heads (17)":              {"model_type": "qwen3_5_text", "linear_num_value_heads": 17},
		`"shuffled"`:                               {"model_type": "qwen3_5_text", "linear_value_head_order": "shuffled"},
		"dim_model_base":                           {"model_type": "minicpm", "dim_model_base": 0},
		"needs the rotation's settings":            {"model_type": "prism_hadamard_qwen3"},
		"not that of a rotated model":              {"hadamard": rotated(nil)["hadamard"]},
		"version 3":                                rotated(object{"version": 3}),
		"tied_output cannot be false":              rotated(object{"version": 2}),
		"block_size 3":                             rotated(object{"block_size": 3}),
		`transform "dct"`:                          rotated(object{"transform": "dct"}),
		`axis "output"`:                            rotated(object{"axis": "output"}),
		`sign_mode "seeded"`:                       rotated(object{"sign_mode": "seeded"}),
		"not 1 or -1":                              rotated(object{"sign_values": []int{1, 0}}),
		"sign_widths has 3":                        rotated(object{"sign_widths": []int{3}}),
		"belong to none":                           rotated(object{"sign_widths": []int{1}}),
		"only the embeddings":                      rotated(object{"inverse_weight_names": []string{"lm_head.weight"}}),
		`"permutation" is unknown`:                 rotated(object{"permutation": 1}),
	} {
		_, err := Parse(configWith(changes))
		testkit.WantError(t, err, words)
	}
}

// With a factor of 4, YaRN multiplies scores by 1.296.
func TestRopeDefaults(t *testing.T) {
	yarn := testkit.Must(Parse(configWith(object{"rope_scaling": object{"type": "yarn", "factor": 4}})))
	dynamic := testkit.Must(Parse(configWith(object{"rope_scaling": object{"type": "dynamic", "factor": 4}})))
	if m := yarn.Rope.Magnitude; math.Abs(m*m-1.296) > 1e-3 || yarn.Context != 2048 || dynamic.Context != 8192 {
		t.Errorf("YaRN's magnitude is %v, and the contexts are %d and %d", m, yarn.Context, dynamic.Context)
	}
}

func TestHeadOrders(t *testing.T) {
	for _, c := range []struct {
		values, out HeadOrder
		keys, outs  []int
	}{
		{Grouped, Grouped, []int{0, 0, 0, 1, 1, 1}, []int{0, 1, 2, 3, 4, 5}},
		{Tiled, Tiled, []int{0, 1, 0, 1, 0, 1}, []int{0, 1, 2, 3, 4, 5}},
		{Tiled, Grouped, []int{0, 1, 0, 1, 0, 1}, []int{0, 3, 1, 4, 2, 5}},
	} {
		d, keys, outs := Delta{KeyHeads: 2, ValueHeads: 6, ValueOrder: c.values, OutOrder: c.out}, make([]int, 6), make([]int, 6)
		for head := range keys {
			keys[head], outs[head] = d.Place(head)
		}
		if !slices.Equal(keys, c.keys) || !slices.Equal(outs, c.outs) {
			t.Errorf("%s and %s: key heads %v, outputs %v", c.values, c.out, keys, outs)
		}
	}
}

func FuzzConfig(f *testing.F) {
	for _, pattern := range []string{"../../testdata/models/*/config.json", "../runtime/model/testdata/*/config.json"} {
		for _, path := range testkit.Must(filepath.Glob(pattern)) {
			f.Add(testkit.Must(os.ReadFile(path)))
		}
	}
	f.Add(configWith(rotated(nil)))
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := Parse(text)
		if err != nil {
			return
		}
		frequencies := make([]float32, c.Rope.Dims/2)
		for _, length := range []int{1, c.Context} {
			c.Rope.Frequencies(frequencies, c.Rope.Reach(length))
			if i := slices.IndexFunc(frequencies, func(f float32) bool { return !(f >= 0 && f <= 1001) }); i >= 0 {
				t.Fatalf("accepted a config with frequency %v", frequencies[i])
			}
		}
		c.Delta.Recurrent(c.Layers - 1)
	})
}
