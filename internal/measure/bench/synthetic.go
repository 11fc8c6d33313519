// Package bench times the kernels and whole models, and makes the files to time them on.
package bench

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
)

// A Shape is the sizes of a BitNet model, under their config keys.
type Shape struct {
	Layers  int `json:"num_hidden_layers"`
	Hidden  int `json:"hidden_size"`
	FFN     int `json:"intermediate_size"`
	Heads   int `json:"num_attention_heads"`
	KVHeads int `json:"num_key_value_heads"`
	Vocab   int `json:"vocab_size"` // 0 leaves out the embeddings
	Context int `json:"max_position_embeddings"`

	Activation string `json:"hidden_act,omitempty"` // relu2 if empty
}

// BitNet2B4T returns the shape of BitNet b1.58 2B4T.
func BitNet2B4T() Shape {
	return Shape{Layers: 30, Hidden: 2560, FFN: 6912, Heads: 20, KVHeads: 5, Vocab: 128256, Context: 4096}
}

func (s Shape) tensors() (tensors []tritfmt.Tensor) {
	add := func(name string, dtype tritfmt.DType, shape ...int) {
		tensors = append(tensors, tritfmt.Tensor{Name: "model." + name + ".weight", Type: dtype, Shape: shape})
	}
	if s.Vocab > 0 {
		add("embed_tokens", tritfmt.BF16, s.Vocab, s.Hidden)
	}
	add("norm", tritfmt.F32, s.Hidden)
	keys := s.Hidden / s.Heads * s.KVHeads
	for i := range s.Layers {
		layer := fmt.Sprintf("layers.%d.", i)
		for name, shape := range map[string][]int{
			"self_attn.q": {s.Hidden, s.Hidden}, "self_attn.k": {keys, s.Hidden}, "self_attn.v": {keys, s.Hidden},
			"self_attn.o": {s.Hidden, s.Hidden}, "mlp.gate": {s.FFN, s.Hidden}, "mlp.up": {s.FFN, s.Hidden}, "mlp.down": {s.Hidden, s.FFN},
		} {
			add(layer+name+"_proj", tritfmt.Trit, shape...)
		}
		for name, size := range map[string]int{
			"input_layernorm": s.Hidden, "post_attention_layernorm": s.Hidden, "self_attn.attn_sub_norm": s.Hidden, "mlp.ffn_sub_norm": s.FFN,
		} {
			add(layer+name, tritfmt.F32, size)
		}
	}
	slices.SortFunc(tensors, func(a, b tritfmt.Tensor) int { return strings.Compare(a.Name, b.Name) })
	return tensors
}

// Write makes a model of this shape with random weights, always the same ones.
// Hidden and FFN must be multiples of 64.
func (s Shape) Write(ctx context.Context, path string) error {
	config, err := json.Marshal(struct {
		Shape
		ModelType string `json:"model_type"`
		Tied      bool   `json:"tie_word_embeddings"`
	}{s, "bitnet", true})
	if err != nil {
		return err
	}
	return WriteRandom(ctx, path, config, s.tensors())
}

// WriteRandom fills tensors of one or two dimensions, given in name order, as Write does.
func WriteRandom(ctx context.Context, path string, config []byte, tensors []tritfmt.Tensor) error {
	w, err := tritfmt.Create(path, config, tensors)
	if err != nil {
		return err
	}
	rng := rand.NewPCG(1, 2)
	var row []byte
	for _, t := range tensors {
		rows, cols := 1, t.Shape[len(t.Shape)-1]
		if len(t.Shape) == 2 {
			rows = t.Shape[0]
		}
		if err := ctx.Err(); err != nil {
			_ = w.Close() // fails, and so removes the file
			return err
		}
		// Close reports the first error of any of these calls.
		_ = w.Begin(t.Name, float32(1/math.Sqrt(float64(cols))))
		for range rows {
			row = appendRandomRow(row[:0], t.Type, cols, rng)
			_, _ = w.Write(row)
		}
	}
	return w.Close()
}

func appendRandomRow(row []byte, dtype tritfmt.DType, cols int, rng rand.Source) []byte {
	le := binary.LittleEndian
	switch dtype {
	case tritfmt.Trit:
		for range cols / 64 {
			a, b := rng.Uint64(), rng.Uint64()
			row = le.AppendUint64(le.AppendUint64(row, a&^b), b&^a)
		}
	case tritfmt.BF16:
		weights := normalWeights()
		for range cols {
			row = le.AppendUint16(row, weights[uint16(rng.Uint64())])
		}
	default:
		for range cols {
			row = le.AppendUint32(row, math.Float32bits(1))
		}
	}
	return row
}

// normalWeights returns evenly spaced quantiles of a normal distribution, as BF16. Drawing from
// them is quick, and gives a head the tails that decide how much of it the screen must read.
var normalWeights = sync.OnceValue(func() *[1 << 16]uint16 {
	const spread = 0.02
	var weights [1 << 16]uint16
	for i := range weights {
		share := (float64(i) + 0.5) / float64(len(weights))
		weights[i] = bf16.FromFloat32(float32(spread * math.Sqrt2 * math.Erfinv(2*share-1)))
	}
	return &weights
})
