package gguf

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

func (m *importer) buildConfig() error {
	m.config = object{"architectures": []string{m.arch.Class}, "model_type": m.arch.ModelType}
	for _, keys := range arch.GGUFSizeKeys() {
		if key := m.prefix + keys[0]; m.meta.has(key) {
			m.config[keys[1]] = m.meta.integer(key, 0)
		}
	}
	if m.meta.has(m.prefix + "attention.head_count") {
		_, m.config["num_key_value_heads"] = m.heads()
	}
	if size := m.headSize(); size > 0 && (strings.HasPrefix(m.arch.Name, "qwen") || m.arch.Name == "maple") {
		m.config["head_dim"] = size // these graphs have a default that does not follow from the other sizes
	}
	if i := m.index("token_embd.weight"); i >= 0 && len(m.Tensors[i].Shape) == 2 {
		m.config["vocab_size"] = m.Tensors[i].Shape[0]
	}
	if key := m.prefix + "attention.layer_norm_rms_epsilon"; m.meta.has(key) {
		m.config["rms_norm_eps"] = jsonFloat(m.meta.float(key, 0))
	}
	return nil
}

// chooseActivation reads the activation, or guesses it. llama.cpp runs "bitnet"
// with SiLU and Microsoft's fork runs "bitnet-b1.58" with relu2, but converters
// have put models of both kinds under both names. The vocabulary tells better:
// 2B4T has relu2 and Llama 3's, and 1bitLLM has SiLU and a SentencePiece one.
func (m *importer) chooseActivation() error {
	key := m.prefix + "hidden_activation"
	activation := arch.Activation(get(m.meta, key, string(m.arch.Activation)))
	if !m.meta.has(key) && (m.arch.Name == "bitnet" || m.arch.Name == "bitnet-b1.58") {
		clue := "the architecture's name"
		if m.hasLlama3Vocabulary() {
			activation, clue, m.arch.is2B4T = arch.ReLU2, "its Llama 3 vocabulary", true
		} else if get(m.meta, "tokenizer.ggml.model", "") == "llama" {
			activation, clue = arch.SiLU, "its SentencePiece vocabulary"
		}
		m.Warnf("the file has no %s, so %s is assumed from %s", key, activation, clue)
	}
	if activation != arch.SiLU && activation != arch.ReLU2 {
		return fmt.Errorf("unsupported hidden_activation %q; tritc reads silu and relu2", activation)
	}
	m.config["hidden_act"] = activation
	return nil
}

func (m *importer) hasLlama3Vocabulary() bool {
	if get(m.meta, "tokenizer.ggml.model", "") != "gpt2" {
		return false
	}
	return slices.Contains([]string{"default", "llama-bpe", "llama3", "llama-v3"}, get(m.meta, "tokenizer.ggml.pre", "default")) ||
		slices.Contains(get[[]string](m.meta, "tokenizer.ggml.tokens", nil), "<|begin_of_text|>")
}

// describeScales carries over MiniCPM's three factors. Early files lack them, and get
// what llama.cpp's converter writes for MiniCPM's own config. The logits are divided by the third.
func (m *importer) describeScales() error {
	if m.arch.Name != "minicpm" {
		return nil
	}
	layers, hidden := m.meta.integer(m.prefix+"block_count", 1), m.meta.integer(m.prefix+"embedding_length", 256)
	for key, assumed := range map[string]float32{
		"embedding_scale": 12, "residual_scale": 1.4 / float32(math.Sqrt(float64(max(layers, 1)))), "logit_scale": float32(max(hidden, 1)) / 256,
	} {
		m.config[key] = jsonFloat(m.meta.float(m.prefix+key, assumed))
	}
	return nil
}

// describeQuantization marks a model whose activations are rounded as BitNet's
// are. The other graphs were trained with floats, except for BitNet-embedding,
// which is a Qwen3 with a norm inside each projection.
func (m *importer) describeQuantization() error {
	ternary := slices.ContainsFunc(m.Tensors, func(t checkpoint.Tensor) bool { return t.Values.Storage().Encoding.Ternary })
	embedder := slices.ContainsFunc(m.Tensors, func(t checkpoint.Tensor) bool { return arch.IsEmbedderNorm(t.Name) })
	if m.arch.ModelType == "bitnet" || embedder || ternary && m.config["model_type"] == "llama" {
		m.config["quantization_config"] = object{"quant_method": "bitnet", "linear_class": "autobitlinear", "quantization_mode": "offline"}
	}
	return nil
}

// noteBias records in the config that a module of a layer has a bias.
func (m *importer) noteBias(module string) {
	if strings.Contains(module, ".self_attn.") {
		m.config["attention_bias"] = true
	} else if strings.Contains(module, ".mlp.") {
		m.config["mlp_bias"] = true
	}
}

func (m *importer) heads() (query, key int) {
	query = m.meta.integer(m.prefix+"attention.head_count", 0)
	return query, m.meta.integer(m.prefix+"attention.head_count_kv", query)
}

// headSize returns the size of an attention head, or 0 if the file does not say.
func (m *importer) headSize() int {
	size := 0
	if heads, _ := m.heads(); heads > 0 {
		size = m.meta.integer(m.prefix+"embedding_length", 0) / heads
	}
	return m.meta.integer(m.prefix+"attention.key_length", size)
}

// jsonFloat writes x as it was typed (0.00001), and so that Python reads a float (8.0).
func jsonFloat(x float32) json.Number {
	text := strconv.FormatFloat(float64(x), 'f', -1, 32)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return json.Number(text)
}
