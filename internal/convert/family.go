package convert

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// A family is a way of storing a ternary model's projections.
// To support another, add a case to familyOf.
type family struct {
	// floats is the form of a projection that has no weight_scale beside it.
	floats checkpoint.Form
	// scale turns a weight_scale into the factor of the trits. It is nil if
	// the checkpoint does not say how.
	scale func(weightScale float32) float32
	// dense matches the modules that the checkpoint leaves unquantised.
	dense *regexp.Regexp
}

func multiplies(weightScale float32) float32 { return weightScale }
func divides(weightScale float32) float32    { return 1 / weightScale }

// ggufFamily is the family of every GGUF file. None holds master weights:
// llama.cpp and its forks multiply by what is stored.
func ggufFamily() family { return family{floats: checkpoint.Scaled, scale: multiplies} }

// familyOf returns the family that a config.json declares.
func familyOf(text []byte) (fam family, err error) {
	c, err := parseConfig(text)
	if err != nil {
		return fam, err
	}
	q := c.quantization
	declared := strings.EqualFold(q.Method, "bitnet")
	named := slices.ContainsFunc(append(c.architectures, c.modelType), func(name string) bool {
		return strings.Contains(strings.ToLower(name), "bitnet")
	})
	switch {
	case declared && q.LinearClass == "autobitlinear" && q.Mode == "online": // 2B4T's master
		fam = family{floats: checkpoint.Master, scale: multiplies}
	case declared && q.LinearClass == "autobitlinear": // 2B4T, packed
		fam = family{floats: checkpoint.ScaledOrMaster, scale: multiplies}
	case declared && (q.LinearClass == "bitlinear" || q.LinearClass == ""): // Llama3-8B-1.58, Falcon
		fam = family{floats: checkpoint.ScaledOrMaster, scale: divides}
	case declared:
		return fam, fmt.Errorf("unknown linear_class %q; tritc reads bitlinear and autobitlinear", q.LinearClass)
	case named && c.hasWeightBits: // 1bitLLM
		fam = family{floats: checkpoint.Master}
	case named:
		fam = family{floats: checkpoint.ScaledOrMaster}
	default: // TriLM, or an ordinary model
		fam = family{floats: checkpoint.Scaled}
	}
	fam.dense, err = modulePattern(q.NotConverted)
	return fam, err
}

// config holds the keys of config.json that decide the family.
type config struct {
	modelType     string
	architectures []string
	hasWeightBits bool
	quantization  struct {
		Method       string   `json:"quant_method"`
		LinearClass  string   `json:"linear_class"`
		Mode         string   `json:"quantization_mode"`
		NotConverted []string `json:"modules_to_not_convert"`
	}
}

func parseConfig(text []byte) (c config, err error) {
	err = checkpoint.Members(text, func(key string, value json.RawMessage) (err error) {
		switch key {
		case "model_type":
			err = json.Unmarshal(value, &c.modelType)
		case "architectures":
			err = json.Unmarshal(value, &c.architectures)
		case "quantization_config":
			err = json.Unmarshal(value, &c.quantization)
		case "weight_bits":
			c.hasWeightBits = true
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		return nil
	})
	return c, err
}

// modulePattern matches the module names that modules_to_not_convert covers,
// or is nil if it covers none. As in transformers, an entry is a regular
// expression for whole leading parts of a name, or the name's literal end.
func modulePattern(entries []string) (*regexp.Regexp, error) {
	const maxSize = 256 << 10
	var choices []string
	for _, entry := range entries {
		choices = append(choices, `^(?:`+strings.TrimSuffix(entry, ".")+`)(?:\.|$)`, regexp.QuoteMeta(entry)+`$`)
	}
	expr := strings.Join(choices, "|")
	if expr == "" {
		return nil, nil
	}
	if len(expr) > maxSize {
		return nil, fmt.Errorf("modules_to_not_convert is over the limit of %d bytes as a pattern", maxSize)
	}
	pattern, err := regexp.Compile(expr)
	if err != nil {
		return nil, fmt.Errorf("modules_to_not_convert: %w", err)
	}
	return pattern, nil
}
