package gguf

import (
	"fmt"
	"maps"

	"github.com/tritfmt/tritfmt/internal/arch"
)

// describeHybrid carries over the DeltaNet layers of a qwen35 file. Its gains and
// its order of value heads differ from Hugging Face's. The config says so, and
// the tensors stay as they are, since undoing either could not be exact.
func (m *importer) describeHybrid() error {
	if m.arch.Name != "qwen35" {
		return nil
	}
	size := func(key string) int { return m.meta.integer(m.prefix+key, 0) }
	for _, key := range []string{"block_count", "ssm.conv_kernel", "ssm.state_size", "ssm.group_count", "ssm.time_step_rank", "ssm.inner_size"} {
		if size(key) == 0 {
			return fmt.Errorf("metadata key %q is missing", m.prefix+key)
		}
	}
	if values := int64(size("ssm.time_step_rank")) * int64(size("ssm.state_size")); values != int64(size("ssm.inner_size")) {
		return fmt.Errorf("%sssm.inner_size is %d, but its value heads have %d elements", m.prefix, size("ssm.inner_size"), values)
	}
	blocks := size("block_count")
	layers := blocks - size("nextn_predict_layers")
	if layers < 1 || layers > len(m.Tensors) {
		return fmt.Errorf("%sblock_count and nextn_predict_layers leave %d layers, for %d tensors", m.prefix, layers, len(m.Tensors))
	}
	kinds, err := m.layerKinds(layers)
	if err != nil {
		return err
	}
	m.hasDraft = blocks > layers
	m.Skip("further draft", func(name string) bool {
		layer, _ := inLayer(name)
		return layer > layers && layer < blocks
	})
	maps.Copy(m.config, object{
		"num_hidden_layers": layers, "layer_types": kinds, "linear_conv_kernel_dim": size("ssm.conv_kernel"),
		"linear_num_key_heads": size("ssm.group_count"), "linear_num_value_heads": size("ssm.time_step_rank"),
		"linear_key_head_dim": size("ssm.state_size"), "linear_value_head_dim": size("ssm.state_size"),
		"norm_gain_offset": 0, "linear_value_head_order": arch.Tiled, "linear_out_head_order": arch.Tiled,
	})
	return nil
}

// layerKinds sets m.recurrent, and returns the same as a config's layer_types.
func (m *importer) layerKinds(layers int) ([]string, error) {
	listKey := m.prefix + "attention.recurrent_layers"
	interval, list := m.meta.integer(m.prefix+"full_attention_interval", 4), get(m.meta, listKey, numbers{})
	if listed := m.meta.has(listKey); listed && list.len() < layers || !listed && interval == 0 {
		return nil, fmt.Errorf("neither %s nor full_attention_interval gives the kind of all %d layers", listKey, layers)
	}
	m.recurrent = make([]bool, layers)
	kinds := make([]string, layers)
	for i := range layers {
		if list.len() > 0 {
			m.recurrent[i] = list.isSet(i)
		} else {
			m.recurrent[i] = (i+1)%interval != 0
		}
		if kinds[i] = arch.FullAttention; m.recurrent[i] {
			kinds[i] = arch.LinearAttention
		}
	}
	return kinds, nil
}
