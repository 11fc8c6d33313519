package arch

import (
	"encoding/json"
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// Storage is the part of a config that says how the weights are stored. It can
// be read from any config, since a model that cannot run may still be converted.
type Storage struct {
	ModelType     string          `json:"model_type"`
	Architectures []string        `json:"architectures"`
	Quantization  Quantization    `json:"quantization_config"`
	WeightBits    json.RawMessage `json:"weight_bits"` // only 1bitLLM has the key
	SavedBy       json.RawMessage `json:"transformers_version"`
}

// Quantization is a quantization_config.
type Quantization struct {
	Method       string          `json:"quant_method"`
	LinearClass  string          `json:"linear_class"`
	Mode         string          `json:"quantization_mode"`
	NotConverted []string        `json:"modules_to_not_convert"`
	Offline      json.RawMessage `json:"offline_quantization"` // not one of transformers' keys
	Norms        bool            `json:"use_rms_norm"`         // each quantised projection has a norm of its own
	NormEps      *float32        `json:"rms_norm_eps"`
}

// ParseStorage reads those keys from a config.json.
func ParseStorage(text []byte) (s Storage, err error) {
	err = pyjson.Unmarshal(text, &s)
	return s, err
}

// IsBitNet reports whether transformers would give the model its BitNet layers.
func (q Quantization) IsBitNet() bool { return strings.EqualFold(q.Method, "bitnet") }

// NormEpsilon returns the epsilon of the norms that use_rms_norm adds.
func (q Quantization) NormEpsilon() float32 {
	if q.NormEps == nil {
		return 1e-6
	}
	return *q.NormEps
}

// ScalesBias reports whether a ternary projection's bias is multiplied by its scale, as
// transformers' AutoBitLinear does with packed weights. A config made from a GGUF file
// names the same class, but llama.cpp adds its biases as they are.
func (s Storage) ScalesBias() bool {
	q := s.Quantization
	return isSet(s.SavedBy) && q.IsBitNet() && q.LinearClass == "autobitlinear" && q.Mode != "online"
}

// RotatedType returns the model_type for the same graph with rotated weights, or "" if there is none.
func (s Storage) RotatedType() string {
	g, _ := findGraph(s.ModelType, s.Architectures) // an unknown graph has none
	return g.rotatedType
}
