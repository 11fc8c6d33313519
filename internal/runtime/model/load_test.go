package model

import (
	"errors"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	. "github.com/tritfmt/tritfmt/internal/runtime/model/modeltest" //nolint:revive // it makes the tables readable
	"github.com/tritfmt/tritfmt/internal/testkit"
)

type object = map[string]any

func wantErrors(t *testing.T, file []byte, cases map[string]func(Parts)) {
	t.Helper()
	for words, edit := range cases {
		_, err := load(t, Edited(t, file, edit), Options{}, tritfmt.Options{})
		testkit.WantError(t, err, words)
	}
}

func without(name string) func(Parts) { return func(p Parts) { delete(p.Tensors, name) } }

func withBothPlanesSet(file []byte, name string) []byte {
	for _, tensor := range testkit.Must(tritfmt.Parse(file)).Tensors() {
		if tensor.Name == name {
			file[tensor.Offset], file[tensor.Offset+8] = 1, 1
		}
	}
	return file
}

func TestModelErrors(t *testing.T) {
	file := Converted(t, convert.Options{Input: ternaryModels + "packed"})
	extra := func(name string) func(Parts) {
		return func(p Parts) { p.Tensors[name] = p.Tensors["model.norm.weight"] }
	}
	wantErrors(t, file, map[string]func(Parts){
		`"model.layers.1.mlp.up_proj.weight" is missing`:        without("model.layers.1.mlp.up_proj.weight"),
		`"model.layers.2.input_layernorm.weight" is missing`:    Key("num_hidden_layers", 1<<24),
		`"lm_head.weight" is missing`:                           Key("tie_word_embeddings", false),
		`gate_proj.weight" has shape [344 128], but the config`: Key("intermediate_size", 345),
		`"model.layers.0.self_attn.q_proj.bias" is a bias`:      extra("model.layers.0.self_attn.q_proj.bias"),
		`"model.layers.0.self_attn.q_norm.weight" has no place`: extra("model.layers.0.self_attn.q_norm.weight"),
		`"model.layers.1.input_layernorm.weight" has no place`:  Key("num_hidden_layers", 1),
		`sub_norm.weight" has no place`:                         Key("use_sub_norms", false),
		`q_proj.rms_norm.weight" is missing`:                    Key("quantization_config", object{"use_rms_norm": true}),
		`two names for one weight`:                              extra("norm.weight"),
		`config: hidden_act "gelu"`:                             Key("hidden_act", "gelu"),
	})

	file = withBothPlanesSet(file, "model.layers.1.self_attn.v_proj.weight")
	if _, err := load(t, file, Options{}, tritfmt.Options{}); !errors.As(err, new(*tritfmt.PlaneError)) {
		t.Errorf("both planes set: got %v", err)
	}
}

func TestRotatedModelErrors(t *testing.T) {
	setting := func(changes object) func(Parts) {
		return func(p Parts) {
			for key, value := range changes {
				p.Config["hadamard"].(object)[key] = value
			}
		}
	}
	wantErrors(t, Converted(t, convert.Options{Input: ternaryModels + "qwen35-hadamard/q2_0.gguf"}), map[string]func(Parts){
		"does not divide":                 setting(object{"block_size": 1024}),
		"sign_widths lacks":               setting(object{"sign_widths": []int{1}, "sign_values": []int{1}}),
		"not one of the model's":          setting(object{"weight_names": []string{"model.norm.weight"}}),
		"tied_output is not set":          setting(object{"version": 1, "tied_output": false}),
		"up_proj.weight.scales":           without("model.layers.0.mlp.up_proj.weight.scales"),
		`linear_attn.dt_bias" is missing`: without("model.layers.0.linear_attn.dt_bias"),
	})
}

func wantSameLogits(t *testing.T, file []byte, edits map[string]func(Parts)) {
	t.Helper()
	ids := []int{3, 1, 4, 1, 5}
	want := rigOf(t, file).after(ids)
	for name, edit := range edits {
		if got := rigOf(t, Edited(t, file, edit)).after(ids); !slices.Equal(got, want) {
			t.Errorf("%s: the logits changed", name)
		}
	}
}

func TestEquivalentSpellings(t *testing.T) {
	wantSameLogits(t, Converted(t, convert.Options{Input: "testdata/bitnet-silu", Force: true}), map[string]func(Parts){
		"1bitLLM's names": func(p Parts) {
			p.Config["model_type"], p.Config["architectures"] = "llama", []string{"BitnetForCausalLM"}
			p.Rename("attn_sub_norm", "inner_attn_ln")
			p.Rename("ffn_sub_norm", "ffn_layernorm")
		},
		"default theta":     func(p Parts) { delete(p.Config, "rope_parameters") },
		"nested theta wins": Key("rope_theta", 7),
		"a key in capitals": Key("HIDDEN_ACT", "relu2"),
		"a saved RoPE table": func(p Parts) {
			p.Tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = p.Tensors["model.norm.weight"]
		},
		"a stored head wins": Key("tie_word_embeddings", true),
		"no prefix":          func(p Parts) { p.Rename("model.", "") },
		"a wrapper's prefix": func(p Parts) { p.Rename("", "model.") },
	})
	wantSameLogits(t, dense(t, "qwen35-tied"), map[string]func(Parts){
		"tied weights under the head's name": func(p Parts) { p.Rename("model.embed_tokens", "lm_head") },
		"inside a model that also sees": func(p Parts) {
			text := object{}
			for key, value := range p.Config {
				text[key] = value
			}
			clear(p.Config)
			p.Config["model_type"], p.Config["text_config"] = "qwen3_5", text
			p.Rename("model.", "model.language_model.")
			p.Tensors["model.visual.norm.weight"] = p.Tensors["model.language_model.norm.weight"]
			p.Tensors["mtp.norm.weight"] = p.Tensors["model.language_model.norm.weight"]
		},
	})
	wantSameLogits(t, Converted(t, convert.Options{Input: ternaryModels + "qwen35-hadamard/q2_0.gguf"}), map[string]func(Parts){
		"version 1, with a head of its own": func(p Parts) {
			h := p.Config["hadamard"].(object)
			p.Config["tie_word_embeddings"], h["version"], h["tied_output"] = false, 1, false
			h["weight_names"] = append(h["weight_names"].([]any), "lm_head.weight")
			for _, half := range []string{".weight.trits", ".weight.scales"} {
				p.Tensors["lm_head"+half] = p.Tensors["model.embed_tokens"+half]
			}
		},
	})
}
