package gguf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// An architecture is a dialect, and what its usual converter does wrong.
type architecture struct {
	arch.Dialect
	is2B4T bool // written by Microsoft's converter, with its gaps and its repeated head
}

// object is a JSON object. Its keys are written in order, so output is deterministic.
type object = map[string]any

// An importer turns a GGUF header into a Hugging Face model.
type importer struct {
	checkpoint.Model
	meta   *metadata
	arch   architecture
	prefix string // of the architecture's own metadata keys
	config object

	recurrent []bool              // by layer, in a hybrid
	hasDraft  bool                // the layer after those is a draft block
	renamed   map[string][]string // what became of each tensor, by its name in the file
}

// ErrAdapter is the cause given for a file that holds a LoRA adapter.
var ErrAdapter = errors.New("this is a LoRA adapter, not a model")

func (m *importer) run() error {
	if m.meta.values["general.type"] == "adapter" {
		return ErrAdapter
	}
	name := get(m.meta, "general.architecture", "")
	dialect, known := arch.FindDialect(name)
	if !known {
		return unknownArchitecture(name)
	}
	m.arch = architecture{Dialect: dialect, is2B4T: dialect.Activation == arch.ReLU2}
	if len(m.Tensors) == 0 {
		return errors.New("the file has no tensors")
	}
	if version, _ := m.meta.values["general.quantization_version"].(string); version == "TQ2_0_G128" {
		return errors.New("general.quantization_version is TQ2_0_G128, a layout of Q2_0 with the scale last that tritc does not read; use the model's own Q2_0 or PQ2_0 file")
	}
	m.prefix = name + "."
	for _, step := range []func() error{
		m.buildConfig, m.chooseActivation, m.describeHybrid, m.describeExperts, m.describeMaple, m.describeScales, m.describeRope, m.tieHead,
		m.unstack, m.restoreTensors, m.unstackExperts, m.describeRotation, m.describeQuantization, m.buildTokenizer,
	} {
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

func unknownArchitecture(name string) error {
	if name == "clip" {
		return errors.New("this is a vision encoder (mmproj), which tritc does not use; convert the language model's file")
	}
	var names []string
	for _, d := range arch.Dialects() {
		names = append(names, d.Name)
	}
	return fmt.Errorf("unsupported general.architecture %q; tritc reads %s", name, strings.Join(names, ", "))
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
		if m.arch.AlwaysTied {
			tied = true
			m.Warnf("output.weight is left out: this architecture uses the embeddings as its head")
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
	if x.Encoding.Name != y.Encoding.Name || x.Encoding.Ternary || !slices.Equal(a.Shape, b.Shape) {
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

// marshal writes JSON as transformers does: indented, and with < and > as they are.
func marshal(value object) ([]byte, error) {
	var text bytes.Buffer
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	err := enc.Encode(value)
	return text.Bytes(), err
}
