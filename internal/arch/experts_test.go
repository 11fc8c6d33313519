package arch

import (
	"fmt"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

var (
	qwen3Experts = object{"model_type": "qwen3_moe", "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16, "norm_topk_prob": true}
	mapleLayers  = object{"model_type": "maple", "layer_types": []string{SlidingAttention, FullAttention}, "sliding_window": 5}
)

func TestMixtures(t *testing.T) {
	for want, changes := range map[string][]object{
		"4 2 16, RoPE 8, layers [0 true 0] [0 true 0]":   {{"num_experts": nil, "num_local_experts": 4, "intermediate_size": nil, "sliding_window": 5}},
		"4 2 16, RoPE 64, layers [5 true 7] [0 false 7]": {mapleLayers, {"norm_topk_prob": nil}},
		"4 2 16, RoPE 32, layers [5 true 0] [0 false 3]": {mapleLayers, {"swiglu_clamp": []int{0, 3}, "partial_rotary_factor": 0.25}},
	} {
		c := testkit.Must(Parse(configWith(append([]object{qwen3Experts}, changes...)...)))
		got := fmt.Sprintf("%d %d %d, RoPE %d, layers", c.Experts.Count, c.Experts.Used, c.Experts.FFN, c.Rope.Dims)
		for layer := range c.Layers {
			got += fmt.Sprintf(" [%v %v %v]", c.Window(layer), c.HasRope(layer), c.Experts.Clamp(layer))
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestMixtureRefusalsNameTheirKey(t *testing.T) {
	for key, values := range map[string][]any{
		"num_experts":                     {nil, 1, 1 << 20, "many"},
		"num_local_experts":               {5},
		"num_experts_per_tok":             {nil, -1, 5},
		"moe_intermediate_size":           {nil},
		"norm_topk_prob":                  {false},
		"routed_scaling_factor":           {2.5},
		"score_function":                  {"sigmoid"},
		"scoring_func":                    {"sigmoid"},
		"moe_router_enable_expert_bias":   {true},
		"n_group":                         {2},
		"num_shared_experts":              {1},
		"n_shared_experts":                {1},
		"shared_expert_intermediate_size": {16},
		"mlp_only_layers":                 {[]int{0}},
		"first_k_dense_replace":           {1},
		"decoder_sparse_step":             {0, 2},
		"hidden_act":                      {"relu2"},
		"mlp_bias":                        {true},
		"swiglu_clamp":                    {[]int{7}, []int{7, -1}},
		"layer_types":                     {nil, []string{FullAttention}, []string{FullAttention, LinearAttention}},
		"sliding_window":                  {nil, -1},
		"nope_on_global_attention":        {false},
		"use_qk_norm":                     {false},
		"use_rmsnorm":                     {false},
	} {
		for _, value := range values {
			_, err := Parse(configWith(qwen3Experts, mapleLayers, object{key: value}))
			testkit.WantError(t, err, key)
		}
	}
	_, err := Parse(configWith(qwen3Experts, object{"norm_topk_prob": nil})) // transformers' default is false
	testkit.WantError(t, err, "norm_topk_prob")
}

// A file that a release ran must not be refused for a key that its graph does not read.
func TestOtherGraphsIgnoreTheseKeys(t *testing.T) {
	_, err := Parse(configWith(object{"sliding_window": []int{1}, "num_experts": "none", "norm_topk_prob": false}))
	testkit.Check(t, err)
}
