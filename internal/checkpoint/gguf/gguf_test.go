package gguf

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

const testdata = "../../../testdata/"

func fixture(t testing.TB, name string) checkpoint.File {
	return checkpoint.FromBytes(name, ct.ReadFile(t, testdata+"gguf/"+name))
}

// small returns a model with two heads of 64, with more metadata and tensors.
func small(arch string, more object, tensors ...ct.Tensor) checkpoint.File {
	meta := object{"general.architecture": arch, arch + ".embedding_length": 128, arch + ".attention.head_count": 2}
	maps.Copy(meta, more)
	return checkpoint.FromBytes("m.gguf", ct.GGUF(meta, append(tensors, ct.F32("token_embd.weight", []int{1, 2}, 1, 2))...))
}

func i2s(name string, scale float32) ct.Tensor {
	trailer := ct.F32("", nil, scale, 0, 0, 0, 0, 0, 0, 0).Data
	return ct.Tensor{Name: name, Type: "I2_S", Shape: []int{4, 32}, Data: append(bytes.Repeat([]byte{0b10_01_00_10}, 32), trailer...)}
}

func TestBlocksDecodeAsTheGGUFPackageDoes(t *testing.T) {
	var expected map[string]map[string]struct{ Type, SHA256 string }
	testkit.Check(t, json.Unmarshal(ct.ReadFile(t, testdata+"gguf/expected.json"), &expected))
	seen := make(map[string]bool)
	for name, want := range expected {
		_, tensors, err := readHeader(fixture(t, name))
		testkit.Check(t, err)
		for _, tensor := range tensors {
			var raw []byte
			for _, v := range ct.Values(t, tensor) {
				if v == 0 {
					v = 0 // not -0
				}
				raw = binary.LittleEndian.AppendUint32(raw, math.Float32bits(v))
			}
			kind := tensor.Values.Storage().Encoding.Name
			if kind != want[tensor.Name].Type || fmt.Sprintf("%x", sha256.Sum256(raw)) != want[tensor.Name].SHA256 {
				t.Errorf("%s: %s, read as %s, has other values", name, tensor.Name, kind)
			}
			seen[kind] = true
		}
	}
	if len(seen) != 17 {
		t.Errorf("the fixtures cover only %v", seen)
	}
}

func TestI2SHasItsFirstRunInTheHighBits(t *testing.T) {
	model, err := Read(small("bitnet-b1.58", nil, i2s("blk.0.attn_q.weight", 2)))
	testkit.Check(t, err)
	if runs := slices.Compact(ct.Values(t, model.Tensors[0])); !slices.Equal(runs, []float32{2, 0, -2, 2}) {
		t.Errorf("the runs are %v", runs)
	}
}

func TestLlamaRowsAndBiasesAreRestored(t *testing.T) {
	rows := []float32{0, 1, 2, 3, 4, 5, 6, 7}
	for arch, want := range map[string][][]float32{
		"llama":  {{0, 2, 1, 3, 4, 6, 5, 7}, {0, 2, 4, 6, 1, 3, 5, 7}, rows},
		"bitnet": {rows, rows, rows},
	} {
		model, err := Read(small(arch, object{arch + ".attention.head_count_kv": 1},
			ct.F32("blk.0.attn_q.bias", []int{8}, rows...),
			ct.F32("blk.0.attn_k.weight", []int{8, 1}, rows...),
			ct.F32("blk.0.attn_v.weight", []int{8, 1}, rows...)))
		testkit.Check(t, err)
		for i := range want {
			if got := ct.Values(t, model.Tensors[i]); !slices.Equal(got, want[i]) {
				t.Errorf("%s: %s is %v, want %v", arch, model.Tensors[i].Name, got, want[i])
			}
		}
		wantJSON(t, model.Config, `{"attention_bias": true}`)
	}
}

func TestEveryPrefixIsTruncated(t *testing.T) {
	file := ct.GGUF(object{"general.architecture": "bitnet", "a": []string{"b"}, "c": 1}, i2s("output.weight", 1))
	for n := range len(file) {
		if _, err := Read(checkpoint.FromBytes("f", file[:n])); !errors.Is(err, checkpoint.ErrTruncated) {
			t.Fatalf("the first %d bytes gave %v", n, err)
		}
	}
}

