package gguf

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// describeExperts carries over a mixture's sizes, and refuses any routing but the one that a config can describe.
func (m *importer) describeExperts() error {
	if !m.arch.HasExperts {
		return nil
	}
	size := func(key string) int { return m.meta.integer(m.prefix+key, 0) }
	count, used := size("expert_count"), size("expert_used_count")
	switch {
	case count == 0 || used == 0:
		return fmt.Errorf("%sexpert_count or expert_used_count is missing", m.prefix)
	case used > count:
		return fmt.Errorf("%w: %sexpert_used_count is %d, and expert_count is %d", arch.ErrExpertsUsed, m.prefix, used, count)
	}
	const softmax = 1 // and 0 is unset
	scale := m.meta.float(m.prefix+"expert_weights_scale", 1)
	for _, option := range []struct {
		key     string
		differs bool
	}{
		{"expert_gating_func", size("expert_gating_func") > softmax},
		{"expert_weights_norm", !get(m.meta, m.prefix+"expert_weights_norm", true)},
		{"expert_weights_scale", scale != 1 && scale != 0},
		{"expert_group_count", size("expert_group_count") > 1},
		{"expert_shared_count", size("expert_shared_count") > 0},
		{"leading_dense_block_count", size("leading_dense_block_count") > 0},
	} {
		if key := m.prefix + option.key; option.differs {
			return fmt.Errorf("%s is %v, and that way of routing to experts is not implemented", key, m.meta.values[key])
		}
	}
	m.config["num_experts"] = count
	m.config["num_experts_per_tok"] = used
	m.config["moe_intermediate_size"] = m.expertWidth()
	m.config["norm_topk_prob"] = true
	return nil
}

func (m *importer) expertWidth() int {
	size := func(key string) int { return m.meta.integer(m.prefix+key, 0) }
	return cmp.Or(size("expert_feed_forward_length"), size("feed_forward_length")/size("expert_used_count"))
}

// describeMaple carries over each layer's window and clamp.
func (m *importer) describeMaple() error {
	if m.arch.Name != "maple" {
		return nil
	}
	layers := m.meta.integer(m.prefix+"block_count", 0)
	if layers < 1 || layers > len(m.Tensors) {
		return fmt.Errorf("%sblock_count is %d, for %d tensors", m.prefix, layers, len(m.Tensors))
	}
	kinds, err := m.windowKinds(layers)
	if err != nil {
		return err
	}
	m.config["layer_types"] = kinds
	m.config["sliding_window"] = m.meta.integer(m.prefix+"attention.sliding_window", 0)
	m.config["nope_on_global_attention"] = true
	return m.describeClamps(layers)
}

// windowKinds reads a flag for each layer, or else a period whose last layer sees everything.
func (m *importer) windowKinds(layers int) ([]string, error) {
	key := m.prefix + "attention.sliding_window_pattern"
	var slides func(layer int) bool
	switch pattern := m.meta.values[key].(type) {
	case numbers:
		if pattern.len() == layers {
			slides = pattern.isSet
		}
	case int64:
		slides = func(layer int) bool { return pattern == 0 || int64(layer+1)%pattern != 0 }
	}
	if slides == nil {
		return nil, fmt.Errorf("%s does not give the kind of all %d layers", key, layers)
	}
	kinds := slices.Repeat([]string{arch.FullAttention}, layers)
	for layer := range kinds {
		if slides(layer) {
			kinds[layer] = arch.SlidingAttention
		}
	}
	return kinds, nil
}

// describeClamps adds the clamps to the config, unless they are Maple's own.
func (m *importer) describeClamps(layers int) error {
	key := m.prefix + "swiglu_clamp_exp"
	list, isList := m.meta.values[key].(numbers)
	if isList && list.len() != layers {
		return fmt.Errorf("%s has %d entries for %d layers", key, list.len(), layers)
	}
	clamps := make([]json.Number, layers)
	for layer := range clamps {
		value := m.meta.values[key]
		if isList {
			value = list.at(layer)
		} else if !m.meta.has(key) {
			value = float64(arch.MapleClamp)
		}
		limit, isFloat := value.(float64)
		if !isFloat || !(limit >= 0 && limit <= math.MaxFloat32) {
			return fmt.Errorf("%s is not a finite float of at least 0", key)
		}
		clamps[layer] = jsonFloat(float32(limit))
		if limit != arch.MapleClamp {
			m.config["swiglu_clamp"] = clamps
		}
	}
	return nil
}

// unstackExperts cuts each stack into a matrix for each expert. Tensors have their Hugging Face names by now.
func (m *importer) unstackExperts() error {
	if !m.arch.HasExperts {
		return nil
	}
	count := m.meta.integer(m.prefix+"expert_count", 0)
	var tensors []checkpoint.Tensor
	for _, t := range m.Tensors {
		if !arch.IsStack(t.Name) {
			tensors = append(tensors, t)
			continue
		}
		want := []int{count, m.expertWidth(), m.meta.integer(m.prefix+"embedding_length", 0)}
		if strings.HasSuffix(t.Name, arch.Weight(arch.ExpertDown)) {
			slices.Reverse(want[1:])
		}
		if !slices.Equal(t.Shape, want) || t.Len() == 0 {
			name, _ := m.arch.ToGGUF(t.Name)
			return fmt.Errorf("tensor %q has shape %v, but expert_count, expert_feed_forward_length and embedding_length call for %v", name, t.Shape, want)
		}
		if count > checkpoint.MaxTensors-len(tensors) {
			return fmt.Errorf("the experts are over the limit of %d tensors", checkpoint.MaxTensors)
		}
		t.Shape = []int{count * t.Shape[1], t.Shape[2]}
		parts, fits := cutRows(t, slices.Repeat([]band{{rows: int64(want[1])}}, count))
		if !fits {
			return fmt.Errorf("tensor %q: an expert is not whole blocks", t.Name)
		}
		for expert, part := range parts {
			part.Name = arch.InStack(t.Name, expert)
			tensors = append(tensors, part)
		}
	}
	m.Tensors = tensors
	return nil
}
