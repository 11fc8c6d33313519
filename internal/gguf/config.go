package gguf

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// sizeKeys maps an architecture's metadata keys to those of config.json.
var sizeKeys = [...][2]string{
	{"vocab_size", "vocab_size"},
	{"context_length", "max_position_embeddings"},
	{"embedding_length", "hidden_size"},
	{"feed_forward_length", "intermediate_size"},
	{"block_count", "num_hidden_layers"},
	{"attention.head_count", "num_attention_heads"},
	{"attention.head_count", "num_key_value_heads"}, // unless the next is there
	{"attention.head_count_kv", "num_key_value_heads"},
	{"attention.key_length", "head_dim"},
}

func (m *importer) buildConfig() error {
	m.config = object{"architectures": []string{m.arch.class}, "model_type": m.arch.modelType}
	for _, keys := range sizeKeys {
		if key := m.prefix + keys[0]; m.meta.has(key) {
			m.config[keys[1]] = m.meta.integer(key, 0)
		}
	}
	if i := m.index("token_embd.weight"); i >= 0 && len(m.Tensors[i].Shape) == 2 {
		m.config["vocab_size"] = m.Tensors[i].Shape[0]
	}
	if key := m.prefix + "attention.layer_norm_rms_epsilon"; m.meta.has(key) {
		m.config["rms_norm_eps"] = jsonFloat(m.meta.float(key, 0))
	}
	activation := get(m.meta, m.prefix+"hidden_activation", m.arch.activation)
	if activation != "silu" && activation != "relu2" {
		return fmt.Errorf("unsupported hidden_activation %q; tritc reads silu and relu2", activation)
	}
	m.config["hidden_act"] = activation
	ternary := slices.ContainsFunc(m.Tensors, func(t checkpoint.Tensor) bool { return t.Values.Storage().Encoding.Ternary() })
	if ternary || m.arch.modelType == "bitnet" {
		m.config["quantization_config"] = object{"quant_method": "bitnet", "linear_class": "autobitlinear", "quantization_mode": "offline"}
	}
	return nil
}

// noteBias records in the config that a module of a layer has a bias.
func (m *importer) noteBias(module string) {
	if strings.HasPrefix(module, "self_attn.") {
		m.config["attention_bias"] = true
	} else if strings.HasPrefix(module, "mlp.") {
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

// describeRope carries the rotary embedding into the config, or refuses one
// that the config would misdescribe.
func (m *importer) describeRope() error {
	const advice = "convert the model's safetensors instead"
	size := m.headSize()
	for _, key := range []string{m.prefix + "rope.dimension_count", m.prefix + "attention.value_length"} {
		if n := m.meta.integer(key, size); size > 0 && n != size {
			return fmt.Errorf("%s is %d, but a head has %d elements; %s", key, n, size, advice)
		}
	}
	theta := m.meta.float(m.prefix+"rope.freq_base", 10000)
	m.config["rope_theta"] = jsonFloat(theta)

	// llama.cpp takes a factor without a type as linear, and a factor of 0 as none.
	factor := m.meta.float(m.prefix+"rope.scaling.factor", m.meta.float(m.prefix+"rope.scale_linear", 0))
	switch kind := get(m.meta, m.prefix+"rope.scaling.type", "linear"); {
	case kind != "none" && kind != "linear":
		return fmt.Errorf("unsupported rope scaling %q; %s", kind, advice)
	case kind == "linear" && factor != 0 && factor != 1:
		m.config["rope_scaling"] = object{"rope_type": "linear", "factor": jsonFloat(factor)}
	}

	i := m.index("rope_freqs.weight")
	if i < 0 {
		return nil
	}
	scaling, err := llama3Scaling(&m.Tensors[i], theta, size)
	if scaling != nil && m.config["rope_scaling"] != nil {
		err = errors.New("it comes on top of linear scaling")
	}
	if err != nil {
		return fmt.Errorf("tensor \"rope_freqs.weight\": %w; %s", err, advice)
	}
	if scaling != nil {
		m.config["rope_scaling"] = scaling
	}
	m.Tensors = slices.Delete(m.Tensors, i, i+1)
	return nil
}

// llama3Scaling returns the rope_scaling that gives the divisor which t holds
// for each frequency, or nil if all are 1. Only the factor varies among
// published models; the other parameters are assumed, and then checked.
func llama3Scaling(t *checkpoint.Tensor, theta float32, headSize int) (object, error) {
	const low, high, context = 1.0, 4.0, 8192
	const maxHeadSize, tolerance = 1 << 16, 1e-4
	if headSize < 2 || headSize > maxHeadSize || t.Len() != int64(headSize/2) {
		return nil, fmt.Errorf("its %d values do not fit a head of %d", t.Len(), headSize)
	}
	divisors := make([]float32, headSize/2)
	if err := t.Values.Read(divisors, 0, new(checkpoint.Scratch)); err != nil {
		return nil, err
	}
	factor := slices.Max(divisors)
	for j, divisor := range divisors {
		wavelength := 2 * math.Pi * math.Pow(float64(theta), float64(2*j)/float64(headSize))
		kept := min(max((context/wavelength-low)/(high-low), 0), 1)
		if got := float64(divisor) * ((1-kept)/float64(factor) + kept); !(math.Abs(got-1) <= tolerance) {
			return nil, errors.New("it is not Llama 3's rope scaling, so no config describes it")
		}
	}
	if factor == 1 {
		return nil, nil
	}
	return object{
		"rope_type": "llama3", "factor": jsonFloat(factor), "original_max_position_embeddings": context,
		"low_freq_factor": jsonFloat(low), "high_freq_factor": jsonFloat(high),
	}, nil
}

// jsonFloat writes x as it was typed (0.00001), and so that Python reads a float (8.0).
func jsonFloat(x float32) json.Number {
	text := strconv.FormatFloat(float64(x), 'f', -1, 32)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return json.Number(text)
}
