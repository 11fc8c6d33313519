package arch

import (
	"strconv"
	"strings"
)

// The modules outside the layers.
const (
	Embeddings = "model.embed_tokens"
	FinalNorm  = "model.norm"
	Head       = "lm_head"

	MapleEmbeddings = "model.word_embeddings" // [Canonical] turns it into Embeddings
)

// The modules of a layer, whose names follow [Layer].
const (
	MixerNorm = "input_layernorm"
	FFNNorm   = "post_attention_layernorm"

	Query     = "self_attn.q_proj"
	Key       = "self_attn.k_proj"
	Value     = "self_attn.v_proj"
	Output    = "self_attn.o_proj"
	QueryNorm = "self_attn.q_norm"
	KeyNorm   = "self_attn.k_norm"

	Gate = "mlp.gate_proj"
	Up   = "mlp.up_proj"
	Down = "mlp.down_proj"

	DeltaQKV         = "linear_attn.in_proj_qkv"
	DeltaGate        = "linear_attn.in_proj_z"
	DeltaAlpha       = "linear_attn.in_proj_a"
	DeltaBeta        = "linear_attn.in_proj_b"
	DeltaConvolution = "linear_attn.conv1d"
	DeltaNorm        = "linear_attn.norm"
	DeltaOutput      = "linear_attn.out_proj"
)

// DeltaNet's tensors that belong to no module. A GGUF file has the rate, -exp(A_log), in place of A_log.
const (
	DeltaLogRate  = "linear_attn.A_log"
	DeltaRate     = "linear_attn.A"
	DeltaStepBias = "linear_attn.dt_bias"
)

// The norm that a projection may have inside it, after the projection's name.
const (
	InputNorm         = ".rms_norm" // with use_rms_norm
	EmbedderInputNorm = ".norm"     // in BitNet-embedding
)

// The two tensors of a weight with scale groups, after the weight's name.
const (
	TritsOf  = ".trits"
	ScalesOf = ".scales"
)

// Layer returns the start of the names in a layer.
func Layer(i int) string { return "model.layers." + strconv.Itoa(i) + "." }

// Weight returns the name of a module's weight.
func Weight(module string) string { return module + ".weight" }

// Bias returns the name of a module's bias.
func Bias(module string) string { return module + ".bias" }

// Canonical undoes the prefixes that a tensor's name gains when a model is saved from
// inside a wrapper, and restores the one that it loses when saved without its head.
// It also gives the embeddings one name in every graph.
func Canonical(name string) string {
	bare := name
	for {
		first, rest, _ := strings.Cut(bare, ".")
		switch first {
		case "model", "language_model", "base_model", "_orig_mod", "module":
			bare = rest
		case "embed_tokens", "layers", "norm":
			return "model." + bare
		case "word_embeddings":
			return Embeddings + "." + rest
		case Head, "mtp", "visual", "vision_tower":
			return bare
		default:
			return name
		}
	}
}

// Unused reports whether a tensor, by its canonical name, plays no part in generating
// text: it drafts tokens, belongs to a vision tower, or is a table that is computed anew.
func Unused(name string) bool {
	first, _, _ := strings.Cut(name, ".")
	return first == "mtp" || first == "visual" || first == "vision_tower" || strings.HasSuffix(name, ".rotary_emb.inv_freq")
}
