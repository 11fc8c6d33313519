package main

import (
	"context"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
	"github.com/tritfmt/tritfmt/internal/measure/bench"
)

// appendTQ2 appends one row of a verified matrix in llama.cpp's ternary format.
func appendTQ2(dst []byte, m *tritfmt.Matrix, r int) []byte {
	trits := make([]int8, m.Cols())
	_ = m.Row(trits, r)
	scale := m.Scale()
	weights := make([]float32, len(trits))
	for i, trit := range trits {
		weights[i] = float32(trit) * scale
	}
	return ggml.TQ2.Append(dst, weights)
}

// writeBitNet makes random weights at 2B4T's shape: ours with a BF16 head, and
// theirs with the Q6_K head that llama-quantize gives a TQ2_0 file.
func writeBitNet(ours, theirs string, cpu backend) error {
	shape := bench.BitNet2B4T()
	shape.Activation, shape.Context = "silu", 2*shape.Context // llama.cpp's bitnet graph has no relu2
	if err := shape.Write(context.Background(), ours); err != nil {
		return err
	}
	f, err := tritfmt.OpenVerified(ours)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	toQ6K, err := cpu.quantizer("quantize_row_q6_K", ggml.Q6K)
	if err != nil {
		return err
	}
	dialect, _ := arch.FindDialect("bitnet")
	var tensors []ggml.Tensor
	for _, t := range f.Tensors() {
		name, _ := dialect.ToGGUF(t.Name)
		m, _ := f.Matrix(t.Name) // the tensor is one or the other
		d, _ := f.Dense(t.Name)
		var out ggml.Tensor
		switch t.Type {
		case tritfmt.Trit:
			out = ggml.ByRows(name, t.Shape, ggml.TQ2, func(dst []byte, r int) []byte { return appendTQ2(dst, m, r) })
		case tritfmt.BF16:
			row := make([]float32, d.Cols())
			out = ggml.ByRows(name, t.Shape, ggml.Q6K, func(dst []byte, r int) []byte {
				d.Row(row, r)
				return toQ6K(dst, row)
			})
		default:
			out = ggml.ByRows(name, t.Shape, ggml.F32, func(dst []byte, _ int) []byte { return append(dst, d.Bytes()...) })
		}
		tensors = append(tensors, out)
	}
	return writeGGUF(theirs, sizeKeys("bitnet", shape, 1e-5, 500000), tensors)
}

// sizeKeys returns the metadata that every architecture has.
func sizeKeys(name string, s bench.Shape, eps, theta float32) map[string]any {
	return map[string]any{
		"general.architecture": name, name + ".vocab_size": s.Vocab, name + ".context_length": s.Context, name + ".block_count": s.Layers,
		name + ".embedding_length": s.Hidden, name + ".feed_forward_length": s.FFN,
		name + ".attention.head_count": s.Heads, name + ".attention.head_count_kv": s.KVHeads,
		name + ".attention.layer_norm_rms_epsilon": eps, name + ".rope.freq_base": theta,
	}
}
