package arch

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// Experts is a mixture of experts, which takes the place of every layer's feed-forward block:
//
//	r = router(h), in floats
//	w = softmax over the Used largest of r
//	y = sum of w[e] * down[e](silu(min(gate[e](h), clamp)) * max(-clamp, min(up[e](h), clamp)))
type Experts struct {
	Count int // in a layer; 0 if the model has none
	Used  int // for each token
	FFN   int // the width of one

	clamps []float32 // one for each layer, or one for all
}

// Clamp returns the limit on gate and up in a layer's experts, or 0 if there is none.
func (e *Experts) Clamp(layer int) float32 { return e.clamps[min(layer, len(e.clamps)-1)] }

// HasClamps reports whether any layer has one.
func (e *Experts) HasClamps() bool {
	return slices.ContainsFunc(e.clamps, func(limit float32) bool { return limit > 0 })
}

// MapleClamp is a constant in Maple's own code, so its configs do not have it.
const MapleClamp = 7

const maxExperts = 1 << 16

// ErrExpertsUsed is the cause given for a config that uses more experts than it has.
var ErrExpertsUsed = errors.New("more experts are used than exist")

// Router is the module of a layer that scores its experts. It is dense, of shape [Count, Hidden].
const Router = "mlp.gate"

// The modules of an expert, whose names follow [Expert].
const (
	ExpertGate = "gate_proj"
	ExpertUp   = "up_proj"
	ExpertDown = "down_proj"
)

// allExperts starts the names of a layer's experts. Followed directly by a module, it names a
// stack of that module's matrices, as GGUF has them. A .trit file has no stacks.
const allExperts = "mlp.experts."

// Expert returns the start of the names in an expert, which follows [Layer].
func Expert(i int) string { return allExperts + strconv.Itoa(i) + "." }

var (
	expertName = regexp.MustCompile(`^(.*\.mlp\.experts\.)(0|[1-9]\d{0,8})\.(.+)$`)
	stackName  = regexp.MustCompile(`^(.*\.)mlp\.experts\.([a-z].*)$`)
)

// StackOf returns the number of the expert that a tensor belongs to, and the tensor's name without it.
func StackOf(tensor string) (stack string, expert int, ok bool) {
	match := expertName.FindStringSubmatch(tensor)
	if match == nil {
		return "", 0, false
	}
	expert, _ = strconv.Atoi(match[2]) // at most nine digits
	return match[1] + match[3], expert, true
}

// AnyExpert returns the name of an expert's tensor with * in place of the expert's number.
func AnyExpert(tensor string) (pattern string, isExpert bool) {
	match := expertName.FindStringSubmatch(tensor)
	if match == nil {
		return "", false
	}
	return match[1] + "*." + match[3], true
}

// IsStack reports whether a name is that of all of a layer's experts at once.
func IsStack(name string) bool { return stackName.MatchString(name) }

// InStack is the reverse of StackOf.
func InStack(stack string, expert int) string {
	match := stackName.FindStringSubmatch(stack)
	return match[1] + Expert(expert) + match[2]
}

// ExpertShape returns the shape of the weight of one of an expert's modules.
func (c *Config) ExpertShape(module string) []int {
	if module == ExpertDown {
		return []int{c.Hidden, c.Experts.FFN}
	}
	return []int{c.Experts.FFN, c.Hidden}
}

type expertKeys struct {
	Count      int       `json:"num_experts"`
	LocalCount int       `json:"num_local_experts"` // as transformers 5 saves it
	Used       int       `json:"num_experts_per_tok"`
	FFN        int       `json:"moe_intermediate_size"`
	Clamps     []float32 `json:"swiglu_clamp"`

	// Other ways to route, from these two families and the ones that they derive from.
	Renormalize   *bool    `json:"norm_topk_prob"`
	Scale         *float64 `json:"routed_scaling_factor"`
	Score         string   `json:"score_function"`
	Scoring       string   `json:"scoring_func"`
	Bias          bool     `json:"moe_router_enable_expert_bias"`
	Groups        int      `json:"n_group"`
	Shared        int      `json:"num_shared_experts"`
	NShared       int      `json:"n_shared_experts"`
	DenseLayers   []int    `json:"mlp_only_layers"`
	FirstDense    int      `json:"first_k_dense_replace"`
	SparseStep    *int     `json:"decoder_sparse_step"`
	SharedFFNSize int      `json:"shared_expert_intermediate_size"`
}

