package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
	"github.com/tritfmt/tritfmt/internal/kernel/f16"
	"github.com/tritfmt/tritfmt/internal/measure/bench"
)

// Maple 20B-A1B's sizes, beside those of its Shape.
const (
	mapleExperts     = 256
	mapleExpertsUsed = 8
	mapleExpertWidth = 512
	mapleHeadSize    = 128
	mapleWindow      = 512
	mapleClamp       = 7
)

// writeMaple makes a GGUF file of random weights in the types of the published one, and converts it as a user would.
func writeMaple(ours, theirs string, cpu backend) error {
	s := bench.Shape{Layers: 24, Hidden: 2048, FFN: 4096, Heads: 16, KVHeads: 4, Vocab: 151936, Context: 131072}
	toQ4K, err := cpu.quantizer("quantize_row_q4_K", ggml.Q4K)
	if err != nil {
		return err
	}
	w := weights{rng: rand.New(rand.NewPCG(1, 2))}
	w.fromBF16("token_embd", ggml.F16, ggml.F16.Append, 1, s.Vocab, s.Hidden)
	w.gain("output_norm", s.Hidden)
	w.fromBF16("output", ggml.Q4K, toQ4K, 0.02, s.Vocab, s.Hidden)
	queries := s.Heads * mapleHeadSize
	keys := s.KVHeads * mapleHeadSize
	slides := make([]bool, s.Layers)
	for i := range s.Layers {
		slides[i] = i%4 != 3
		w.prefix = fmt.Sprintf("blk.%d.", i)
		w.gain("attn_norm", s.Hidden)
		w.rowScaled("attn_q", queries, s.Hidden)
		w.rowScaled("attn_k", keys, s.Hidden)
		w.rowScaled("attn_v", keys, s.Hidden)
		w.gain("attn_q_norm", mapleHeadSize)
		w.gain("attn_k_norm", mapleHeadSize)
		w.rowScaled("attn_output", s.Hidden, queries)
		w.gain("ffn_norm", s.Hidden)
		w.fromBF16("ffn_gate_inp", ggml.F32, ggml.F32.Append, 0.02, mapleExperts, s.Hidden)
		w.rowScaled("ffn_gate_exps", mapleExperts, mapleExpertWidth, s.Hidden)
		w.rowScaled("ffn_up_exps", mapleExperts, mapleExpertWidth, s.Hidden)
		w.rowScaled("ffn_down_exps", mapleExperts, s.Hidden, mapleExpertWidth)
	}

	metadata := sizeKeys("maple", s, 1e-6, 10000)
	for key, value := range map[string]any{
		"attention.key_length":             mapleHeadSize,
		"attention.value_length":           mapleHeadSize,
		"attention.sliding_window":         mapleWindow,
		"attention.sliding_window_pattern": slides,
		"rope.dimension_count":             mapleHeadSize / 2,
		"expert_count":                     mapleExperts,
		"expert_used_count":                mapleExpertsUsed,
		"expert_feed_forward_length":       mapleExpertWidth,
		"swiglu_clamp_exp":                 float32(mapleClamp),
	} {
		metadata["maple."+key] = value
	}
	return writeAndConvert(ours, theirs, metadata, w.tensors)
}

// rowScaled adds a TQ2_0 tensor with one scale for each row. The scales are small beside the embeddings,
// so that tokens stay apart and choose different experts.
func (w *weights) rowScaled(module string, shape ...int) {
	const blockWords = 8
	cols := shape[len(shape)-1]
	w.tensors = append(w.tensors, ggml.ByRows(w.prefix+module+".weight", shape, ggml.TQ2, func(dst []byte, _ int) []byte {
		scale := f16.FromFloat32(asBF16((0.5 + w.rng.Float64()) / 2 / math.Sqrt(float64(cols))))
		for range cols / ggml.TQ2.BlockLen() {
			for range blockWords {
				dst = binary.LittleEndian.AppendUint64(dst, w.randomCodes())
			}
			dst = binary.LittleEndian.AppendUint16(dst, scale)
		}
		return dst
	}))
}

// fromBF16 adds a matrix of normal weights that were BF16 before they were encoded, as Maple's were.
func (w *weights) fromBF16(module string, stored ggml.Type, encode func([]byte, []float32) []byte, spread float64, rows, cols int) {
	row := make([]float32, cols)
	w.tensors = append(w.tensors, ggml.ByRows(w.prefix+module+".weight", []int{rows, cols}, stored, func(dst []byte, _ int) []byte {
		for i := range row {
			row[i] = asBF16(spread * w.rng.NormFloat64())
		}
		return encode(dst, row)
	}))
}

func asBF16(x float64) float32 { return bf16.ToFloat32(bf16.FromFloat32(float32(x))) }
