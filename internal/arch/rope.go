package arch

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
)

// Rope is a checked rope_parameters, or the older rope_scaling.
type Rope struct {
	Dims int `json:"-"` // how many of a head's values turn, from its first on

	Type            string   `json:"rope_type"`
	OldType         string   `json:"type"`
	Theta           *float64 `json:"rope_theta"`
	RotaryShare     *float64 `json:"partial_rotary_factor"`
	Factor          float64  `json:"factor"`
	OriginalContext float64  `json:"original_max_position_embeddings"`
	Magnitude       float64  `json:"attention_factor"` // multiplies every cosine and sine

	// llama3
	LowFactor  float64 `json:"low_freq_factor"`
	HighFactor float64 `json:"high_freq_factor"`

	// yarn
	BetaFast     float64 `json:"beta_fast"`
	BetaSlow     float64 `json:"beta_slow"`
	Truncate     *bool   `json:"truncate"`
	MScale       float64 `json:"mscale"`
	MScaleAllDim float64 `json:"mscale_all_dim"`

	// longrope
	ShortFactors []float32 `json:"short_factor"`
	LongFactors  []float32 `json:"long_factor"`
}

type ropeKeys struct {
	Rope            Rope     `json:"rope_parameters"`
	Scaling         Rope     `json:"rope_scaling"`
	Theta           *float64 `json:"rope_theta"`
	RotaryShare     *float64 `json:"partial_rotary_factor"`
	OriginalContext float64  `json:"original_max_position_embeddings"`
}

// setRope merges the old and new keys as transformers does.
func (c *Config) setRope(raw *configJSON) error {
	keys, r := &raw.ropeKeys, &c.Rope
	if *r = keys.Scaling; reflect.ValueOf(*r).IsZero() {
		*r = keys.Rope
	}
	r.Type = cmp.Or(r.Type, r.OldType, "default")
	r.Theta = cmp.Or(r.Theta, keys.Theta, &c.theta)
	r.OriginalContext = cmp.Or(keys.OriginalContext, r.OriginalContext, float64(c.Context))

	defaultShare := cmp.Or(c.rotaryShare, 1)
	share := *cmp.Or(r.RotaryShare, keys.RotaryShare, &defaultShare)
	switch {
	case share != 1 && c.rotaryShare == 0:
		return fmt.Errorf("partial_rotary_factor %v is not implemented for %s", share, c.Name)
	case !(share > 0 && share <= 1):
		return fmt.Errorf("partial_rotary_factor is out of range (%v)", share)
	case !(*r.Theta >= 1 && isFinite(*r.Theta)):
		return fmt.Errorf("rope_theta is out of range (%v)", *r.Theta)
	}
	if r.Dims = int(float64(c.HeadDim) * share); r.Dims%2 != 0 || r.Dims == 0 {
		return fmt.Errorf("head_dim (%d) must be even, and so must the part of it that RoPE turns", c.HeadDim)
	}
	if err := r.complete(float64(c.Context)); err != nil {
		return fmt.Errorf("RoPE type %q %w", r.Type, err)
	}
	if r.Type == "dynamic" { // it starts to stretch where max_position_embeddings ends
		c.Context = int(min(float64(c.Context)*r.Factor, maxSize))
	}
	return nil
}

