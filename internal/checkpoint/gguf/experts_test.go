package gguf

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// mixture returns a Maple of one layer with two experts, each of shape [1, 2].
func mixture(more object, tensors ...ct.Tensor) checkpoint.File {
	keys := object{}
	for key, value := range with(object{
		"block_count": 1, "embedding_length": 2, "attention.key_length": 4, "rope.dimension_count": 2,
		"expert_count": 2, "expert_used_count": 2, "feed_forward_length": 2,
		"attention.sliding_window": 3, "attention.sliding_window_pattern": []bool{true},
	}, more) {
		if value != nil {
			keys["maple."+key] = value
		}
	}
	return small("maple", keys, tensors...)
}

func TestStacksAreCutIntoExperts(t *testing.T) {
	model := testkit.Must(Read(mixture(nil,
		ct.F32("blk.0.ffn_up_exps.weight", []int{2, 1, 2}, 0, 1, 2, 3),
		ct.F32("blk.0.ffn_down_exps.weight", []int{2, 2, 1}, 4, 5, 6, 7))))
	var got string
	for _, tensor := range model.Tensors {
		got += fmt.Sprintln(strings.TrimPrefix(tensor.Name, "model.layers.0.mlp."), tensor.Shape, ct.Values(t, tensor))
	}
	const want = `experts.0.up_proj.weight [1 2] [0 1]
experts.1.up_proj.weight [1 2] [2 3]
experts.0.down_proj.weight [2 1] [4 5]
experts.1.down_proj.weight [2 1] [6 7]
model.word_embeddings.weight [1 2] [1 2]
`
	if got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestMaplesKeys(t *testing.T) {
	for want, keys := range map[string]object{
		`{"moe_intermediate_size": 1, "partial_rotary_factor": 0.5, "sliding_window": 3, "swiglu_clamp": null}`: nil,
		`{"swiglu_clamp": null, "layer_types": ["sliding_attention"]}`:                                          {"swiglu_clamp_exp": []float32{7}, "attention.sliding_window_pattern": 4},
		`{"swiglu_clamp": [0], "layer_types": ["full_attention"]}`:                                              {"swiglu_clamp_exp": float32(0), "attention.sliding_window_pattern": 1},
		`{"swiglu_clamp": [2.5], "moe_intermediate_size": 9}`:                                                   {"swiglu_clamp_exp": []float32{2.5}, "expert_feed_forward_length": 9},
	} {
		wantJSON(t, testkit.Must(Read(mixture(keys))).Config, want)
	}
}

func TestMixtureRefusalsNameTheirKey(t *testing.T) {
	for key, values := range map[string][]any{
		"expert_count":                     {nil, 1},
		"expert_used_count":                {nil, 3},
		"expert_gating_func":               {2},
		"expert_weights_norm":              {false},
		"expert_weights_scale":             {float32(2.5)},
		"expert_group_count":               {2},
		"expert_shared_count":              {1},
		"leading_dense_block_count":        {1},
		"block_count":                      {nil, 1 << 30},
		"attention.sliding_window_pattern": {nil, []bool{true, false}, "sliding"},
		"swiglu_clamp_exp":                 {float32(-1), []float32{7, 7}, "seven"},
	} {
		for _, value := range values {
			_, err := Read(mixture(object{key: value}))
			testkit.WantError(t, err, key)
		}
	}
	for _, shape := range [][]int{{1, 2, 2}, {2, 2, 1}, {2, 2}, {4}} {
		_, err := Read(mixture(nil, ct.F32("blk.0.ffn_up_exps.weight", shape, 0, 1, 2, 3)))
		testkit.WantError(t, err, fmt.Sprintf(`"blk.0.ffn_up_exps.weight" has shape %v`, shape))
	}
}

func TestRotatedStacksListEachExpert(t *testing.T) {
	read := func(listed string) (*checkpoint.Model, error) {
		keys := with(rotationKeys(), object{
			"qwen3moe.embedding_length": 2, "qwen3moe.expert_count": 2, "qwen3moe.expert_used_count": 1, "qwen3moe.expert_feed_forward_length": 1,
			"prism.hadamard.weight_names": []string{listed},
		})
		return Read(small("qwen3moe", keys,
			ct.F32("blk.0.ffn_up_exps.weight", []int{2, 1, 2}, 0, 1, 2, 3),
			ct.F32("blk.0.ffn_gate_inp.weight", []int{2, 2}, 0, 1, 2, 3)))
	}
	names := decode(t, testkit.Must(read("blk.0.ffn_up_exps.weight")).Config)["hadamard"].(object)["weight_names"]
	if fmt.Sprint(names) != "[model.layers.0.mlp.experts.0.up_proj.weight model.layers.0.mlp.experts.1.up_proj.weight]" {
		t.Errorf("the rotation lists %v", names)
	}
	_, err := read("blk.0.ffn_gate_inp.weight")
	testkit.WantError(t, err, "a router cannot be rotated")
}