func TestReadRefuses(t *testing.T) {
	const array, one, huge = "\x09\x00\x00\x00", "\x01\x00\x00\x00\x00\x00\x00\x00", "\x00\x00\x00\x00\x00\x00\x00\x40"
	raw := func(s string) checkpoint.File { return checkpoint.FromBytes("m.gguf", []byte(s)) }
	key := func(name string, value any) checkpoint.File { return small("llama", object{name: value}) }
	tensor := func(name, kind string, shape ...int) checkpoint.File {
		return small("llama", nil, ct.Tensor{Name: name, Type: kind, Shape: shape, Data: make([]byte, 256)})
	}
	norm := ct.F32("output_norm.weight", []int{1}, 1)
	for says, file := range map[string]checkpoint.File{
		"bad magic":                        raw("GGML"),
		"little-endian":                    raw("GGUF\x00\x00\x00\x03"),
		"tensors are over the limit":       raw("GGUF\x03\x00\x00\x00" + huge),
		"keys are over the limit":          raw("GGUF\x03\x00\x00\x00" + one + huge),
		"nesting":                          key("a", ggml.Raw(array+strings.Repeat(array+one, 100))),
		"strings is over the limit":        key("a", ggml.Raw(array+"\x08\x00\x00\x00"+huge)),
		"truncated":                        key("a", ggml.Raw(array+"\x0c\x00\x00\x00"+huge)),
		"value type 13":                    key("a", ggml.Raw("\x0d\x00\x00\x00")),
		"not a power of two":               key("general.alignment", 0),
		`architecture "gemma"`:             key("general.architecture", "gemma"),
		"one part of a split model":        key("split.count", 2),
		`"llama.block_count" has a value`:  key("llama.block_count", "two"),
		`"llama.vocab_size" has a value`:   key("llama.vocab_size", -1),
		`"llama.rope.freq_base" has a val`: key("llama.rope.freq_base", math.Inf(1)),
		`rope scaling "new"`:               key("llama.rope.scaling.type", "new"),
		"dimension_count is 32":            key("llama.rope.dimension_count", 32),
		`hidden_activation "gelu"`:         key("llama.hidden_activation", "gelu"),
		"type IQ1_S":                       tensor("output.weight", "IQ1_S", 32),
		"GGUF type 99":                     tensor("output.weight", "unknown", 32),
		"not whole TQ2_0 blocks":           tensor("output.weight", "TQ2_0", 2, 128),
		"5 dimensions":                     tensor("output.weight", "F32", 1, 1, 1, 1, 1),
		"overlap":                          small("llama", nil, ct.F32("output.weight", []int{9}, 1), norm),
		`"blk.0.attn_q_norm.weight" has`:   tensor("blk.0.attn_q_norm.weight", "F32", 1),
		"does not divide into 2 heads":     tensor("blk.0.attn_q.weight", "F32", 6, 1),
		"not Llama 3's rope scaling":       small("llama", nil, ct.F32("rope_freqs.weight", []int{32}, slices.Repeat([]float32{2}, 32)...)),
		"finite and positive":              tensor("rope_freqs.weight", "F32", 32),
		"do not fit a head":                tensor("rope_freqs.weight", "F32", 16),
		"duplicate tensor name":            small("llama", nil, norm, norm),
		"scale is NaN":                     small("llama", nil, i2s("output.weight", float32(math.NaN()))),
	} {
		_, err := Read(file)
		testkit.WantError(t, err, "m.gguf: ", says)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(ct.ReadFile(f, testdata+"gguf/types.gguf"))
	experts := mixture(nil, ct.F32("blk.0.ffn_up_exps.weight", []int{2, 1, 2}, 0, 1, 2, 3))
	f.Add(testkit.Must(io.ReadAll(io.NewSectionReader(experts.Data, 0, experts.Size))))
	for _, dialect := range arch.Dialects() {
		arch := dialect.Name
		meta := tokenizerKeys()
		maps.Copy(meta, object{"general.architecture": arch, arch + ".embedding_length": 4, arch + ".attention.head_count": 1})
		f.Add(ct.GGUF(meta, i2s("blk.0.attn_q.weight", 1), ct.F32("rope_freqs.weight", []int{2}, 1, 1),
			ct.F32("token_embd.weight", []int{1, 1}, 1), ct.F32("output.weight", []int{1, 1}, 1)))
	}
	f.Add(ct.GGUF(with(with(hybridKeys(), rotationKeys()), object{"general.architecture": "qwen35"}),
		counting("blk.0.attn_qkv_gate.weight", 6), ct.F32("blk.0.ffn_up.weight", []int{1, 2}, 1, 1),
		ct.Tensor{Name: "output.weight", Type: "Q2_0", Shape: []int{1, 128}, Data: make([]byte, 34)}))
	f.Fuzz(func(t *testing.T, file []byte) {
		model, err := Read(checkpoint.FromBytes("f", file))
		if err != nil {
			return
		}
		delete(model.Tokenizer, "tokenizer.model") // the only one that is not JSON
		for _, text := range append(slices.Collect(maps.Values(model.Tokenizer)), model.Config) {
			if !json.Valid(text) {
				t.Fatalf("wrote invalid JSON: %s", text)
			}
		}
		for _, tensor := range model.Tensors {
			ct.Values(t, tensor) // fails if a tensor that was accepted cannot be read
		}
	})
}
