package arch

import (
	"errors"
	"fmt"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// The kinds of layer, by their names in layer_types.
const (
	FullAttention    = "full_attention"
	SlidingAttention = "sliding_attention"
	LinearAttention  = "linear_attention"
)

// Window returns how many positions a token sees in a layer, its own included, or 0 if it sees all.
func (c *Config) Window(layer int) int {
	if c.windows == nil {
		return 0
	}
	return c.windows[layer]
}

// HasRope reports whether a layer's attention rotates its queries and keys. In Maple, only one with a window does.
func (c *Config) HasRope(layer int) bool { return !c.windowed || c.Window(layer) > 0 }

// setWindows reads Maple's pattern of layers.
func (c *Config) setWindows(raw *configJSON) error {
	if !c.windowed {
		return nil
	}
	keys := struct {
		Window       int  `json:"sliding_window"`
		NoGlobalRope bool `json:"nope_on_global_attention"`
		QKNorm       bool `json:"use_qk_norm"`
		RMSNorm      bool `json:"use_rmsnorm"`
	}{NoGlobalRope: true, QKNorm: true, RMSNorm: true}
	switch err := pyjson.Unmarshal(raw.text, &keys); {
	case err != nil:
		return err
	case !keys.NoGlobalRope:
		return errors.New("nope_on_global_attention is false, which is not implemented")
	case !keys.QKNorm:
		return errors.New("use_qk_norm is false, which is not implemented")
	case !keys.RMSNorm:
		return errors.New("use_rmsnorm is false, which is not implemented")
	case len(raw.LayerTypes) != c.Layers:
		return fmt.Errorf("layer_types has %d entries for %d layers", len(raw.LayerTypes), c.Layers)
	}
	c.windows = make([]int, c.Layers)
	for layer, kind := range raw.LayerTypes {
		switch kind {
		case FullAttention:
		case SlidingAttention:
			if err := checkRanges(size{"sliding_window", keys.Window, maxSize}); err != nil {
				return err
			}
			c.windows[layer] = keys.Window
		default:
			return fmt.Errorf("layer_types has %q, which is not implemented for %s", kind, c.Name)
		}
	}
	return nil
}
