package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tritfmt/tritfmt/internal/cpu"
	"github.com/tritfmt/tritfmt/internal/vec"
)

// A graph is a family of decoders, with the defaults that transformers gives it.
type graph struct {
	modelType     string
	architectures []string
	// The norms before o_proj and down_proj, if the graph has them.
	attentionSubNorm, ffnSubNorm string

	activation string
	theta, eps float64
}

func graphs() []graph {
	return []graph{
		{"bitnet", []string{"BitNetForCausalLM", "BitnetForCausalLM"}, "self_attn.attn_sub_norm", "mlp.ffn_sub_norm", "relu2", 500000, 1e-5},
		{"llama", []string{"LlamaForCausalLM"}, "", "", "silu", 10000, 1e-6},
		{"llama", []string{"BitnetForCausalLM"}, "self_attn.inner_attn_ln", "mlp.ffn_layernorm", "silu", 10000, 1e-6}, // 1bitLLM
	}
}

// A config is a checked config.json.
type config struct {
	graph                      graph
	layers, hidden, ffn, vocab int
	heads, kvHeads, headDim    int
	context                    int
	eps                        float32
	tied                       bool
	gate                       func(k cpu.Kernel, gate, up []float32)
	rope                       ropeConfig
	endTokens                  []int
}

// configJSON is the keys that decide what a model computes. A null key counts as absent.
type configJSON struct {
	ModelType     string      `json:"model_type"`
	Architectures []string    `json:"architectures"`
	Layers        int         `json:"num_hidden_layers"`
	Hidden        int         `json:"hidden_size"`
	FFN           int         `json:"intermediate_size"`
	Vocab         int         `json:"vocab_size"`
	Heads         int         `json:"num_attention_heads"`
	KVHeads       int         `json:"num_key_value_heads"`
	HeadDim       int         `json:"head_dim"`
	Context       int         `json:"max_position_embeddings"`
	Activation    string      `json:"hidden_act"`
	Eps           *float64    `json:"rms_norm_eps"`
	Tied          bool        `json:"tie_word_embeddings"`
	EndTokens     idList      `json:"eos_token_id"`
	Theta         *float64    `json:"rope_theta"`
	Rope          *ropeConfig `json:"rope_parameters"`
	RopeScaling   *ropeConfig `json:"rope_scaling"`
	RotaryShare   *float64    `json:"partial_rotary_factor"`
	AttentionBias bool        `json:"attention_bias"`
	MLPBias       bool        `json:"mlp_bias"`
	Quantization  struct {
		ExtraNorms bool `json:"use_rms_norm"`
	} `json:"quantization_config"`
}

// An idList is written as one id or as a list of them.
type idList []int

func (l *idList) UnmarshalJSON(text []byte) error {
	if text[0] != '[' && text[0] != 'n' {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]int)(l))
}

func parseConfig(text []byte) (config, error) {
	var raw configJSON
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &raw); err != nil {
		if wrong := new(json.UnmarshalTypeError); errors.As(err, &wrong) && wrong.Field != "" {
			err = fmt.Errorf("%s is a JSON %s, want %v", wrong.Field, wrong.Value, wrong.Type)
		}
		return config{}, err
	}
	g, err := raw.graph()
	if err != nil {
		return config{}, err
	}
	c := config{
		graph: g, layers: raw.Layers, hidden: raw.Hidden, ffn: raw.FFN, vocab: raw.Vocab,
		heads: raw.Heads, kvHeads: cmp.Or(raw.KVHeads, raw.Heads), headDim: cmp.Or(raw.HeadDim, raw.Hidden/max(1, raw.Heads)),
		context: cmp.Or(raw.Context, 2048), eps: float32(*cmp.Or(raw.Eps, &g.eps)), tied: raw.Tied, endTokens: raw.EndTokens,
	}
	if err := c.checkSizes(); err != nil {
		return config{}, err
	}
	switch name := cmp.Or(raw.Activation, g.activation); name {
	case "relu2":
		c.gate = vec.GateReLU2
	case "silu", "swish":
		c.gate = vec.GateSiLU
	default:
		return config{}, fmt.Errorf("hidden_act %q is not implemented; relu2 and silu are", name)
	}
	c.rope, err = raw.rope(g.theta)
	return c, err
}

func (raw *configJSON) graph() (graph, error) {
	switch {
	case raw.AttentionBias:
		return graph{}, errors.New("attention_bias is set, and a bias is not implemented")
	case raw.MLPBias:
		return graph{}, errors.New("mlp_bias is set, and a bias is not implemented")
	case raw.Quantization.ExtraNorms:
		return graph{}, errors.New("use_rms_norm is set, and a norm before every projection is not implemented")
	case raw.ModelType == "" && len(raw.Architectures) == 0:
		return graph{}, errors.New("model_type is missing")
	}
	for _, g := range graphs() {
		if (raw.ModelType == "" || raw.ModelType == g.modelType) &&
			(len(raw.Architectures) == 0 || slices.Contains(g.architectures, raw.Architectures[0])) {
			return g, nil
		}
	}
	return graph{}, fmt.Errorf("the graph of model_type %q, architectures %q is not implemented; bitnet and llama are",
		raw.ModelType, raw.Architectures)
}

// checkSizes only keeps arithmetic in range. Nothing is allocated for a size until a tensor confirms it.
func (c *config) checkSizes() error {
	const limit = 1 << 24
	for _, size := range []struct {
		key   string
		value int
	}{
		{"num_hidden_layers", c.layers}, {"hidden_size", c.hidden}, {"intermediate_size", c.ffn}, {"vocab_size", c.vocab},
		{"num_attention_heads", c.heads}, {"num_key_value_heads", c.kvHeads}, {"head_dim", c.headDim},
		{"max_position_embeddings", c.context},
	} {
		if size.value < 1 || size.value > limit {
			return fmt.Errorf("%s is missing or out of range (%d)", size.key, size.value)
		}
	}
	switch {
	case c.heads%c.kvHeads != 0:
		return fmt.Errorf("num_attention_heads (%d) is not a multiple of num_key_value_heads (%d)", c.heads, c.kvHeads)
	case c.headDim%2 != 0:
		return fmt.Errorf("head_dim (%d) must be even", c.headDim)
	case c.heads > maxHeads || c.headDim > maxHeadDim:
		return fmt.Errorf("num_attention_heads (%d) or head_dim (%d) is over its limit of %d or %d", c.heads, c.headDim, maxHeads, maxHeadDim)
	case !(c.eps >= 0 && c.eps <= math.MaxFloat32):
		return fmt.Errorf("rms_norm_eps is out of range (%v)", c.eps)
	}
	return nil
}

// The cache takes a slab for each head, which a small file must not be able to multiply without end.
const maxHeads, maxHeadDim = 1024, 1024
