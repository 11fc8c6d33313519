package arch

import (
	"errors"
	"fmt"
	"slices"
)

// A Graph is a family of decoders: how it differs from Llama, and the defaults
// that transformers gives its config. A new family is a row of graphs.
type Graph struct {
	Name          string   // its model_type
	aliases       []string // other values of model_type
	rotatedType   string   // its model_type when the weights are rotated
	architectures []string

	// The norms before o_proj and down_proj, or "" for none.
	AttentionSubNorm, FFNSubNorm string

	QKNorm        bool // each head of the queries and keys is normalised before RoPE
	GatedOutput   bool // q_proj also gives a gate for attention's output
	hybrid        bool // some layers are Gated DeltaNet
	sparse        bool // the feed-forward blocks are mixtures of experts
	renormalizes  bool // the default of norm_topk_prob
	windowed      bool // some layers see a window, and only those have RoPE
	scaled        bool // embeddings, branches and logits have MiniCPM's three factors
	floatInputs   bool // trained with float activations, unless the config says BitNet
	gainOffset    float32
	clamp         float32 // of the experts; 0: none
	activation    Activation
	theta, eps    float64
	headDim       int     // 0: hidden_size / num_attention_heads
	rotaryShare   float64 // 0: the whole head, and no config may choose a part
	context       int     // 0: 2048
	tiedByDefault bool
}

func graphs() []Graph {
	return []Graph{{
		Name: "bitnet", architectures: []string{"BitNetForCausalLM", "BitnetForCausalLM", "BitNetModel"},
		AttentionSubNorm: "self_attn.attn_sub_norm", FFNSubNorm: "mlp.ffn_sub_norm",
		activation: ReLU2, theta: 500000, eps: 1e-5,
	}, {
		Name: "llama", rotatedType: "prism_hadamard_llama", architectures: []string{"LlamaForCausalLM", "LLaMAForCausalLM", "LlamaModel"},
		activation: SiLU, theta: 10000, eps: 1e-6,
	}, {
		Name: "llama", architectures: []string{"BitnetForCausalLM"}, // 1bitLLM
		AttentionSubNorm: "self_attn.inner_attn_ln", FFNSubNorm: "mlp.ffn_layernorm",
		activation: SiLU, theta: 10000, eps: 1e-6,
	}, {
		Name: "qwen3", rotatedType: "prism_hadamard_qwen3", architectures: []string{"Qwen3ForCausalLM", "Qwen3Model"},
		QKNorm: true, floatInputs: true,
		activation: SiLU, theta: 10000, eps: 1e-6, headDim: 128, context: 32768,
	}, {
		Name: "qwen3_5_text", aliases: []string{"qwen3_5"}, rotatedType: "prism_hadamard_qwen35",
		architectures: []string{"Qwen3_5ForCausalLM", "Qwen3_5ForConditionalGeneration", "Qwen3_5TextModel", "Qwen3_5Model"},
		QKNorm:        true, GatedOutput: true, hybrid: true, floatInputs: true, gainOffset: 1,
		activation: SiLU, theta: 10000, eps: 1e-6, headDim: 256, rotaryShare: 0.25, context: 32768,
	}, {
		Name: "qwen3_moe", rotatedType: "prism_hadamard_qwen3_moe", architectures: []string{"Qwen3MoeForCausalLM", "Qwen3MoeModel"},
		QKNorm: true, sparse: true, floatInputs: true,
		activation: SiLU, theta: 10000, eps: 1e-6, context: 32768,
	}, {
		Name: "maple", architectures: []string{"MapleForCausalLM", "MapleModel"},
		QKNorm: true, sparse: true, renormalizes: true, windowed: true, floatInputs: true, clamp: MapleClamp,
		activation: SiLU, theta: 10000, eps: 1e-6, headDim: 128, rotaryShare: 0.5, context: 131072,
	}, {
		Name: "minicpm", architectures: []string{"MiniCPMForCausalLM"},
		scaled: true, floatInputs: true, tiedByDefault: true,
		activation: SiLU, theta: 10000, eps: 1e-6,
	}}
}

// findGraph returns the first row that agrees with both keys, where they are given.
func findGraph(modelType string, architectures []string) (Graph, error) {
	if modelType == "" && len(architectures) == 0 {
		return Graph{}, errors.New("model_type is missing")
	}
	var names []string
	for _, g := range graphs() {
		typeFits := modelType == "" || modelType == g.Name || modelType == g.rotatedType || slices.Contains(g.aliases, modelType)
		if typeFits && (len(architectures) == 0 || slices.Contains(g.architectures, architectures[0])) {
			return g, nil
		}
		names = append(names, g.Name)
	}
	return Graph{}, fmt.Errorf("the graph of model_type %q, architectures %q is not implemented; %q are",
		modelType, architectures, slices.Compact(names))
}
