package gguf

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// inLayer splits a name such as blk.7.attn_q.weight into 7 and attn_q.weight.
// The layer is -1 for any other name.
func inLayer(name string) (layer int, rest string) {
	after, found := strings.CutPrefix(name, "blk.")
	index, rest, _ := strings.Cut(after, ".")
	layer, err := strconv.Atoi(index)
	if !found || err != nil || layer < 0 {
		return -1, name
	}
	return layer, rest
}

// A band is a module's rows within a tensor that stacks several.
type band struct {
	module string
	rows   int64
}

// bandsOf returns the modules that a converter stacked under one name, or nil.
func (m *importer) bandsOf(layer int, module string) []band {
	size := func(key string) int64 { return int64(m.meta.integer(m.prefix+key, 0)) }
	switch recurrent := layer < len(m.recurrent) && m.recurrent[layer]; {
	case recurrent && module == "attn_qkv_gate":
		keys, values := size("ssm.group_count")*size("ssm.state_size"), size("ssm.inner_size")
		return []band{{"attn_qkv", 2*keys + values}, {"attn_gate", values}}
	case recurrent && module == "ssm_beta_alpha":
		return []band{{"ssm_beta", size("ssm.time_step_rank")}, {"ssm_alpha", size("ssm.time_step_rank")}}
	case !recurrent && module == "attn_qkv":
		heads, keyHeads := m.heads()
		queries, keys := int64(heads)*int64(m.headSize()), int64(keyHeads)*int64(m.headSize())
		if m.recurrent != nil {
			queries *= 2 // each head has its gate beside it
		}
		return []band{{"attn_q", queries}, {"attn_k", keys}, {"attn_v", keys}}
	}
	return nil
}

// unstack cuts each stacked tensor into its modules.
func (m *importer) unstack() error {
	m.renamed = make(map[string][]string)
	tensors := make([]checkpoint.Tensor, 0, len(m.Tensors))
	for _, t := range m.Tensors {
		layer, rest := inLayer(t.Name)
		module, kind, _ := strings.Cut(rest, ".")
		var bands []band
		if layer >= 0 && (kind == "weight" || kind == "bias") {
			bands = m.bandsOf(layer, module)
		}
		if bands == nil {
			tensors, m.renamed[t.Name] = append(tensors, t), []string{t.Name}
			continue
		}
		parts, fits := cutRows(t, bands)
		if !fits {
			return fmt.Errorf("tensor %q of shape %v does not have the rows of the modules that it stacks, %v", t.Name, t.Shape, bands)
		}
		for i, part := range parts {
			part.Name = strings.TrimSuffix(t.Name, rest) + bands[i].module + "." + kind
			tensors, m.renamed[t.Name] = append(tensors, part), append(m.renamed[t.Name], part.Name)
		}
	}
	m.Tensors = tensors
	return nil
}

// cutRows returns a tensor for each band, if they are whole blocks and fill t exactly.
func cutRows(t checkpoint.Tensor, bands []band) (parts []checkpoint.Tensor, fits bool) {
	if len(t.Shape) == 0 || t.Len() == 0 {
		return nil, false
	}
	rest, left, cols := *t.Values.Storage(), int64(t.Shape[0]), t.Len()/int64(t.Shape[0])
	for _, b := range bands {
		if b.rows < 1 || b.rows > left || b.rows*cols%int64(rest.Encoding.BlockLen) != 0 {
			return nil, false
		}
		part, stored := t, rest
		part.Shape, part.Values = append([]int{int(b.rows)}, t.Shape[1:]...), &stored
		parts = append(parts, part)
		rest.Offset, left = rest.Offset+part.StoredSize(), left-b.rows
	}
	return parts, left == 0
}

// originalName returns a tensor's Hugging Face name, and reports whether it has one.
func (m *importer) originalName(name string) (string, bool) {
	if layer, rest := inLayer(name); m.hasDraft && layer == len(m.recurrent) {
		return m.arch.DraftFromGGUF(rest), true
	}
	return m.arch.FromGGUF(name)
}

// restoreTensors gives each tensor its Hugging Face name and row order. One
// that has no such name is part of another graph, so the file is refused.
func (m *importer) restoreTensors() error {
	taken := make(map[string]bool, len(m.Tensors))
	for i := range m.Tensors {
		t := &m.Tensors[i]
		name, known := m.originalName(t.Name)
		if !known {
			return fmt.Errorf("tensor %q has no place in a %s model, so the result would not be the same model", t.Name, m.arch.ModelType)
		}
		if taken[name] {
			return fmt.Errorf("tensor %q is in the file twice, under different names", t.Name)
		}
		taken[name] = true
		module, isBias := strings.CutSuffix(name, ".bias")
		if isBias && !arch.IsDraft(name) {
			m.noteBias(module)
		}
		module = strings.TrimSuffix(module, ".weight")
		if isKey := strings.HasSuffix(module, arch.Key); m.arch.InterleavedQK && (isKey || strings.HasSuffix(module, arch.Query)) {
			if err := m.restoreRows(t, isKey); err != nil {
				return err
			}
		}
		if m.arch.Name == "maple" && name == arch.Weight(arch.Embeddings) {
			name = arch.Weight(arch.MapleEmbeddings)
		}
		t.Name = name
	}
	return nil
}

// restoreRows undoes llama.cpp's order, in which row 2j+b of a head of size d
// is the Hugging Face row b*d/2 + j.
func (m *importer) restoreRows(t *checkpoint.Tensor, isKey bool) error {
	heads, keyHeads := m.heads()
	if isKey {
		heads = keyHeads
	}
	if t.Len() == 0 || len(t.Shape) == 0 || heads == 0 || t.Shape[0]%heads != 0 || t.Shape[0]/heads%2 != 0 {
		return fmt.Errorf("tensor %q of shape %v does not divide into %d heads (%sattention.head_count), so its row order cannot be restored", t.Name, t.Shape, heads, m.prefix)
	}
	stored, cols, size := t.Values.Storage(), t.Len()/int64(t.Shape[0]), int64(t.Shape[0]/heads)
	t.Values = checkpoint.Rearranged{RunLen: cols, Locate: func(row int64) (*checkpoint.Stored, int64) {
		b, j := row%size/(size/2), row%(size/2)
		return stored, (row - row%size + 2*j + b) * cols
	}}
	return nil
}
