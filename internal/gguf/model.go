package gguf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// An architecture says which graph a general.architecture stands for.
type architecture struct {
	modelType, class, activation string

	interleavedQK bool // q and k rows are ordered to rotate adjacent pairs
	alwaysTied    bool // the head is the embeddings, whatever else the file holds
	is2B4T        bool // written by Microsoft's converter, with its gaps and its repeated head
}

var architectures = map[string]architecture{
	"llama":        {modelType: "llama", class: "LlamaForCausalLM", activation: "silu", interleavedQK: true},
	"bitnet":       {modelType: "bitnet", class: "BitNetForCausalLM", activation: "silu", alwaysTied: true},
	"bitnet-b1.58": {modelType: "bitnet", class: "BitNetForCausalLM", activation: "relu2", is2B4T: true},
	"bitnet-25":    {modelType: "bitnet", class: "BitNetForCausalLM", activation: "relu2", is2B4T: true},
}

// The Hugging Face name of each module, outside the layers and inside one.
var (
	modelModules = map[string]string{"token_embd": "model.embed_tokens", "output_norm": "model.norm", "output": "lm_head"}
	layerModules = map[string]string{
		"attn_norm": "input_layernorm", "ffn_norm": "post_attention_layernorm",
		"attn_q": "self_attn.q_proj", "attn_k": "self_attn.k_proj", "attn_v": "self_attn.v_proj", "attn_output": "self_attn.o_proj",
		"ffn_gate": "mlp.gate_proj", "ffn_up": "mlp.up_proj", "ffn_down": "mlp.down_proj",
		"attn_sub_norm": "self_attn.attn_sub_norm", "ffn_sub_norm": "mlp.ffn_sub_norm",
	}
	tensorName = regexp.MustCompile(`^(?:blk\.(\d+)\.)?(\w+)\.(weight|bias|scale)$`)
)

// object is a JSON object. Its keys are written in order, so output is deterministic.
type object = map[string]any

// An importer turns a GGUF header into a Hugging Face model.
type importer struct {
	checkpoint.Model
	meta   *metadata
	arch   architecture
	prefix string // of the architecture's own metadata keys
	config object
}

func (m *importer) run() error {
	name := get(m.meta, "general.architecture", "")
	var known bool
	if m.arch, known = architectures[name]; !known {
		return fmt.Errorf("unsupported general.architecture %q; tritc reads llama, bitnet, bitnet-b1.58 and bitnet-25", name)
	}
	if m.meta.integer("split.count", 1) > 1 {
		return errors.New("this is one part of a split model; join the parts with 'llama-gguf-split --merge'")
	}
	if len(m.Tensors) == 0 {
		return errors.New("the file has no tensors")
	}
	m.prefix = name + "."
	for _, step := range []func() error{m.buildConfig, m.describeRope, m.tieHead, m.restoreTensors, m.buildTokenizer} {
		if err := step(); m.meta.err != nil {
			return m.meta.err
		} else if err != nil {
			return err
		}
	}
	var err error
	m.Config, err = marshal(m.config)
	return err
}

func (m *importer) warnf(format string, args ...any) {
	m.Warnings = append(m.Warnings, fmt.Sprintf(format, args...))
}

// index returns the position of the tensor with a name, or -1.
func (m *importer) index(name string) int {
	return slices.IndexFunc(m.Tensors, func(t checkpoint.Tensor) bool { return t.Name == name })
}

// tieHead records whether the embeddings are also the head, and drops a head
// that is then of no use.
func (m *importer) tieHead() (err error) {
	head, embeddings := m.index("output.weight"), m.index("token_embd.weight")
	tied := head < 0
	if head >= 0 && embeddings >= 0 {
		if m.arch.alwaysTied {
			tied = true
			m.warnf("output.weight is left out: this architecture uses the embeddings as its head")
		} else if m.arch.is2B4T {
			tied, err = sameBytes(&m.Tensors[head], &m.Tensors[embeddings])
		}
		if tied {
			m.Tensors = slices.Delete(m.Tensors, head, head+1)
		}
	}
	m.config["tie_word_embeddings"] = tied
	return err
}

func sameBytes(a, b *checkpoint.Tensor) (bool, error) {
	const step = 4096
	x, y := a.Values.Storage(), b.Values.Storage()
	if x.Encoding.Name != y.Encoding.Name || x.Encoding.Ternary() || !slices.Equal(a.Shape, b.Shape) {
		return false, nil
	}
	var scratchX, scratchY checkpoint.Scratch
	blocks := a.Len() / int64(x.Encoding.BlockLen)
	for first := int64(0); first < blocks; first += step {
		n := int(min(step, blocks-first))
		rawX, errX := x.Blocks(first, n, &scratchX)
		rawY, errY := y.Blocks(first, n, &scratchY)
		if err := errors.Join(errX, errY); err != nil || !bytes.Equal(rawX, rawY) {
			return false, err
		}
	}
	return true, nil
}

// restoreTensors gives each tensor its Hugging Face name and row order. One
// that has no such name is part of another graph, so the file is refused.
func (m *importer) restoreTensors() error {
	for i := range m.Tensors {
		t := &m.Tensors[i]
		unknown := fmt.Errorf("tensor %q has no place in a %s model, so the result would not be the same model", t.Name, m.arch.modelType)
		parts := tensorName.FindStringSubmatch(t.Name)
		if parts == nil {
			return unknown
		}
		layer, module, kind := parts[1], parts[2], parts[3]
		path, prefix := modelModules[module], ""
		if layer != "" {
			path, prefix = layerModules[module], "model.layers."+layer+"."
		}
		if path == "" {
			return unknown
		}
		switch kind {
		case "scale":
			kind = "weight_scale"
		case "bias":
			m.noteBias(path)
		}
		if m.arch.interleavedQK && kind != "weight_scale" && (module == "attn_q" || module == "attn_k") {
			if err := m.restoreRows(t, module == "attn_k"); err != nil {
				return err
			}
		}
		t.Name = prefix + path + "." + kind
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

// marshal writes JSON as transformers does: indented, and with < and > as they are.
func marshal(value object) ([]byte, error) {
	var text bytes.Buffer
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	err := enc.Encode(value)
	return text.Bytes(), err
}
