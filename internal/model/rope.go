package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"
)

// A ropeConfig is rope_parameters, or the older rope_scaling.
type ropeConfig struct {
	Type            string   `json:"rope_type"`
	OldType         string   `json:"type"`
	Theta           *float64 `json:"rope_theta"`
	RotaryShare     *float64 `json:"partial_rotary_factor"`
	Factor          float64  `json:"factor"`
	LowFactor       float64  `json:"low_freq_factor"`
	HighFactor      float64  `json:"high_freq_factor"`
	OriginalContext float64  `json:"original_max_position_embeddings"`
}

// rope merges the old and new keys as transformers does.
func (raw *configJSON) rope(defaultTheta float64) (ropeConfig, error) {
	var r ropeConfig
	if raw.RopeScaling != nil && *raw.RopeScaling != r {
		r = *raw.RopeScaling
	} else if raw.Rope != nil {
		r = *raw.Rope
	}
	r.Type = cmp.Or(r.Type, r.OldType, "default")
	r.Theta = cmp.Or(r.Theta, raw.Theta, &defaultTheta)
	r.OriginalContext = cmp.Or(r.OriginalContext, float64(raw.Context))

	switch share := cmp.Or(r.RotaryShare, raw.RotaryShare); {
	case share != nil && *share != 1:
		return r, fmt.Errorf("partial_rotary_factor %v is not implemented", *share)
	case *r.Theta < 1 || *r.Theta > math.MaxFloat32:
		return r, fmt.Errorf("rope_theta is out of range (%v)", *r.Theta)
	case r.Type == "default":
	case r.Type != "linear" && r.Type != "llama3":
		return r, fmt.Errorf("RoPE type %q is not implemented; default, linear and llama3 are", r.Type)
	case r.Factor < 1:
		return r, fmt.Errorf("RoPE type %q needs a factor of at least 1", r.Type)
	case r.Type == "llama3" && (r.LowFactor <= 0 || r.HighFactor < r.LowFactor || r.OriginalContext <= 0):
		return r, errors.New(`RoPE type "llama3" needs low_freq_factor, a high_freq_factor that is no smaller, and original_max_position_embeddings`)
	}
	return r, nil
}

// frequencies returns the angle per position of each pair in a head.
func (r ropeConfig) frequencies(headDim int) []float32 {
	frequencies := make([]float32, headDim/2)
	for j := range frequencies {
		// Transformers rounds each of these steps to float32, and late positions magnify the difference.
		exponent := float32(2*j) / float32(headDim)
		f := float64(1 / float32(math.Pow(*r.Theta, float64(exponent))))
		turns := r.OriginalContext * f / (2 * math.Pi)
		switch {
		case r.Type == "linear", r.Type == "llama3" && turns <= r.LowFactor:
			f /= r.Factor
		case r.Type == "llama3" && turns < r.HighFactor:
			kept := (turns - r.LowFactor) / (r.HighFactor - r.LowFactor)
			f = (1-kept)*f/r.Factor + float64(kept*f)
		}
		frequencies[j] = float32(f)
	}
	return frequencies
}

// sincos sums the Taylor series without fused operations.
// The last bit of math.Sincos differs between architectures.
func sincos(angle float32) (sin, cos float32) {
	x := float64(angle)
	x -= float64(math.Round(x/(2*math.Pi)) * (2 * math.Pi))
	square, s, c := float64(x*x), 1.0, 1.0
	for n := 24.0; n > 0; n -= 2 {
		s = 1 - float64(s*(square/(n*(n+1))))
		c = 1 - float64(c*(square/(n*(n-1))))
	}
	return float32(s * x), float32(c)
}