func (c *Config) setExperts(raw *configJSON) error {
	if !c.sparse {
		return nil
	}
	var keys expertKeys
	if err := pyjson.Unmarshal(raw.text, &keys); err != nil {
		return err
	}
	e := &c.Experts
	e.Count = cmp.Or(keys.Count, keys.LocalCount)
	e.Used = keys.Used
	e.FFN = keys.FFN
	err := checkRanges(
		size{"num_experts", e.Count, maxExperts},
		size{"num_experts_per_tok", e.Used, maxSize},
		size{"moe_intermediate_size", e.FFN, maxSize},
	)
	switch {
	case err != nil:
		return err
	case keys.LocalCount != 0 && keys.LocalCount != e.Count:
		return fmt.Errorf("num_experts is %d, but num_local_experts is %d", e.Count, keys.LocalCount)
	case e.Used > e.Count:
		return fmt.Errorf("%w: num_experts_per_tok is %d, and num_experts is %d", ErrExpertsUsed, e.Used, e.Count)
	case c.Activation != SiLU:
		return fmt.Errorf("hidden_act %q is not implemented for experts; silu is", c.Activation)
	case c.MLPBias:
		return errors.New("mlp_bias is not implemented for experts")
	}
	c.FFN = cmp.Or(c.FFN, e.FFN) // nothing has that width, so a config need not give it
	return cmp.Or(keys.checkRouting(c.renormalizes), c.setClamps(keys.Clamps))
}

// checkRouting refuses every way to route but that of [Experts].
func (k *expertKeys) checkRouting(renormalizesByDefault bool) error {
	const softmax = "softmax"
	for _, option := range []struct {
		key     string
		differs bool
		needed  string
	}{
		{"norm_topk_prob", !*cmp.Or(k.Renormalize, &renormalizesByDefault), "true"},
		{"routed_scaling_factor", k.Scale != nil && *k.Scale != 1, "1"},
		{"score_function", cmp.Or(k.Score, softmax) != softmax, softmax},
		{"scoring_func", cmp.Or(k.Scoring, softmax) != softmax, softmax},
		{"moe_router_enable_expert_bias", k.Bias, "false"},
		{"n_group", k.Groups > 1, "1"},
		{"num_shared_experts", k.Shared != 0, "0"},
		{"n_shared_experts", k.NShared != 0, "0"},
		{"shared_expert_intermediate_size", k.SharedFFNSize != 0, "0"},
		{"mlp_only_layers", len(k.DenseLayers) > 0, "empty"},
		{"first_k_dense_replace", k.FirstDense != 0, "0"},
		{"decoder_sparse_step", k.SparseStep != nil && *k.SparseStep != 1, "1"},
	} {
		if option.differs {
			return fmt.Errorf("%s is not %s, and that way of routing to experts is not implemented", option.key, option.needed)
		}
	}
	return nil
}

func (c *Config) setClamps(given []float32) error {
	invalid := func(limit float32) bool { return !(limit >= 0 && isFinite(float64(limit))) }
	switch {
	case given == nil:
		c.Experts.clamps = []float32{c.clamp}
	case len(given) != c.Layers || slices.ContainsFunc(given, invalid):
		return fmt.Errorf("swiglu_clamp needs a finite number of at least 0 for each of the %d layers", c.Layers)
	default:
		c.Experts.clamps = given
	}
	return nil
}
