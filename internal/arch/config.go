// Package arch says what a model's config.json means: which graph it describes,
// with what sizes, and under what tensor names. The converter and the loader
// both ask it, so they cannot disagree.
//
// Keys and names are Hugging Face's. A config that was made from a GGUF file may
// also have these, so that no tensor has to be rounded or reordered:
//
//	norm_gain_offset          0 if Qwen3.5's gains already include their 1
//	linear_value_head_order   "grouped" (the default) or "tiled"; see HeadOrder
//	linear_out_head_order     the same, for the columns of linear_attn.out_proj
//	embedding_scale, residual_scale, logit_scale   MiniCPM's factors, worked out
//	swiglu_clamp              the experts' clamp in each layer, where it is not the graph's; see Experts
//	hadamard                  the rotation, under a model_type of its own; see Rotation
package arch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// An Activation is the function that gates a feed-forward block.
type Activation string

// The activations, by their names in a config.
const (
	ReLU2 Activation = "relu2"
	SiLU  Activation = "silu"
)

// A Config is a checked config.json of a model that can run.
type Config struct {
	Graph
	Storage
	Layers, Hidden, FFN, Vocab int
	Heads, KVHeads, HeadDim    int
	Context                    int // the most tokens in a sequence
	Activation                 Activation
	Eps                        float32
	GainOffset                 float32 // to add to the stored gains, except DeltaNet's own
	Tied                       bool
	AttentionBias, MLPBias     bool
	EndTokens                  []int
	Rope                       Rope
	Delta                      Delta     // zero unless the graph is a hybrid
	Experts                    Experts   // zero unless the feed-forward blocks are mixtures
	Rotation                   *Rotation // nil for none

	// The embeddings and each branch are multiplied by the first two. The logits are divided by the third.
	EmbeddingScale, ResidualScale, LogitScale float32

	windows []int // by layer; nil if no layer has one
}

// FloatInputs reports whether the model was trained without rounding its activations.
// The config of a Llama does not say, so for that graph it is the user's choice.
func (c *Config) FloatInputs() bool { return c.floatInputs && !c.Quantization.IsBitNet() }

// configJSON is the keys that decide what a model computes.
type configJSON struct {
	Layers        int      `json:"num_hidden_layers"`
	Hidden        int      `json:"hidden_size"`
	FFN           int      `json:"intermediate_size"`
	Vocab         int      `json:"vocab_size"`
	Heads         int      `json:"num_attention_heads"`
	KVHeads       int      `json:"num_key_value_heads"`
	HeadDim       int      `json:"head_dim"`
	Context       int      `json:"max_position_embeddings"`
	Activation    string   `json:"hidden_act"`
	Eps           *float64 `json:"rms_norm_eps"`
	GainOffset    *float32 `json:"norm_gain_offset"`
	Tied          *bool    `json:"tie_word_embeddings"`
	EndTokens     idList   `json:"eos_token_id"`
	AttentionBias bool     `json:"attention_bias"`
	MLPBias       bool     `json:"mlp_bias"`
	SubNorms      *bool    `json:"use_sub_norms"`
	SlidingWindow bool     `json:"use_sliding_window"`
	LayerTypes    []string `json:"layer_types"`
	ropeKeys
	deltaKeys
	scaleKeys

	Text     json.RawMessage `json:"text_config"`
	Hadamard json.RawMessage `json:"hadamard"`

	text []byte // for the keys that only some graphs read, and others may have with another meaning
}

// An idList is written as one id or as a list of them.
type idList []int

