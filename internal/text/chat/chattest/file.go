package chattest

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
)

type object = map[string]any

// Context is the context length of every model.
const Context = 8192

// Model returns a .trit file, with its tokenizer bundled, of a model that follows a script.
func Model(s Script) []byte {
	m := s.machine()
	tensors, width := m.weights()
	config := object{
		"model_type": "llama", "hidden_act": "silu", "num_hidden_layers": 1, "tie_word_embeddings": false,
		"hidden_size": width, "head_dim": width / 2, "num_attention_heads": 1, "num_key_value_heads": 1,
		"intermediate_size": 64, "rms_norm_eps": 1e-9, "rope_theta": 1e9, "max_position_embeddings": Context,
		"vocab_size": m.size(), "eos_token_id": m.id(End),
	}
	tensors = append(tensors, bundled("tokenizer.json", m.tokenizer()))
	tensors = append(tensors, bundled("tokenizer_config.json", object{"eos_token": End, "chat_template": s.Template}))
	return write(config, tensors)
}

type tensor struct {
	tritfmt.Tensor
	floats []float32
	bytes  []byte // in place of floats
}

func zeros(name string, shape ...int) tensor {
	t := tensor{Tensor: tritfmt.Tensor{Name: name + ".weight", Type: tritfmt.F32}}
	size := 1
	for _, n := range shape {
		t.Shape = append(t.Shape, n)
		size *= n
	}
	t.floats = make([]float32, size)
	return t
}

func (t tensor) set(row, column int, value float32) { t.floats[row*t.Shape[1]+column] = value }

// weights builds one layer with one head. The first half of the hidden state has a constant and a one-hot for the
// last token. Attention copies the highest landmark's one-hot to the second half.
func (m *machine) weights() (tensors []tensor, width int) {
	const constant, anyOther = 0, 1
	states := []string{"constant", ""}
	for _, token := range slices.Concat(m.landmarks, m.added, m.previousTokens()) {
		if !slices.Contains(states, token) {
			states = append(states, token)
		}
	}
	half := (len(states) + 31) / 32 * 32
	width = 2 * half

	embeddings := zeros("model.embed_tokens", m.size(), width)
	for id := range m.size() {
		embeddings.set(id, constant, 1)
		embeddings.set(id, anyOther, 1)
	}
	for state := anyOther + 1; state < len(states); state++ {
		embeddings.set(m.id(states[state]), anyOther, 0)
		embeddings.set(m.id(states[state]), state, 1)
	}

	const layer = "model.layers.0."
	q := zeros(layer+"self_attn.q_proj", half, width)
	k := zeros(layer+"self_attn.k_proj", half, width)
	v := zeros(layer+"self_attn.v_proj", half, width)
	o := zeros(layer+"self_attn.o_proj", width, half)
	steady := half/2 - 1 // the channel that RoPE rotates least
	q.set(steady, constant, 1)
	for state := anyOther; state < len(states); state++ {
		rank := max(0, slices.Index(m.landmarks, states[state]))
		k.set(steady, state, float32(8*rank))
		v.set(rank, state, float32(1/math.Sqrt(float64(half)))) // undoes the norm
		o.set(half+rank, rank, 1)
	}

	head := zeros("lm_head", m.size(), width)
	unit := float32(math.Sqrt(3 / float64(width))) // undoes the norm of three ones
	for token, weight := range m.always {
		head.set(m.id(token), constant, weight*unit)
	}
	for pair, weight := range m.byPrevious {
		head.set(m.id(pair[1]), slices.Index(states, pair[0]), weight*unit)
	}
	for pair, weight := range m.byLandmark {
		head.set(m.id(pair[1]), half+slices.Index(m.landmarks, pair[0]), weight*unit)
	}

	tensors = []tensor{
		embeddings, q, k, v, o, head,
		zeros(layer+"mlp.gate_proj", 64, width), zeros(layer+"mlp.up_proj", 64, width), zeros(layer+"mlp.down_proj", width, 64),
	}
	for _, name := range []string{layer + "input_layernorm", layer + "post_attention_layernorm", "model.norm"} {
		norm := zeros(name, width)
		norm.floats = slices.Repeat([]float32{1}, width)
		tensors = append(tensors, norm)
	}
	return tensors, width
}

func (m *machine) previousTokens() (tokens []string) {
	for pair := range m.byPrevious {
		tokens = append(tokens, pair[0])
	}
	slices.Sort(tokens)
	return tokens
}

func (v *vocabulary) tokenizer() object {
	var letters [256]rune // GPT-2's alphabet, in which every byte is printable
	next := rune(256)
	for b := range rune(256) {
		letters[b] = b
		if b <= ' ' || b >= 0x7f && b <= 0xa0 || b == 0xad {
			letters[b] = next
			next++
		}
	}
	ids := make(map[string]int)
	for b, letter := range letters {
		ids[string(letter)] = b
	}
	for _, piece := range v.pieces {
		var spelling []rune
		for _, b := range []byte(piece) {
			spelling = append(spelling, letters[b])
		}
		ids[string(spelling)] = v.id(piece)
	}
	var added []object
	for _, token := range v.added {
		added = append(added, object{"id": v.id(token), "content": token, "special": token[1] == '|', "normalized": false})
	}
	byteLevel := object{"type": "ByteLevel", "add_prefix_space": false, "use_regex": true}
	return object{
		"pre_tokenizer": byteLevel, "decoder": byteLevel, "added_tokens": added,
		"model": object{"type": "BPE", "vocab": ids, "merges": []string{}},
	}
}

func bundled(name string, contents object) tensor {
	packed := bundle.Pack(testkit.Must(json.Marshal(contents)))
	description := tritfmt.Tensor{Name: bundle.Prefix + name, Type: tritfmt.BF16, Shape: []int{len(packed) / 2}}
	return tensor{Tensor: description, bytes: packed}
}

func write(config object, tensors []tensor) []byte {
	check := func(err error) { testkit.Must(0, err) }
	dir := testkit.Must(os.MkdirTemp("", "chattest"))
	defer func() { check(os.RemoveAll(dir)) }()
	slices.SortFunc(tensors, func(a, b tensor) int { return strings.Compare(a.Name, b.Name) })
	var table []tritfmt.Tensor
	for _, t := range tensors {
		table = append(table, t.Tensor)
	}
	path := filepath.Join(dir, "m.trit")
	w := testkit.Must(tritfmt.Create(path, testkit.Must(json.Marshal(config)), table))
	for _, t := range tensors {
		check(w.Begin(t.Name, 1))
		if t.bytes != nil {
			testkit.Must(w.Write(t.bytes))
		} else {
			check(w.WriteFloats(t.floats))
		}
	}
	check(w.Close())
	return testkit.Must(os.ReadFile(path))
}
