package gguf

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func decode(t *testing.T, text []byte) (o object) {
	t.Helper()
	testkit.Check(t, json.Unmarshal(text, &o))
	return o
}

// wantJSON fails unless text has every member of want. Null stands for absent.
func wantJSON(t *testing.T, text []byte, want string) {
	t.Helper()
	got := decode(t, text)
	for key, value := range decode(t, []byte(want)) {
		if !reflect.DeepEqual(got[key], value) {
			t.Errorf("%s is %v, want %v", key, got[key], value)
		}
	}
}

func TestFixturesGiveBackTheirConfigAndTokenizer(t *testing.T) {
	for name, source := range map[string]string{"i2s.gguf": "packed", "quantized.gguf": "llama-packed"} {
		model, err := Read(fixture(t, name))
		testkit.Check(t, err)
		original := func(file string) object { return decode(t, ct.ReadFile(t, testdata+"models/"+source+"/"+file)) }
		same := func(got, want object, keys string) {
			for _, key := range strings.Fields(keys) {
				if want[key] == nil || !reflect.DeepEqual(got[key], want[key]) {
					t.Errorf("%s: %s is %.80v, want %.80v", name, key, got[key], want[key])
				}
			}
		}
		config := original("config.json")
		if nested, ok := config["rope_parameters"].(object); ok {
			maps.Copy(config, nested)
		}
		same(decode(t, model.Config), config, `architectures model_type hidden_act hidden_size intermediate_size vocab_size
			num_hidden_layers num_attention_heads num_key_value_heads max_position_embeddings rms_norm_eps rope_theta
			tie_word_embeddings bos_token_id eos_token_id`)
		same(decode(t, model.Tokenizer["generation_config.json"]), original("generation_config.json"), "bos_token_id eos_token_id")

		got, want := decode(t, model.Tokenizer["tokenizer.json"]), original("tokenizer.json")
		same(got, want, "added_tokens pre_tokenizer")
		same(got["post_processor"].(object), want["post_processor"].(object)["processors"].([]any)[1].(object), "type single pair special_tokens")
		wantModel := want["model"].(object)
		for i, merge := range wantModel["merges"].([]any) {
			if pair, ok := merge.([]any); ok {
				wantModel["merges"].([]any)[i] = pair[0].(string) + " " + pair[1].(string)
			}
		}
		same(got["model"].(object), wantModel, "type vocab merges ignore_merges")
	}
}

func TestConfigDescribesTheGraph(t *testing.T) {
	sameHead, otherHead := ct.F32("output.weight", []int{1, 2}, 1, 2), ct.F32("output.weight", []int{1, 2}, 1, 3)
	ones := slices.Repeat([]float32{1}, 32)
	// Llama 3.2's divisors for a head of 64, from transformers.
	llama32 := slices.Concat(ones[:15], []float32{1.651329, 3.292263, 9.66673}, slices.Repeat([]float32{32}, 14))
	for name, c := range map[string]struct {
		file    checkpoint.File
		config  string
		tensors int
	}{
		"mainline":         {small("bitnet", nil, otherHead), `{"hidden_act": "silu", "tie_word_embeddings": true, "rope_theta": 10000}`, 1},
		"named activation": {small("bitnet", object{"bitnet.hidden_activation": "relu2"}), `{"hidden_act": "relu2"}`, 1},
		"repeated head":    {small("bitnet-25", nil, sameHead), `{"hidden_act": "relu2", "tie_word_embeddings": true}`, 1},
		"own head":         {small("bitnet-b1.58", nil, otherHead), `{"hidden_act": "relu2", "tie_word_embeddings": false}`, 2},
		"float llama":      {small("llama", nil), `{"num_key_value_heads": 2, "tie_word_embeddings": true, "quantization_config": null}`, 1},
		"head size":        {small("llama", object{"llama.attention.key_length": 16}), `{"head_dim": 16}`, 1},
		"linear":           {small("llama", object{"llama.rope.scaling.factor": 4.0}), `{"rope_scaling": {"rope_type": "linear", "factor": 4}}`, 1},
		"linear by one":    {small("llama", object{"llama.rope.scaling.factor": 1.0}), `{"rope_scaling": null}`, 1},
		"divisors of one":  {small("llama", nil, ct.F32("rope_freqs.weight", []int{32}, ones...)), `{"rope_scaling": null}`, 1},
		"Llama 3.2": {
			small("llama", object{"llama.rope.freq_base": 5e5}, ct.F32("rope_freqs.weight", []int{32}, llama32...)),
			`{"rope_scaling": {"rope_type": "llama3", "factor": 32, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192}}`, 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			model, err := Read(c.file)
			testkit.Check(t, err)
			wantJSON(t, model.Config, c.config)
			if len(model.Tensors) != c.tensors {
				t.Errorf("got %d tensors, want %d", len(model.Tensors), c.tensors)
			}
		})
	}
}
