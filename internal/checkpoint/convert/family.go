package convert

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// A family is a way of storing a ternary model's projections.
// To support another, add a case to familyOf.
type family struct {
	// floats is the form of a projection that has no weight_scale beside it.
	floats checkpoint.Form
	// scale turns a weight_scale into the factor of the trits. It is nil if
	// the checkpoint does not say how, and noScale then says what is missing.
	scale   func(weightScale float32) float32
	noScale string
	// dense lists the modules that the checkpoint leaves unquantised.
	dense *moduleList
	// isGGUF is set if one file holds the config and the tokenizer too.
	isGGUF bool
}

func multiplies(weightScale float32) float32 { return weightScale }
func divides(weightScale float32) float32    { return 1 / weightScale }

// ggufFamily is the family of every GGUF file. None holds master weights:
// llama.cpp and its forks multiply by what is stored.
func ggufFamily() family { return family{floats: checkpoint.Scaled, scale: multiplies, isGGUF: true} }

// familyOf returns the family that a config.json declares, or that the tensors show.
func familyOf(c arch.Storage, tensors []checkpoint.Tensor) (fam family, err error) {
	q := c.Quantization
	declared := q.IsBitNet()
	named := slices.ContainsFunc(append(c.Architectures, c.ModelType), func(name string) bool {
		return strings.Contains(strings.ToLower(name), "bitnet")
	})
	embedder := slices.ContainsFunc(tensors, func(t checkpoint.Tensor) bool { return arch.IsEmbedderNorm(t.Name) })
	const undeclared = `the config has no quantization_config with quant_method "bitnet"; use the checkpoint's own config.json`
	switch {
	case declared && q.Mode != "" && q.Mode != "online" && q.Mode != "offline":
		return fam, fmt.Errorf("unknown quantization_mode %q; tritc reads online and offline", q.Mode)
	case declared && q.LinearClass == "autobitlinear" && q.Mode == "online": // 2B4T's master
		fam = family{floats: checkpoint.Master, scale: multiplies}
	case declared && q.LinearClass == "autobitlinear": // 2B4T, packed
		fam = family{floats: checkpoint.ScaledOrMaster, scale: multiplies}
	case declared && q.LinearClass == "" && q.Offline != nil: // a fork of transformers, whose default may differ
		fam = family{floats: checkpoint.ScaledOrMaster, noScale: `the quantization_config has offline_quantization, which transformers ` +
			`does not know, and no linear_class; add that as "autobitlinear" (multiplies) or "bitlinear" (divides)`}
	case declared && (q.LinearClass == "bitlinear" || q.LinearClass == ""): // Llama3-8B-1.58, Falcon
		fam = family{floats: checkpoint.ScaledOrMaster, scale: divides}
	case declared:
		return fam, fmt.Errorf("unknown linear_class %q; tritc reads bitlinear and autobitlinear", q.LinearClass)
	case named && c.WeightBits != nil: // 1bitLLM
		fam = family{floats: checkpoint.Master, noScale: undeclared}
	case named || embedder:
		fam = family{floats: checkpoint.ScaledOrMaster, noScale: undeclared}
	default: // TriLM, Bonsai, or an ordinary model
		fam = family{floats: checkpoint.Scaled, noScale: undeclared}
	}
	fam.dense, err = newModuleList(q.NotConverted)
	return fam, err
}
