package main

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/bench"
)

// A TQ2_0 block is 256 two-bit codes and a half-precision scale.
const tq2Weights, tq2Bytes = 256, 66

// half converts a float in the range of normal half-precision numbers, rounding half up.
func half(f float32) uint16 {
	bits := math.Float32bits(f)
	return uint16(bits>>16&0x8000 | (bits&math.MaxInt32-(127-15)<<23+1<<12)>>13)
}

// appendTQ2 appends the matrix in llama.cpp's ternary format.
func appendTQ2(dst []byte, m *tritfmt.Matrix) ([]byte, error) {
	row := make([]int8, m.Cols())
	for r := range m.Rows() {
		if err := m.Row(row, r); err != nil {
			return nil, err
		}
		for block := range slices.Chunk(row, tq2Weights) {
			for trits := range slices.Chunk(block, 128) {
				for i := range 32 {
					dst = append(dst, byte(trits[i]+1)|byte(trits[i+32]+1)<<2|byte(trits[i+64]+1)<<4|byte(trits[i+96]+1)<<6)
				}
			}
			dst = binary.LittleEndian.AppendUint16(dst, half(m.Scale()))
		}
	}
	return dst, nil
}

// writeFile writes the pieces that produce makes, and syncs them so that no write-back disturbs the timing.
func writeFile(path string, produce func(w *bufio.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(f, 4<<20)
	return cmp.Or(produce(w), w.Flush(), f.Sync(), f.Close())
}

func ggufName(name string) string {
	return strings.NewReplacer(
		"model.embed_tokens", "token_embd", "model.norm", "output_norm", "model.layers", "blk",
		"input_layernorm", "attn_norm", "post_attention_layernorm", "ffn_norm", "self_attn.attn_sub_norm", "attn_sub_norm",
		"self_attn.o_proj", "attn_output", "self_attn.", "attn_", "mlp.ffn_sub_norm", "ffn_sub_norm", "mlp.", "ffn_", "_proj", "",
	).Replace(name)
}

// writeGGUF copies a synthetic model into llama.cpp's bitnet architecture, without a tokenizer.
func writeGGUF(path string, f *tritfmt.File, shape bench.Shape) error {
	le := binary.LittleEndian
	text := func(b []byte, s string) []byte { return append(le.AppendUint64(b, uint64(len(s))), s...) }
	const uint32Value, float32Value, stringValue = 4, 6, 8
	metadata := map[string]any{
		"general.architecture": "bitnet", "general.alignment": ggufAlignment, "tokenizer.ggml.model": "none",
		"bitnet.vocab_size": shape.Vocab, "bitnet.context_length": shape.Context, "bitnet.block_count": shape.Layers,
		"bitnet.embedding_length": shape.Hidden, "bitnet.feed_forward_length": shape.FFN,
		"bitnet.attention.head_count": shape.Heads, "bitnet.attention.head_count_kv": shape.KVHeads,
		"bitnet.attention.layer_norm_rms_epsilon": float32(1e-5), "bitnet.rope.freq_base": float32(500000),
	}
	tensors := f.Tensors()
	header := le.AppendUint64(le.AppendUint64(le.AppendUint32([]byte("GGUF"), 3), uint64(len(tensors))), uint64(len(metadata)))
	for key, value := range metadata {
		switch header = text(header, key); value := value.(type) {
		case int:
			header = le.AppendUint32(le.AppendUint32(header, uint32Value), uint32(value))
		case float32:
			header = le.AppendUint32(le.AppendUint32(header, float32Value), math.Float32bits(value))
		case string:
			header = text(le.AppendUint32(header, stringValue), value)
		}
	}
	var offset int64 // every size here is a multiple of the alignment
	for _, t := range tensors {
		header = le.AppendUint32(text(header, ggufName(t.Name)), uint32(len(t.Shape)))
		for _, dim := range slices.Backward(t.Shape) {
			header = le.AppendUint64(header, uint64(dim))
		}
		header = le.AppendUint32(header, map[tritfmt.DType]uint32{tritfmt.F32: 0, tritfmt.BF16: 30, tritfmt.Trit: 35}[t.Type])
		header = le.AppendUint64(header, uint64(offset))
		if t.Type == tritfmt.Trit {
			t.Size = t.Size / (tq2Weights / 4) * tq2Bytes
		}
		offset += t.Size
	}
	return writeFile(path, func(w *bufio.Writer) error {
		// Rows start on cache lines, as they do in the .trit file.
		_, _ = w.Write(append(header, make([]byte, -len(header)&(ggufAlignment-1))...)) // Flush reports a failure
		for _, t := range tensors {
			data, err := ggufData(f, t)
			if err != nil {
				return err
			}
			_, _ = w.Write(data)
		}
		return nil
	})
}

const ggufAlignment = 64

func ggufData(f *tritfmt.File, t tritfmt.Tensor) ([]byte, error) {
	if t.Type == tritfmt.Trit {
		m, err := f.Matrix(t.Name)
		if err != nil {
			return nil, err
		}
		return appendTQ2(nil, m)
	}
	d, err := f.Dense(t.Name)
	if err != nil {
		return nil, err
	}
	return d.Bytes(), nil
}
