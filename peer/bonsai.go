package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
	"github.com/tritfmt/tritfmt/internal/kernel/f16"
	"github.com/tritfmt/tritfmt/internal/measure/bench"
)

// A bonsai is the shape of a model whose every matrix is Q2_0, with a scale for each 128 columns.
type bonsai struct {
	bench.Shape
	headSize   int
	ownHead    bool
	valueHeads int // of its DeltaNet layers; 0 for the first generation, which has none
}

func bonsaiShapes() map[string]bonsai {
	return map[string]bonsai{
		"1.7B": {Shape: bench.Shape{Layers: 28, Hidden: 2048, FFN: 6144, Heads: 16, KVHeads: 8, Vocab: 151669, Context: 32768}, headSize: 128},
		"2B":   {Shape: bench.Shape{Layers: 24, Hidden: 2048, FFN: 6144, Heads: 8, KVHeads: 2, Vocab: 248320, Context: 262144}, headSize: 256, valueHeads: 16},
		"9B": {
			Shape:    bench.Shape{Layers: 32, Hidden: 4096, FFN: 12288, Heads: 16, KVHeads: 4, Vocab: 248320, Context: 262144},
			headSize: 256, valueHeads: 32, ownHead: true,
		},
	}
}

// What all sizes of Bonsai 2 share.
const deltaKeyHeads, deltaSize, deltaTaps, attentionInterval, hadamardBlock = 16, 128, 4, 4, 512

// write makes a GGUF file of random weights, and converts it as a user would.
func (b bonsai) write(ours, theirs string) error {
	w := weights{rng: rand.New(rand.NewPCG(1, 2))}
	w.ternary("token_embd", b.Vocab, b.Hidden)
	w.gain("output_norm", b.Hidden)
	if b.ownHead {
		w.ternary("output", b.Vocab, b.Hidden)
	}
	for i := range b.Layers {
		w.prefix = fmt.Sprintf("blk.%d.", i)
		b.layer(&w, b.valueHeads > 0 && (i+1)%attentionInterval != 0)
	}
	return writeAndConvert(ours, theirs, b.metadata(&w), w.tensors)
}

func (b bonsai) layer(w *weights, recurrent bool) {
	queries, keys, values := b.Heads*b.headSize, b.KVHeads*b.headSize, b.valueHeads*deltaSize
	ffnNorm, gated := "ffn_norm", 1
	if b.valueHeads > 0 {
		ffnNorm, gated = "post_attention_norm", 2
	}
	w.gain("attn_norm", b.Hidden)
	if channels := 2*deltaKeyHeads*deltaSize + values; recurrent {
		w.ternary("attn_qkv", channels, b.Hidden)
		w.ternary("attn_gate", values, b.Hidden)
		w.floats("ssm_alpha.weight", ggml.BF16, 0, 0.02, b.valueHeads, b.Hidden)
		w.floats("ssm_beta.weight", ggml.BF16, 0, 0.02, b.valueHeads, b.Hidden)
		w.floats("ssm_conv1d.weight", ggml.F32, 0, 0.5, channels, deltaTaps)
		w.floats("ssm_a", ggml.F32, -0.2, 0.03, b.valueHeads)
		w.floats("ssm_dt.bias", ggml.F32, 0, 1, b.valueHeads)
		w.gain("ssm_norm", deltaSize)
		w.ternary("ssm_out", b.Hidden, values)
	} else {
		w.ternary("attn_q", gated*queries, b.Hidden)
		w.ternary("attn_k", keys, b.Hidden)
		w.ternary("attn_v", keys, b.Hidden)
		w.gain("attn_q_norm", b.headSize)
		w.gain("attn_k_norm", b.headSize)
		w.ternary("attn_output", b.Hidden, queries)
	}
	w.gain(ffnNorm, b.Hidden)
	w.ternary("ffn_gate", b.FFN, b.Hidden)
	w.ternary("ffn_up", b.FFN, b.Hidden)
	w.ternary("ffn_down", b.Hidden, b.FFN)
}

