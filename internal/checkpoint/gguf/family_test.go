package gguf

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// counting returns a column of the numbers from 0.
func counting(name string, rows int) ct.Tensor {
	values := make([]float32, rows)
	for i := range values {
		values[i] = float32(i)
	}
	return ct.F32(name, []int{rows, 1}, values...)
}

// contents returns each tensor's values by its name, without the embeddings.
func contents(t *testing.T, model *checkpoint.Model) string {
	values := make(map[string][]float32)
	for _, tensor := range model.Tensors {
		values[strings.TrimPrefix(tensor.Name, "model.layers.")] = ct.Values(t, tensor)
	}
	delete(values, "model.embed_tokens.weight")
	return fmt.Sprint(values)
}

func with(base, more object) object {
	merged := maps.Clone(base)
	maps.Copy(merged, more)
	maps.DeleteFunc(merged, func(_ string, value any) bool { return value == nil })
	return merged
}

func TestFixturesOfOtherFamiliesParse(t *testing.T) {
	read := func(name string) []byte {
		return testkit.Must(Read(checkpoint.FromBytes(name, ct.ReadFile(t, testdata+"models/"+name)))).Config
	}
	want := testkit.Must(arch.Parse(ct.ReadFile(t, testdata+"models/qwen3-grouped/config.json")))
	got := testkit.Must(arch.Parse(read("qwen3-grouped/q2_0-g64.gguf")))
	describe := func(c *arch.Config) string {
		return fmt.Sprint(c.Name, c.Layers, c.Hidden, c.FFN, c.Vocab, c.Heads, c.KVHeads, c.HeadDim, c.Context, c.Eps, c.Tied, c.FloatInputs(),
			c.Rope.Type, *c.Rope.Theta, c.Rope.Factor, c.Rope.OriginalContext, c.Rope.Magnitude)
	}
	if describe(got) != describe(want) {
		t.Errorf("got %s, want %s", describe(got), describe(want))
	}

	text := read("qwen35-hadamard/q2_0.gguf")
	wantJSON(t, text, `{"model_type": "prism_hadamard_qwen35", "architectures": null, "quantization_config": null, "norm_gain_offset": 0,
		"linear_value_head_order": "tiled", "linear_out_head_order": "grouped", "partial_rotary_factor": 0.25,
		"layer_types": ["linear_attention", "linear_attention", "linear_attention", "full_attention"],
		"linear_num_key_heads": 2, "linear_num_value_heads": 8, "linear_key_head_dim": 32, "linear_value_head_dim": 32, "linear_conv_kernel_dim": 4}`)
	r := testkit.Must(arch.Parse(text)).Rotation
	if len(r.Matrices) != 25 || !r.Matrices["model.layers.0.linear_attn.in_proj_z.weight"] || !r.TiedHead || len(testkit.Must(r.Signs(512))) != 512 {
		t.Errorf("the rotation is %+v", r)
	}
}

