package export

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// This file has what Bonsai 2 adds to a GGUF file: DeltaNet layers, and the rotation.

func (p *ggufPlan) describeHybrid() error {
	c, d := p.config, &p.config.Delta
	if d.ValueHeads == 0 {
		return nil
	}
	if d.KeyDim != d.ValueDim {
		return errors.New("it needs linear_key_head_dim and linear_value_head_dim to be equal")
	}
	recurrent := make([]bool, c.Layers)
	for i := range recurrent {
		recurrent[i] = d.Recurrent(i)
	}
	if p.draft != nil {
		recurrent = append(recurrent, false)
	}
	p.setOwn("attention.recurrent_layers", recurrent)
	p.setOwn("ssm.conv_kernel", d.Taps)
	p.setOwn("ssm.state_size", d.KeyDim)
	p.setOwn("ssm.group_count", d.KeyHeads)
	p.setOwn("ssm.time_step_rank", d.ValueHeads)
	p.setOwn("ssm.inner_size", d.ValueHeads*d.ValueDim)
	// RoPE's pairs are dealt out to time, height and width, which in text are all one position.
	pairs := int32(c.Rope.Dims / 2)
	p.setOwn("rope.dimension_sections", []int32{(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0})
	return nil
}

// hybridTensor gives a tensor of a Qwen3.5 model the form that it has in GGUF, unless it came
// from there. sharing is how many columns have one scale, before and after.
func (p *ggufPlan) hybridTensor(o output, sharing int) (output, int, error) {
	c, d := p.config, &p.config.Delta
	is := func(suffix string) bool { return strings.HasSuffix(o.name, suffix) }
	isGain := is("norm.weight") && !is(arch.Weight(arch.DeltaNorm)) || is(arch.Weight(arch.DraftEmbeddingNorm)) || is(arch.Weight(arch.DraftStateNorm))
	// tiled reorders the value heads, which have size elements each and follow skip others.
	tiled := func(skip, size int) func(int) int {
		return func(i int) int {
			if i < skip {
				return i
			}
			head := (i - skip) / size
			return skip + (head%d.KeyHeads*(d.ValueHeads/d.KeyHeads)+head/d.KeyHeads)*size + (i-skip)%size
		}
	}
	switch {
	case is(arch.DeltaLogRate):
		o.name = strings.TrimSuffix(o.name, arch.DeltaLogRate) + arch.DeltaRate
		o = o.mapped(func(x float32) float32 { return -float32(math.Exp(float64(x))) })
	case is(arch.Weight(arch.DeltaConvolution)):
		o.shape = []int{d.Channels(), d.Taps}
	case isGain && c.GainOffset != 0:
		o = o.mapped(func(x float32) float32 { return x + c.GainOffset })
	case is(arch.Weight(arch.DeltaOutput)) && d.OutOrder == arch.Grouped && d.ValueHeads != d.KeyHeads:
		if c.Rotation != nil && c.Rotation.Matrices[o.name] {
			if !c.Rotation.GroupedValues {
				return o, 0, fmt.Errorf("it needs the columns of %q in another order, and they are rotated", o.name)
			}
			break
		}
		if sharing != o.cols() { // a head moves with its scales
			sharing = gcd(sharing, d.ValueDim)
		}
		o = o.reordered(1, tiled(0, d.ValueDim))
	}
	switch {
	case d.ValueOrder == arch.Tiled:
	case is(arch.Weight(arch.DeltaQKV)), is(arch.Weight(arch.DeltaConvolution)):
		o = o.reordered(0, tiled(2*d.KeyHeads*d.KeyDim, d.ValueDim))
	case is(arch.Weight(arch.DeltaGate)):
		o = o.reordered(0, tiled(0, d.ValueDim))
	case is(arch.Weight(arch.DeltaAlpha)), is(arch.Weight(arch.DeltaBeta)), is(arch.DeltaRate), is(arch.DeltaStepBias):
		o = o.reordered(0, tiled(0, 1))
	}
	return o, sharing, nil
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// describeRotation passes on the settings, which the config has under GGUF's own keys.
func (p *ggufPlan) describeRotation() error {
	r := p.config.Rotation
	if r == nil {
		return nil
	}
	p.notef("the weights are rotated, and need a llama.cpp that reads the %s* keys; an older one, or an ollama built on it, loads the file and writes nonsense", arch.GGUFRotationPrefix)
	var config struct {
		Settings struct {
			Version   int     `json:"version"`
			Transform string  `json:"transform"`
			Axis      string  `json:"axis"`
			SignMode  string  `json:"sign_mode"`
			Widths    []int32 `json:"sign_widths"`
			Signs     []int32 `json:"sign_values"`
		} `json:"hadamard"`
	}
	if err := pyjson.Unmarshal(p.file.Config(), &config); err != nil {
		return err
	}
	var names []string
	for _, matrix := range slices.Sorted(maps.Keys(r.Matrices)) {
		name, err := p.rotatedStack(matrix)
		if err != nil {
			return err
		}
		if name == arch.Weight(arch.DraftJoin) && p.draft != nil {
			return fmt.Errorf("it cannot rotate %q", name)
		}
		if own, known := p.ggufName(name); known { // the rest belong to a draft block that is left out
			names = append(names, own)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	s, set := config.Settings, func(key string, value any) { p.set(arch.GGUFRotationPrefix+key, value) }
	set("version", s.Version)
	set("tied_output", r.TiedHead)
	set("block_size", r.Block)
	set("transform", s.Transform)
	set("axis", s.Axis)
	set("sign_mode", s.SignMode)
	set("weight_names", names)
	set("gdn_v_grouped", r.GroupedValues)
	if s.SignMode == "explicit" {
		set("sign_widths", s.Widths)
		set("sign_values", s.Signs)
	}
	if r.Embeddings {
		set("inverse_weight_names", []string{"token_embd.weight"})
	}
	return nil
}