func (l *idList) UnmarshalJSON(text []byte) error {
	if text[0] != '[' && text[0] != 'n' {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return pyjson.Unmarshal(text, (*[]int)(l))
}

// Parse reads a config.json. Whatever is not implemented is an error that names it.
func Parse(text []byte) (*Config, error) {
	storage, err := ParseStorage(text)
	if err != nil {
		return nil, err
	}
	g, err := findGraph(storage.ModelType, storage.Architectures)
	if err != nil {
		return nil, err
	}
	raw, err := readKeys(text, g)
	if err != nil {
		return nil, err
	}
	if raw.SubNorms != nil && !*raw.SubNorms {
		g.AttentionSubNorm, g.FFNSubNorm = "", ""
	}
	c := &Config{
		Graph: g, Storage: storage, Layers: raw.Layers, Hidden: raw.Hidden, FFN: raw.FFN, Vocab: raw.Vocab,
		Heads: raw.Heads, KVHeads: cmp.Or(raw.KVHeads, raw.Heads), HeadDim: cmp.Or(raw.HeadDim, g.headDim, raw.Hidden/max(1, raw.Heads)),
		Context: cmp.Or(raw.Context, g.context, 2048), Eps: float32(*cmp.Or(raw.Eps, &g.eps)),
		GainOffset: *cmp.Or(raw.GainOffset, &g.gainOffset), Tied: *cmp.Or(raw.Tied, &g.tiedByDefault),
		AttentionBias: raw.AttentionBias, MLPBias: raw.MLPBias, EndTokens: raw.EndTokens,
	}
	raw.text = text
	for _, step := range []func(*configJSON) error{
		c.setActivation, c.setExperts, c.checkSizes, c.setScales, c.setRope, c.setRotation, c.setWindows, c.setLayers,
	} {
		if err := step(raw); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// readKeys takes the language model's keys from text_config, where a model that also sees has them.
func readKeys(text []byte, g Graph) (*configJSON, error) {
	var outer, inner configJSON
	if err := pyjson.Unmarshal(text, &outer); err != nil || !g.hybrid || !isSet(outer.Text) {
		return &outer, err
	}
	if err := pyjson.Unmarshal(outer.Text, &inner); err != nil {
		return nil, fmt.Errorf("text_config: %w", err)
	}
	if inner.Tied == nil || outer.Tied != nil && *outer.Tied {
		inner.Tied = outer.Tied
	}
	inner.EndTokens, inner.Hadamard = append(inner.EndTokens, outer.EndTokens...), outer.Hadamard
	inner.GainOffset = cmp.Or(outer.GainOffset, inner.GainOffset)
	return &inner, nil
}

func isSet(value json.RawMessage) bool { return len(value) > 0 && string(value) != "null" }

const (
	maxSize = 1 << 24

	// The cache takes room for each head, which a small file must not be able to multiply without end.
	maxHeads, maxHeadDim = 1024, 1024
)

type size struct {
	key          string
	value, limit int
}

// checkRanges only keeps arithmetic in range. Nothing is allocated for a size until a tensor confirms it.
func checkRanges(sizes ...size) error {
	for _, s := range sizes {
		if s.value < 1 || s.value > s.limit {
			return fmt.Errorf("%s is missing or out of range (%d; the limit is %d)", s.key, s.value, s.limit)
		}
	}
	return nil
}

func isFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat32 }

func (c *Config) checkSizes(*configJSON) error {
	err := checkRanges(
		size{"num_hidden_layers", c.Layers, maxSize}, size{"hidden_size", c.Hidden, maxSize},
		size{"intermediate_size", c.FFN, maxSize}, size{"vocab_size", c.Vocab, maxSize},
		size{"num_attention_heads", c.Heads, maxHeads}, size{"num_key_value_heads", c.KVHeads, maxHeads},
		size{"head_dim", c.HeadDim, maxHeadDim}, size{"max_position_embeddings", c.Context, maxSize},
	)
	switch normEps := c.Quantization.NormEpsilon(); {
	case err != nil:
		return err
	case c.Heads%c.KVHeads != 0:
		return fmt.Errorf("num_attention_heads (%d) is not a multiple of num_key_value_heads (%d)", c.Heads, c.KVHeads)
	case !(c.Eps >= 0 && isFinite(float64(c.Eps))):
		return fmt.Errorf("rms_norm_eps is out of range (%v)", c.Eps)
	case !(normEps >= 0 && isFinite(float64(normEps))):
		return fmt.Errorf("quantization_config.rms_norm_eps is out of range (%v)", normEps)
	case c.GainOffset != 0 && c.GainOffset != 1:
		return fmt.Errorf("norm_gain_offset is %v, not 0 or 1", c.GainOffset)
	}
	return nil
}

func (c *Config) setActivation(raw *configJSON) error {
	switch c.Activation = cmp.Or(Activation(raw.Activation), c.activation); c.Activation {
	case "swish":
		c.Activation = SiLU
	case ReLU2, SiLU:
	default:
		return fmt.Errorf("hidden_act %q is not implemented; relu2 and silu are", c.Activation)
	}
	if c.hybrid && c.Activation != SiLU {
		return fmt.Errorf("hidden_act %q is not implemented for DeltaNet layers; silu is", c.Activation)
	}
	return nil
}

// scaleKeys is MiniCPM's factors, as its own config has them and as GGUF does.
type scaleKeys struct {
	ScaleEmbedding *float64 `json:"scale_emb"`
	ScaleDepth     *float64 `json:"scale_depth"`
	BaseWidth      *float64 `json:"dim_model_base"`

	Embedding *float64 `json:"embedding_scale"`
	Residual  *float64 `json:"residual_scale"`
	Logit     *float64 `json:"logit_scale"`
}

func (c *Config) setScales(raw *configJSON) error {
	c.EmbeddingScale, c.ResidualScale, c.LogitScale = 1, 1, 1
	if !c.scaled {
		return nil
	}
	one := 1.0 // the default of all three of MiniCPM's own keys
	residual := *cmp.Or(raw.ScaleDepth, &one) / math.Sqrt(float64(c.Layers))
	logit := float64(c.Hidden) / *cmp.Or(raw.BaseWidth, &one)
	c.EmbeddingScale = float32(*cmp.Or(raw.Embedding, raw.ScaleEmbedding, &one))
	c.ResidualScale, c.LogitScale = float32(*cmp.Or(raw.Residual, &residual)), float32(*cmp.Or(raw.Logit, &logit))
	for _, scale := range []float32{c.EmbeddingScale, c.ResidualScale, c.LogitScale} {
		if !(scale > 0 && isFinite(float64(scale))) {
			return errors.New("scale_emb, scale_depth and dim_model_base, or the scales that follow from them, must be finite and positive")
		}
	}
	return nil
}