func (b bonsai) metadata(w *weights) map[string]any {
	name, theta := "qwen3", float32(1e6)
	own := map[string]any{"rope.scaling.type": "yarn", "rope.scaling.factor": float32(4), "rope.scaling.original_context_length": b.Context / 4}
	if b.valueHeads > 0 {
		name, theta, own = "qwen35", 1e7, map[string]any{
			"rope.dimension_count": b.headSize / 4, "rope.dimension_sections": []int32{11, 11, 10, 0}, "full_attention_interval": attentionInterval,
			"ssm.conv_kernel": deltaTaps, "ssm.state_size": deltaSize, "ssm.group_count": deltaKeyHeads,
			"ssm.time_step_rank": b.valueHeads, "ssm.inner_size": b.valueHeads * deltaSize,
		}
	}
	own["attention.key_length"], own["attention.value_length"] = b.headSize, b.headSize
	metadata := sizeKeys(name, b.Shape, 1e-6, theta)
	for key, value := range own {
		metadata[name+"."+key] = value
	}
	if b.valueHeads > 0 {
		for key, value := range b.rotation(w) {
			metadata["prism.hadamard."+key] = value
		}
	}
	return metadata
}

func (b bonsai) rotation(w *weights) map[string]any {
	var names []string
	var widths, signs []int32
	for _, t := range w.tensors[1:] { // all but the embeddings
		if t.Type != ggml.Q2 {
			continue
		}
		if names = append(names, t.Name); !slices.Contains(widths, int32(t.Shape[1])) {
			widths = append(widths, int32(t.Shape[1]))
			for range t.Shape[1] {
				signs = append(signs, 1-2*w.rng.Int32N(2))
			}
		}
	}
	keys := map[string]any{
		"version": 1, "block_size": hadamardBlock, "transform": "normalized-sylvester-walsh-hadamard", "axis": "input-last-dimension",
		"sign_mode": "explicit", "sign_widths": widths, "sign_values": signs, "gdn_v_grouped": true,
		"weight_names": names, "inverse_weight_names": []string{w.tensors[0].Name},
	}
	if !b.ownHead {
		keys["version"], keys["tied_output"] = 2, true
	}
	return keys
}

// weights collects random tensors.
type weights struct {
	rng     *rand.Rand
	prefix  string
	tensors []ggml.Tensor
}

func (w *weights) ternary(module string, rows, cols int) {
	blocksPerScale := 128 / ggml.Q2.BlockLen()
	w.tensors = append(w.tensors, ggml.ByRows(w.prefix+module+".weight", []int{rows, cols}, ggml.Q2, func(dst []byte, _ int) []byte {
		for range cols / 128 {
			scale := f16.FromFloat32((0.5 + w.rng.Float32()) / float32(math.Sqrt(float64(cols))))
			for range blocksPerScale {
				dst = binary.LittleEndian.AppendUint16(dst, scale)
				for range 2 {
					dst = binary.LittleEndian.AppendUint64(dst, w.randomCodes())
				}
			}
		}
		return dst
	}))
}

// randomCodes returns 32 two-bit codes, each 0, 1 or 2.
func (w *weights) randomCodes() uint64 {
	const lowBits = 0x5555555555555555
	bits := w.rng.Uint64()
	return bits&lowBits + bits>>1&lowBits
}

func (w *weights) gain(module string, size int) { w.floats(module+".weight", ggml.F32, 1, 0.05, size) }

func (w *weights) floats(name string, stored ggml.Type, mean, spread float64, shape ...int) {
	row := make([]float32, shape[len(shape)-1])
	w.tensors = append(w.tensors, ggml.ByRows(w.prefix+name, shape, stored, func(dst []byte, _ int) []byte {
		for i := range row {
			row[i] = float32(mean + spread*w.rng.NormFloat64())
		}
		return stored.Append(dst, row)
	}))
}
