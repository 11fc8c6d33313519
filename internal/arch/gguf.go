package arch

import (
	"maps"
	"strings"
)

// GGUFRotationPrefix starts the GGUF keys that a config's hadamard object holds.
const GGUFRotationPrefix = "prism.hadamard."

// A Dialect is one of GGUF's architectures: the graph that a
// general.architecture stands for, and its names for the tensors.
type Dialect struct {
	Name             string // the general.architecture
	ModelType, Class string
	Activation       Activation // if nothing in the file says otherwise

	InterleavedQK bool // q and k rows are ordered to rotate adjacent pairs
	AlwaysTied    bool // the head is the embeddings, whatever else the file holds
	HasExperts    bool

	ownModules map[string]string // those of a layer that not every dialect has
	ownTensors map[string]string // likewise, but they belong to no module
}

// Dialects returns the architectures that tritc knows.
func Dialects() []Dialect {
	qwen3 := map[string]string{"attn_q_norm": QueryNorm, "attn_k_norm": KeyNorm}
	qwen35 := map[string]string{
		"post_attention_norm": FFNNorm, "attn_qkv": DeltaQKV, "attn_gate": DeltaGate, "ssm_alpha": DeltaAlpha, "ssm_beta": DeltaBeta,
		"ssm_conv1d": DeltaConvolution, "ssm_norm": DeltaNorm, "ssm_out": DeltaOutput,
	}
	maps.Copy(qwen35, qwen3)
	experts := map[string]string{
		"ffn_gate_inp": Router, "ffn_gate_exps": allExperts + ExpertGate, "ffn_up_exps": allExperts + ExpertUp, "ffn_down_exps": allExperts + ExpertDown,
	}
	maps.Copy(experts, qwen3)
	for short, module := range ggufProjections { // BitNet-embedding
		qwen3[short+"_norm_in"] = module + EmbedderInputNorm
	}
	return []Dialect{
		{Name: "llama", ModelType: "llama", Class: "LlamaForCausalLM", Activation: SiLU, InterleavedQK: true},
		{Name: "bitnet", ModelType: "bitnet", Class: "BitNetForCausalLM", Activation: SiLU, AlwaysTied: true},
		{Name: "bitnet-b1.58", ModelType: "bitnet", Class: "BitNetForCausalLM", Activation: ReLU2},
		{Name: "bitnet-25", ModelType: "bitnet", Class: "BitNetForCausalLM", Activation: ReLU2},
		{Name: "qwen3", ModelType: "qwen3", Class: "Qwen3ForCausalLM", Activation: SiLU, ownModules: qwen3},
		{Name: "qwen35", ModelType: "qwen3_5_text", Class: "Qwen3_5ForCausalLM", Activation: SiLU, ownModules: qwen35, ownTensors: map[string]string{"ssm_a": DeltaRate, "ssm_dt.bias": DeltaStepBias}},
		{Name: "qwen3moe", ModelType: "qwen3_moe", Class: "Qwen3MoeForCausalLM", Activation: SiLU, HasExperts: true, ownModules: experts},
		{Name: "maple", ModelType: "maple", Class: "MapleForCausalLM", Activation: SiLU, HasExperts: true, ownModules: experts},
		{Name: "minicpm", ModelType: "minicpm", Class: "MiniCPMForCausalLM", Activation: SiLU, InterleavedQK: true},
	}
}

// FindDialect returns the dialect of a general.architecture.
func FindDialect(name string) (Dialect, bool) {
	for _, d := range Dialects() {
		if d.Name == name {
			return d, true
		}
	}
	return Dialect{}, false
}

// GGUFSizeKeys pairs a dialect's metadata keys, without its name, with the keys of a config.
func GGUFSizeKeys() [][2]string {
	return [][2]string{
		{"vocab_size", "vocab_size"},
		{"context_length", "max_position_embeddings"},
		{"embedding_length", "hidden_size"},
		{"feed_forward_length", "intermediate_size"},
		{"block_count", "num_hidden_layers"},
		{"attention.head_count", "num_attention_heads"},
		{"attention.head_count_kv", "num_key_value_heads"},
		{"attention.key_length", "head_dim"},
	}
}

// The modules that every dialect has, by their GGUF names.
var (
	ggufModelModules = map[string]string{"token_embd": Embeddings, "output_norm": FinalNorm, "output": Head}
	ggufProjections  = map[string]string{
		"attn_q": Query, "attn_k": Key, "attn_v": Value, "attn_output": Output, "ffn_gate": Gate, "ffn_up": Up, "ffn_down": Down,
	}
	ggufNorms = map[string]string{
		"attn_norm": MixerNorm, "ffn_norm": FFNNorm, "attn_sub_norm": "self_attn.attn_sub_norm", "ffn_sub_norm": "mlp.ffn_sub_norm",
	}
	ggufKinds = map[string]string{"weight": "weight", "bias": "bias", "scale": "weight_scale"}

	// 1bitLLM has other names for the sub-norms.
	subNormAliases = strings.NewReplacer("self_attn.inner_attn_ln", "self_attn.attn_sub_norm", "mlp.ffn_layernorm", "mlp.ffn_sub_norm")
)

// FromGGUF returns the Hugging Face name of a tensor, and reports whether the dialect has such a tensor.
// A stack of experts gets the name that [StackOf] gives to each of them.
func (d Dialect) FromGGUF(name string) (string, bool) {
	return d.translate(name, "blk.", "model.layers.", func(names map[string]string, key string) string { return names[key] })
}

// ToGGUF is the reverse of FromGGUF. The name must be [Canonical].
func (d Dialect) ToGGUF(name string) (string, bool) {
	return d.translate(subNormAliases.Replace(name), "model.layers.", "blk.", func(names map[string]string, value string) string {
		for key := range names {
			if names[key] == value {
				return key
			}
		}
		return ""
	})
}

// translate rewrites a name's layer, module and kind, looking each up in one direction or the other.
func (d Dialect) translate(name, fromLayer, toLayer string, lookUp func(map[string]string, string) string) (string, bool) {
	prefix, tables := "", []map[string]string{ggufModelModules}
	if rest, inLayer := strings.CutPrefix(name, fromLayer); inLayer {
		var index string
		if index, name, _ = strings.Cut(rest, "."); index == "" || strings.Trim(index, "0123456789") != "" {
			return "", false
		}
		prefix, tables = toLayer+index+".", []map[string]string{d.ownModules, ggufProjections, ggufNorms}
		if whole := lookUp(d.ownTensors, name); whole != "" {
			return prefix + whole, true
		}
	}
	dot := strings.LastIndexByte(name, '.')
	kind := lookUp(ggufKinds, name[dot+1:])
	if dot < 0 || kind == "" {
		return "", false
	}
	for _, modules := range tables {
		if module := lookUp(modules, name[:dot]); module != "" {
			return prefix + module + "." + kind, true
		}
	}
	return "", false
}

// Lists reports whether the rotation names a matrix, among its weights or as the embeddings.
func (r *Rotation) Lists(name string) bool {
	return r.Matrices[name] || r.Embeddings && name == Weight(Embeddings)
}

// IsEmbedderNorm reports whether a tensor is one that only BitNet-embedding has: the norm inside q_proj.
func IsEmbedderNorm(name string) bool {
	return strings.HasSuffix(name, Weight(Query+EmbedderInputNorm))
}
