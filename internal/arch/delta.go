package arch

import (
	"cmp"
	"errors"
	"fmt"
)

// A HeadOrder says how DeltaNet's value heads lie, when several share a key head.
type HeadOrder string

// With two key heads and four value heads, the value heads use these key heads:
const (
	Grouped HeadOrder = "grouped" // 0 0 1 1, as in Hugging Face
	Tiled   HeadOrder = "tiled"   // 0 1 0 1, as in GGUF
)

// Delta is the sizes of a hybrid's Gated DeltaNet layers.
type Delta struct {
	KeyHeads, ValueHeads int
	KeyDim, ValueDim     int
	Taps                 int // of the convolution

	// The order of the value heads in out_proj's columns, and in every other tensor.
	OutOrder, ValueOrder HeadOrder

	recurrent []bool // by layer; if nil, all but every interval-th
	interval  int
}

type deltaKeys struct {
	KeyHeads   int       `json:"linear_num_key_heads"`
	ValueHeads int       `json:"linear_num_value_heads"`
	KeyDim     int       `json:"linear_key_head_dim"`
	ValueDim   int       `json:"linear_value_head_dim"`
	Taps       int       `json:"linear_conv_kernel_dim"`
	Interval   int       `json:"full_attention_interval"`
	ValueOrder HeadOrder `json:"linear_value_head_order"`
	OutOrder   HeadOrder `json:"linear_out_head_order"`
}

// MaxTaps is the longest convolution.
const MaxTaps = 16

// Recurrent reports whether a layer is DeltaNet rather than attention.
func (d *Delta) Recurrent(layer int) bool {
	if d.recurrent != nil {
		return d.recurrent[layer]
	}
	return d.interval > 0 && (layer+1)%d.interval != 0
}

// Channels returns the width of the convolution: the queries, the keys, then the values.
func (d *Delta) Channels() int { return 2*d.KeyHeads*d.KeyDim + d.ValueHeads*d.ValueDim }

// Place returns the key head that a value head uses, and where out_proj expects its output.
func (d *Delta) Place(valueHead int) (keyHead, outHead int) {
	perKey := d.ValueHeads / d.KeyHeads
	keyHead, nth := valueHead/perKey, valueHead%perKey
	if d.ValueOrder == Tiled {
		keyHead, nth = valueHead%d.KeyHeads, valueHead/d.KeyHeads
	}
	if d.OutOrder == Tiled {
		return keyHead, nth*d.KeyHeads + keyHead
	}
	return keyHead, keyHead*perKey + nth
}

// setLayers decides the kind of each layer.
func (c *Config) setLayers(raw *configJSON) error {
	if !c.QKNorm || c.windowed { // only Qwen's graphs read these keys
		return nil
	}
	if raw.SlidingWindow && raw.LayerTypes == nil {
		return errors.New("use_sliding_window is set, and a sliding window is not implemented")
	}
	var recurrent []bool
	for _, kind := range raw.LayerTypes {
		if kind != FullAttention && (kind != LinearAttention || !c.hybrid) {
			return fmt.Errorf("layer_types has %q, which is not implemented for %s", kind, c.Name)
		}
		recurrent = append(recurrent, kind == LinearAttention)
	}
	if !c.hybrid {
		return nil
	}
	if recurrent != nil && len(recurrent) != c.Layers {
		return fmt.Errorf("layer_types has %d entries for %d layers", len(recurrent), c.Layers)
	}
	k := raw.deltaKeys
	d := Delta{
		KeyHeads: cmp.Or(k.KeyHeads, 16), ValueHeads: cmp.Or(k.ValueHeads, 32), KeyDim: cmp.Or(k.KeyDim, 128), ValueDim: cmp.Or(k.ValueDim, 128),
		Taps: cmp.Or(k.Taps, 4), ValueOrder: cmp.Or(k.ValueOrder, Grouped), recurrent: recurrent, interval: cmp.Or(k.Interval, 4),
	}
	d.OutOrder = cmp.Or(k.OutOrder, d.ValueOrder)
	if c.Rotation != nil && c.Rotation.GroupedValues {
		d.OutOrder = Grouped
	}
	c.Delta = d
	return d.check()
}

func (d *Delta) check() error {
	for _, order := range []HeadOrder{d.ValueOrder, d.OutOrder} {
		if order != Grouped && order != Tiled {
			return fmt.Errorf("the order of the value heads is %q, not %q or %q", order, Grouped, Tiled)
		}
	}
	err := checkRanges(
		size{"linear_num_key_heads", d.KeyHeads, maxHeads}, size{"linear_num_value_heads", d.ValueHeads, maxHeads},
		size{"linear_key_head_dim", d.KeyDim, maxHeadDim}, size{"linear_value_head_dim", d.ValueDim, maxHeadDim},
		size{"linear_conv_kernel_dim", d.Taps, MaxTaps}, size{"full_attention_interval", d.interval, maxSize},
	)
	if err == nil && d.ValueHeads%d.KeyHeads != 0 {
		return fmt.Errorf("linear_num_value_heads (%d) is not a multiple of linear_num_key_heads (%d)", d.ValueHeads, d.KeyHeads)
	}
	return err
}
