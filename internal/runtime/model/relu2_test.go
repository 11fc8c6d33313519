package model

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// wideReLU2 returns a model of one layer whose feed-forward block is large enough for rows and columns to be skipped.
func wideReLU2(t *testing.T, upScale float32) []byte {
	const hidden, ffn, vocab = 512, 1024, 16
	rng := rand.New(rand.NewPCG(1, 2))
	seed := modeltest.Converted(t, convert.Options{Input: ternaryModels + "packed"})
	return modeltest.Edited(t, seed, func(p modeltest.Parts) {
		clear(p.Config)
		clear(p.Tensors)
		for key, value := range map[string]any{
			"model_type": "bitnet", "hidden_act": "relu2", "tie_word_embeddings": true, "num_hidden_layers": 1, "num_attention_heads": 4,
			"hidden_size": hidden, "intermediate_size": ffn, "vocab_size": vocab, "max_position_embeddings": 64,
		} {
			p.Config[key] = value
		}
		floats := func(name string, shape ...int) {
			data, _ := binary.Append(nil, binary.LittleEndian, testkit.Floats(rng, shape[0]*append(shape, 1)[1]))
			p.Tensors["model."+name+".weight"] = modeltest.Tensor{Tensor: tritfmt.Tensor{Type: tritfmt.F32, Shape: shape, Scale: 1}, Data: data}
		}
		trits := func(name string, scale float32, rows, cols int) {
			var data []byte
			for range rows * cols / 64 {
				a, b := rng.Uint64(), rng.Uint64()
				data = binary.LittleEndian.AppendUint64(data, a&^b)
				data = binary.LittleEndian.AppendUint64(data, b&^a)
			}
			tensor := tritfmt.Tensor{Type: tritfmt.Trit, Shape: []int{rows, cols}, Scale: scale}
			p.Tensors["model.layers.0."+name+"_proj.weight"] = modeltest.Tensor{Tensor: tensor, Data: data}
		}
		floats("embed_tokens", vocab, hidden)
		for _, name := range []string{"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm", "layers.0.self_attn.attn_sub_norm"} {
			floats(name, hidden)
		}
		floats("layers.0.mlp.ffn_sub_norm", ffn)
		for _, name := range []string{"q", "k", "v", "o"} {
			trits("self_attn."+name, 0.05, hidden, hidden)
		}
		trits("mlp.gate", 0.05, ffn, hidden)
		gate := p.Tensors["model.layers.0.mlp.gate_proj.weight"].Data
		for row := 0; row < ffn; row += 2 { // which leaves a quarter of the gates open
			clear(gate[row*hidden/4:][:hidden/4])
		}
		trits("mlp.up", upScale, ffn, hidden)
		trits("mlp.down", 0.05, hidden, ffn)
	})
}

// The generic kernel skips nothing.
func TestSkippingRowsAndColumnsChangesNoBit(t *testing.T) {
	file := wideReLU2(t, 0.05)
	ids := []int{3, 1, 4, 15}
	whole := testkit.Must(load(t, file, Options{}, tritfmt.Options{Kernel: cpu.Generic.String()}))
	want := whole.after(ids)
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		for _, noCopies := range []bool{false, true} {
			r := testkit.Must(load(t, file, Options{}, tritfmt.Options{Kernel: k.String()}))
			r.workers.noCopies = noCopies
			s := r.open(ids)
			if got := r.feed(s, ids, 1); !testkit.SameBits(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			m := r.model.layers[0].feedForward.(*relu2MLP)
			if !m.wasClosed {
				t.Error("no row was skipped")
			}
			copied := m.downColumns != nil
			if copied != (k != cpu.Generic && !noCopies) {
				t.Errorf("with noCopies %v, copied is %v", noCopies, copied)
			}
			spans := []Span{{Sequence: s, Tokens: ids[:1], Outputs: 1}}
			if n := testing.AllocsPerRun(2, func() { testkit.Must(r.Forward(t.Context(), spans)) }); n != 0 {
				t.Errorf("%v allocations a token", n)
			}
		}
	})
}

// An infinity in a row that the gate closes makes the whole result NaN, so that row may not be skipped.
func TestNoRowIsSkippedThatCouldOverflow(t *testing.T) {
	if cpu.Best() == cpu.Generic {
		t.Skip("the generic kernel skips nothing")
	}
	for scale, wantSkipped := range map[float32]bool{0.05: true, math.MaxFloat32 / 100: false} {
		r := rigOf(t, wideReLU2(t, scale))
		r.after([]int{1})
		m := r.model.layers[0].feedForward.(*relu2MLP)
		x := testkit.Floats(rand.New(rand.NewPCG(3, 4)), m.down.rows)
		y := make([]float32, m.down.cols)
		closed := make([]float32, m.down.cols)
		if skipped := m.upWhereOpen(r.workers, y, x, closed); skipped != wantSkipped {
			t.Errorf("with a scale of %v, skipped is %v", scale, skipped)
		}
	}
}