func TestConfigsOfOtherFamilies(t *testing.T) {
	yarn := object{"qwen3.rope.scaling.type": "yarn", "qwen3.rope.scaling.factor": math.E, "qwen3.context_length": 64}
	yarnWith := func(more string) string {
		return `{"rope_scaling": {"rope_type": "yarn", "factor": 2.7182817, "original_max_position_embeddings": 64` + more + `}}`
	}
	long := object{"minicpm.attention.key_length": 4, "minicpm.rope.scaling.type": "longrope", "minicpm.context_length": 64}
	const bitNet = `{"quant_method": "bitnet", "linear_class": "autobitlinear", "quantization_mode": "offline"}`
	for name, c := range map[string]struct {
		file   checkpoint.File
		config string
	}{
		"qwen3":            {small("qwen3", nil, i2s("blk.0.attn_q.weight", 1)), `{"model_type": "qwen3", "head_dim": 64, "quantization_config": null}`},
		"BitNet-embedding": {small("qwen3", nil, counting("blk.0.attn_q_norm_in.weight", 1)), `{"quantization_config": ` + bitNet + `}`},
		"YaRN":             {small("qwen3", yarn), yarnWith("")},
		"YaRN, multiplied": {small("qwen3", with(yarn, object{"qwen3.rope.scaling.attn_factor": 2.0})), yarnWith(`, "attention_factor": 2.2`)},
		"YaRN, replaced": {
			small("qwen3", with(yarn, object{"qwen3.rope.scaling.yarn_attn_factor": 2.0, "qwen3.rope.scaling.yarn_beta_fast": 8.0, "qwen3.rope.scaling.yarn_truncate": false})),
			yarnWith(`, "attention_factor": 2, "beta_fast": 8, "truncate": false`),
		},
		"MiniCPM": {
			small("minicpm", object{"minicpm.embedding_scale": 3.0, "minicpm.residual_scale": 0.25, "minicpm.logit_scale": 16.0}, i2s("blk.0.attn_v.weight", 1)),
			`{"model_type": "minicpm", "embedding_scale": 3, "residual_scale": 0.25, "logit_scale": 16, "quantization_config": null}`,
		},
		"early MiniCPM": {small("minicpm", object{"minicpm.block_count": 4}), `{"embedding_scale": 12, "residual_scale": 0.7, "logit_scale": 0.5}`},
		"LongRoPE": {
			small("minicpm", long, ct.F32("rope_factors_short.weight", []int{2}, 1, 1.5), ct.F32("rope_factors_long.weight", []int{2}, 2, 4)),
			`{"rope_scaling": {"rope_type": "longrope", "short_factor": [1, 1.5], "long_factor": [2, 4], "original_max_position_embeddings": 64}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			model, err := Read(c.file)
			testkit.Check(t, err)
			wantJSON(t, model.Config, c.config)
		})
	}
}

func TestTheVocabularyDecidesBitNetsActivation(t *testing.T) {
	llama3, pieces := object{"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "llama-bpe"}, object{"tokenizer.ggml.model": "llama"}
	for _, name := range []string{"bitnet", "bitnet-b1.58"} {
		for want, keys := range map[string]object{"relu2": llama3, "silu": pieces} {
			model := testkit.Must(Read(small(name, keys)))
			wantJSON(t, model.Config, `{"hidden_act": "`+want+`"}`)
			if !strings.Contains(fmt.Sprint(model.Warnings), want+" is assumed") {
				t.Errorf("%s: the warnings are %q", name, model.Warnings)
			}
		}
		model := testkit.Must(Read(small(name, with(llama3, object{name + ".hidden_activation": "silu"}))))
		if wantJSON(t, model.Config, `{"hidden_act": "silu"}`); len(model.Warnings) > 0 {
			t.Errorf("%s: the warnings are %q", name, model.Warnings)
		}
	}
}

// hybridKeys describe a DeltaNet layer, an attention layer and a draft layer.
func hybridKeys() object {
	return object{
		"qwen35.block_count": 3, "qwen35.nextn_predict_layers": 1, "qwen35.full_attention_interval": 2,
		"qwen35.attention.key_length": 2, "qwen35.attention.head_count": 1,
		"qwen35.ssm.conv_kernel": 4, "qwen35.ssm.state_size": 1, "qwen35.ssm.group_count": 1, "qwen35.ssm.time_step_rank": 2, "qwen35.ssm.inner_size": 2,
	}
}

func TestStackedTensorsAreCutApart(t *testing.T) {
	twoDrafts := with(hybridKeys(), object{"qwen35.block_count": 4, "qwen35.nextn_predict_layers": 2})
	model, err := Read(small("qwen35", twoDrafts, counting("blk.0.attn_qkv_gate.weight", 6), counting("blk.0.ssm_beta_alpha.weight", 4),
		counting("blk.0.ssm_a", 2), counting("blk.1.attn_qkv.weight", 8), counting("blk.3.nextn.eh_proj.weight", 1)))
	testkit.Check(t, err)
	want := "map[0.linear_attn.A:[0 1] 0.linear_attn.in_proj_a.weight:[2 3] 0.linear_attn.in_proj_b.weight:[0 1] " +
		"0.linear_attn.in_proj_qkv.weight:[0 1 2 3] 0.linear_attn.in_proj_z.weight:[4 5] " +
		"1.self_attn.k_proj.weight:[4 5] 1.self_attn.q_proj.weight:[0 1 2 3] 1.self_attn.v_proj.weight:[6 7]]"
	if got := contents(t, model); got != want || !strings.Contains(fmt.Sprint(model.Notes), "1 further draft") {
		t.Errorf("got %s with notes %q", got, model.Notes)
	}
	wantJSON(t, model.Config, `{"model_type": "qwen3_5_text", "num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"], "linear_out_head_order": "tiled"}`)

	listed := with(hybridKeys(), object{"qwen35.attention.recurrent_layers": ggml.Raw("\x09\x00\x00\x00\x07\x00\x00\x00\x03\x00\x00\x00\x00\x00\x00\x00\x00\x01\x00")})
	wantJSON(t, testkit.Must(Read(small("qwen35", listed, counting("blk.1.ssm_a", 2)))).Config, `{"layer_types": ["full_attention", "linear_attention"]}`)

	// The rows of q and k are restored after the cut.
	for _, name := range []string{"llama", "minicpm"} {
		model = testkit.Must(Read(small(name, object{name + ".attention.key_length": 4, name + ".attention.head_count": 1}, counting("blk.0.attn_qkv.bias", 12))))
		if got := contents(t, model); got != "map[0.self_attn.k_proj.bias:[4 6 5 7] 0.self_attn.q_proj.bias:[0 2 1 3] 0.self_attn.v_proj.bias:[8 9 10 11]]" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func rotationKeys() object {
	keys := object{}
	for key, value := range (object{
		"version": 1, "block_size": 2, "transform": "normalized-sylvester-walsh-hadamard", "axis": "input-last-dimension",
		"sign_mode": "explicit", "sign_widths": []int{2}, "sign_values": []int32{1, -1}, "weight_names": []string{"blk.0.ffn_up.weight"},
	}) {
		keys["prism.hadamard."+key] = value
	}
	return keys
}

func TestRotation(t *testing.T) {
	up, head := ct.F32("blk.0.ffn_up.weight", []int{1, 2}, 1, 1), ct.F32("output.weight", []int{1, 2}, 1, 1)
	for _, name := range []string{"llama", "qwen3"} {
		wantJSON(t, testkit.Must(Read(small(name, rotationKeys(), up, i2s("blk.0.attn_v.weight", 1)))).Config,
			`{"model_type": "prism_hadamard_`+name+`", "architectures": null, "quantization_config": null, "hadamard": {"version": 1, "block_size": 2,
			"transform": "normalized-sylvester-walsh-hadamard", "axis": "input-last-dimension", "sign_mode": "explicit",
			"sign_widths": [2], "sign_values": [1, -1], "weight_names": ["model.layers.0.mlp.up_proj.weight"]}}`)
	}
	set := func(key string, value any) checkpoint.File {
		return small("qwen3", with(rotationKeys(), object{"prism.hadamard." + key: value}), up)
	}
	tied := with(rotationKeys(), object{"prism.hadamard.version": 2, "prism.hadamard.tied_output": true, "prism.hadamard.inverse_weight_names": []string{"token_embd.weight"}})
	for says, file := range map[string]checkpoint.File{
		"version 3":            set("version", 3),
		"version 0":            set("version", nil),
		`"seed" is unknown`:    set("seed", 1),
		`transform "dct"`:      set("transform", "dct"),
		"not finite":           set("block_size", math.NaN()),
		"does not divide":      set("block_size", 4),
		"sign_values has 2":    set("sign_values", []int{1, 2}),
		"has no tensor":        set("weight_names", []string{"blk.9.ffn_up.weight"}),
		"needs version 2":      set("inverse_weight_names", []string{"token_embd.weight"}),
		"has an output.weight": small("qwen3", tied, up, head),
		"architecture minicpm": small("minicpm", rotationKeys(), up),
	} {
		_, err := Read(file)
		testkit.WantError(t, err, "prism.hadamard", says)
	}
}

func TestOtherFamiliesAreRefused(t *testing.T) {
	hybrid := func(key string, value any, tensors ...ct.Tensor) checkpoint.File {
		return small("qwen35", with(hybridKeys(), object{"qwen35." + key: value}), append(tensors, counting("output_norm.weight", 1))...)
	}
	for says, file := range map[string]checkpoint.File{
		`"qwen35.ssm.state_size" is missing`: hybrid("ssm.state_size", nil),
		"inner_size is 3":                    hybrid("ssm.inner_size", 3),
		"leave 1999999999 layers":            hybrid("block_count", 2_000_000_000),
		"leave 0 layers":                     hybrid("nextn_predict_layers", 3),
		"kind of all 2 layers":               hybrid("full_attention_interval", 0),
		"dimension_count is 4":               hybrid("rope.dimension_count", 4),
		"does not have the rows":             hybrid("x", 0, counting("blk.0.attn_qkv_gate.weight", 7)),
		"twice":                              hybrid("x", 0, counting("blk.0.attn_qkv_gate.weight", 6), counting("blk.0.attn_gate.weight", 2)),
		"needs both":                         small("minicpm", object{"minicpm.rope.scaling.type": "longrope"}),
		"yarn_log_multiplier":                small("qwen3", object{"qwen3.rope.scaling.type": "yarn", "qwen3.rope.scaling.yarn_log_multiplier": 0.1}),
		"attn_factor is set":                 small("llama", object{"llama.rope.scaling.attn_factor": 2.0}),
		"vision encoder":                     small("clip", nil),
	} {
		_, err := Read(file)
		testkit.WantError(t, err, says)
	}
}

func TestSplitFiles(t *testing.T) {
	part := func(number, count int, tensor string) []byte {
		keys := object{"split.no": number, "split.count": count, "split.tensors.count": 3}
		if number == 0 {
			keys["general.architecture"] = "llama"
		}
		return ct.GGUF(keys, ct.F32(tensor, []int{1}, float32(number)))
	}
	name := func(number int) string { return fmt.Sprintf("m$1-%05d-of-00003.gguf", number+1) }
	read := func(given int, second []byte) (string, error) {
		parts := ct.Files{name(0): part(0, 3, "output.weight"), name(2): part(2, 3, "output_norm.weight")}
		if second != nil {
			parts[name(1)] = second
		}
		var files checkpoint.Files
		defer files.Close()
		model, err := ReadParts(&files, testkit.Must(files.Open(filepath.Join(ct.Folder(t, parts), name(given)))))
		if err != nil {
			return "", err
		}
		return contents(t, model), nil
	}
	good := part(1, 3, "blk.0.ffn_norm.weight")
	for given := range 3 {
		if got, err := read(given, good); got != "map[0.post_attention_layernorm.weight:[1] lm_head.weight:[0] model.norm.weight:[2]]" {
			t.Errorf("from part %d: got %s, %v", given, got, err)
		}
	}
	for says, second := range map[string][]byte{
		"is missing": nil, "truncated": good[:len(good)-1], "not part 2": part(2, 3, "x"), "of the same 3": part(1, 4, "x"),
		"also in": part(1, 3, "output.weight"), "hold 2 tensors": ct.GGUF(object{"split.no": 1, "split.count": 3, "split.tensors.count": 3}),
	} {
		_, err := read(0, second)
		testkit.WantError(t, err, says)
	}
}

func TestQ1HasItsFirstWeightInTheLowBit(t *testing.T) {
	block := ct.Tensor{Name: "output.weight", Type: "Q1_0", Shape: []int{1, 128}, Data: append([]byte{0, 0x40}, bytes.Repeat([]byte{0b1001_0011}, 16)...)}
	if got := ct.Values(t, testkit.Must(Read(small("qwen3", nil, block))).Tensors[0]); !slices.Equal(got, slices.Repeat([]float32{2, 2, -2, -2, 2, -2, -2, 2}, 16)) {
		t.Errorf("got %v", got)
	}
}
