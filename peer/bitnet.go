package main

import (
	"context"
	"math"
	"slices"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/measure/bench"
)

// A TQ2_0 block is 256 two-bit codes and a half-precision scale.
const tq2Weights, tq2Bytes = 256, 66

// half converts a float in the range of normal half-precision numbers, rounding half up.
func half(f float32) uint16 {
	bits := math.Float32bits(f)
	return uint16(bits>>16&0x8000 | (bits&math.MaxInt32-(127-15)<<23+1<<12)>>13)
}

// appendTQ2 appends one row of a verified matrix in llama.cpp's ternary format.
func appendTQ2(dst []byte, m *tritfmt.Matrix, r int) []byte {
	row := make([]int8, m.Cols())
	_ = m.Row(row, r)
	for block := range slices.Chunk(row, tq2Weights) {
		for trits := range slices.Chunk(block, 128) {
			for i := range 32 {
				dst = append(dst, byte(trits[i]+1)|byte(trits[i+32]+1)<<2|byte(trits[i+64]+1)<<4|byte(trits[i+96]+1)<<6)
			}
		}
		dst = le.AppendUint16(dst, half(m.Scale()))
	}
	return dst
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
	toQ6K, err := cpu.quantizer("quantize_row_q6_K", ggmlQ6K)
	if err != nil {
		return err
	}
	dialect, _ := arch.FindDialect("bitnet")
	var tensors []ggufTensor
	for _, t := range f.Tensors() {
		out := ggufTensor{shape: t.Shape}
		out.name, _ = dialect.ToGGUF(t.Name)
		m, _ := f.Matrix(t.Name) // the tensor is one or the other
		d, _ := f.Dense(t.Name)
		switch t.Type {
		case tritfmt.Trit:
			out.stored, out.appendRow = ggmlTQ2, func(dst []byte, r int) []byte { return appendTQ2(dst, m, r) }
		case tritfmt.BF16:
			row := make([]float32, d.Cols())
			out.stored, out.appendRow = ggmlQ6K, func(dst []byte, r int) []byte { d.Row(row, r); return toQ6K(dst, row) }
		default:
			out.stored, out.appendRow = ggmlF32, func(dst []byte, _ int) []byte { return append(dst, d.Bytes()...) }
		}
		tensors = append(tensors, out)
	}
	return writeGGUF(theirs, sizeKeys("bitnet", shape, 1e-5, 500000), tensors)
}

// sizeKeys returns the metadata that every architecture has.
func sizeKeys(name string, s bench.Shape, eps, theta float64) map[string]any {
	return map[string]any{
		"general.architecture": name, name + ".vocab_size": s.Vocab, name + ".context_length": s.Context, name + ".block_count": s.Layers,
		name + ".embedding_length": s.Hidden, name + ".feed_forward_length": s.FFN,
		name + ".attention.head_count": s.Heads, name + ".attention.head_count_kv": s.KVHeads,
		name + ".attention.layer_norm_rms_epsilon": eps, name + ".rope.freq_base": theta,
	}
}