// complete checks the keys that the type uses, and works out their defaults.
func (r *Rope) complete(context float64) error {
	given := r.Magnitude
	r.Magnitude = 1
	switch r.Type {
	case "default":
		return nil
	case "linear":
	case "llama3":
		if !(r.LowFactor > 0 && r.HighFactor >= r.LowFactor && isFinite(r.HighFactor)) {
			return errors.New("needs low_freq_factor, and a high_freq_factor that is no smaller")
		}
	case "dynamic":
		if r.OriginalContext = context; r.Dims == 2 {
			return errors.New("needs a head of more than two values")
		}
	case "yarn":
		r.Factor, r.BetaFast, r.BetaSlow = cmp.Or(r.Factor, context/r.OriginalContext), cmp.Or(r.BetaFast, 32), cmp.Or(r.BetaSlow, 1)
		r.Magnitude = cmp.Or(given, r.yarnMagnitude())
		if low, high := r.yarnRamp(); !isFinite(low) || !isFinite(high) {
			return errors.New("needs a positive beta_fast and beta_slow, and a rope_theta over 1")
		}
	case "longrope":
		r.Factor = max(1, cmp.Or(r.Factor, context/r.OriginalContext))
		r.Magnitude = cmp.Or(given, math.Sqrt(1+math.Log(r.Factor)/math.Log(r.OriginalContext)))
		outOfRange := func(f float32) bool { return !(f >= 1e-3 && isFinite(float64(f))) }
		for _, factors := range [][]float32{r.ShortFactors, r.LongFactors} {
			if len(factors) != r.Dims/2 || slices.ContainsFunc(factors, outOfRange) {
				return fmt.Errorf("needs %d positive numbers in short_factor, and as many in long_factor", r.Dims/2)
			}
		}
	default:
		return errors.New("is not implemented; default, linear, llama3, yarn, dynamic and longrope are")
	}
	switch {
	case !(r.Factor >= 1 && isFinite(r.Factor)):
		return errors.New("needs a factor of at least 1")
	case !(r.OriginalContext >= 1 && r.OriginalContext <= maxSize):
		return errors.New("needs a positive original_max_position_embeddings")
	case !(r.Magnitude > 0 && isFinite(r.Magnitude)):
		return errors.New("needs a positive attention_factor")
	}
	return nil
}

func (r *Rope) yarnMagnitude() float64 {
	at := func(weight float64) float64 { return 1 + float64(0.1*weight*math.Log(r.Factor)) }
	if r.MScale != 0 && r.MScaleAllDim != 0 {
		return at(r.MScale) / at(r.MScaleAllDim)
	}
	return at(1)
}

// yarnRamp returns the last pair that keeps its frequency, and the first that is slowed in full.
func (r *Rope) yarnRamp() (low, high float64) {
	pairThatTurns := func(times float64) float64 {
		return float64(r.Dims) * math.Log(r.OriginalContext/(times*2*math.Pi)) / (2 * math.Log(*r.Theta))
	}
	low, high = pairThatTurns(r.BetaFast), pairThatTurns(r.BetaSlow)
	if r.Truncate == nil || *r.Truncate {
		low, high = math.Floor(low), math.Ceil(high)
	}
	if low, high = max(low, 0), min(high, float64(r.Dims-1)); low == high {
		high += 0.001
	}
	return low, high
}

// Reach reduces a sequence's length to what its frequencies depend on. Only dynamic
// and longrope depend on it at all, and only past the original context; elsewhere it is 0.
func (r *Rope) Reach(length int) int {
	switch {
	case float64(length) <= r.OriginalContext:
	case r.Type == "dynamic":
		return length
	case r.Type == "longrope":
		return int(r.OriginalContext) + 1
	}
	return 0
}

// Frequencies fills dst, of length Dims/2, with each pair's angle per position.
func (r *Rope) Frequencies(dst []float32, reach int) {
	theta := *r.Theta
	if r.Type == "dynamic" && reach > 0 {
		stretch := float64(r.Factor*float64(reach)/r.OriginalContext) - (r.Factor - 1)
		theta *= math.Pow(stretch, float64(r.Dims)/float64(r.Dims-2))
	}
	for j := range dst {
		// Transformers rounds each of these steps to float32, and late positions magnify the difference.
		exponent := float32(2*j) / float32(r.Dims)
		f := float64(1 / float32(math.Pow(theta, float64(exponent))))
		dst[j] = float32(r.slow(f, j, reach))
	}
}

// slow applies the type's scaling to the frequency f of pair j.
func (r *Rope) slow(f float64, j, reach int) float64 {
	var kept float64 // the share of it that is not slowed
	switch turns := r.OriginalContext * f / (2 * math.Pi); {
	case r.Type == "longrope" && reach > 0:
		return f / float64(r.LongFactors[j])
	case r.Type == "longrope":
		return f / float64(r.ShortFactors[j])
	case r.Type == "linear", r.Type == "llama3" && turns <= r.LowFactor:
		kept = 0
	case r.Type == "llama3" && turns < r.HighFactor:
		kept = (turns - r.LowFactor) / (r.HighFactor - r.LowFactor)
	case r.Type == "yarn":
		low, high := r.yarnRamp()
		kept = 1 - min(max((float64(j)-low)/(high-low), 0), 1)
	default:
		return f
	}
	return (1-kept)*f/r.Factor + float64(kept*f)
}
