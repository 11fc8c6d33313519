package arch

import (
	"fmt"
	"strings"
)

// Qwen3.5's draft block guesses the next token from a token t, and from the model's output s at the position before:
//
//	x = DraftJoin(DraftEmbeddingNorm(embedding(t)) followed by DraftStateNorm(s))
//	logits = head(DraftNorm(DraftLayer(x)))
//
// A file has the block if it has DraftJoin. Its config does not tell, since conversion may have left the block out.
const (
	DraftJoin          = draftPrefix + "fc"
	DraftEmbeddingNorm = draftPrefix + "pre_fc_norm_embedding"
	DraftStateNorm     = draftPrefix + "pre_fc_norm_hidden"
	DraftLayer         = draftPrefix + "layers.0." // starts the names in a layer with attention, as [Layer] does

	// Without these, the block uses the model's FinalNorm, Embeddings and Head.
	DraftNorm       = draftPrefix + "norm"
	DraftEmbeddings = draftPrefix + "embed_tokens"
	DraftHead       = draftPrefix + "lm_head"

	draftPrefix = "mtp."
)

// Fine follows the name of a draft block's module whose weight was not ternary. That weight is
// stored as the sum of two matrices with scale groups: the module's own, and this module's.
const Fine = ".fine"

// IsDraft reports whether a tensor, by its canonical name, belongs to a draft block.
func IsDraft(name string) bool { return strings.HasPrefix(name, draftPrefix) }

// MayDraft reports whether the graph can have a draft block.
func (g *Graph) MayDraft() bool { return g.hybrid }

// A DraftModule is one part of a draft block.
type DraftModule struct {
	Name     string
	Shape    []int // of its weight
	Optional bool
}

// DraftModules returns all that a draft block may have.
func (c *Config) DraftModules() []DraftModule {
	queries := c.Heads * c.HeadDim
	keys := c.KVHeads * c.HeadDim
	needed := func(name string, shape ...int) DraftModule { return DraftModule{Name: name, Shape: shape} }
	optional := func(name string, shape ...int) DraftModule {
		return DraftModule{Name: name, Shape: shape, Optional: true}
	}
	return []DraftModule{
		needed(DraftJoin, c.Hidden, 2*c.Hidden),
		needed(DraftEmbeddingNorm, c.Hidden),
		needed(DraftStateNorm, c.Hidden),
		needed(DraftLayer+MixerNorm, c.Hidden),
		needed(DraftLayer+Query, 2*queries, c.Hidden), // each head has its gate beside it
		needed(DraftLayer+Key, keys, c.Hidden),
		needed(DraftLayer+Value, keys, c.Hidden),
		needed(DraftLayer+QueryNorm, c.HeadDim),
		needed(DraftLayer+KeyNorm, c.HeadDim),
		needed(DraftLayer+Output, c.Hidden, queries),
		needed(DraftLayer+FFNNorm, c.Hidden),
		needed(DraftLayer+Gate, c.FFN, c.Hidden),
		needed(DraftLayer+Up, c.FFN, c.Hidden),
		needed(DraftLayer+Down, c.Hidden, c.FFN),
		optional(DraftNorm, c.Hidden),
		optional(DraftEmbeddings, c.Vocab, c.Hidden),
		optional(DraftHead, c.Vocab, c.Hidden),
	}
}

// ggufDraftModules are those that GGUF puts in the draft block's layer, beside a layer's usual ones.
var ggufDraftModules = map[string]string{
	"nextn.eh_proj":          DraftJoin,
	"nextn.enorm":            DraftEmbeddingNorm,
	"nextn.hnorm":            DraftStateNorm,
	"nextn.shared_head_norm": DraftNorm,
	"nextn.embed_tokens":     DraftEmbeddings,
	"nextn.shared_head_head": DraftHead,
}

// DraftFromGGUF is FromGGUF for a tensor of the draft block, given what follows blk.N. in its name.
// A name that it does not know stays as it is, inside DraftLayer.
func (d Dialect) DraftFromGGUF(inLayer string) string {
	if module, known := ggufDraftModules[strings.TrimSuffix(inLayer, Weight(""))]; known {
		return Weight(module)
	}
	if name, known := d.FromGGUF("blk.0." + inLayer); known {
		inLayer = strings.TrimPrefix(name, Layer(0))
	}
	return DraftLayer + inLayer
}

// DraftToGGUF is ToGGUF for a tensor of the draft block, which GGUF has as the layer after the last.
func (d Dialect) DraftToGGUF(name string, layers int) (string, bool) {
	if inLayer, found := strings.CutPrefix(name, DraftLayer); found {
		return d.ToGGUF(Layer(layers) + inLayer)
	}
	for own, module := range ggufDraftModules {
		if name == Weight(module) {
			return fmt.Sprintf("blk.%d.%s", layers, Weight(own)), true
		}
	}
	return "", false
}
