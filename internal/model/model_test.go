package model

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/convert"
	"github.com/tritfmt/tritfmt/internal/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/tokenizer"
)

const ternaryModels = "../../testdata/models/"

// converted returns the bytes of a checkpoint as a .trit file.
func converted(t testing.TB, opts convert.Options) []byte {
	opts.Output = filepath.Join(t.TempDir(), "m.trit")
	testkit.Must(convert.Convert(context.Background(), opts))
	return testkit.Must(os.ReadFile(opts.Output))
}

func load(t testing.TB, file []byte, opts tritfmt.Options) (*Session, error) {
	engine := testkit.Must(tritfmt.NewEngine(opts))
	t.Cleanup(engine.Close)
	m, err := Load(testkit.Must(tritfmt.Parse(file)), engine)
	if err != nil {
		return nil, err
	}
	return m.NewSession(engine), nil
}

func session(t testing.TB, opts convert.Options) *Session {
	return testkit.Must(load(t, converted(t, opts), tritfmt.Options{}))
}

func set(s *Session, ids []int) []float32 { return testkit.Must(s.Set(context.Background(), ids)) }

func greedy(s *Session, prompt []int, n int) []int {
	ids := slices.Clone(prompt)
	for range n {
		logits := set(s, ids)
		ids = append(ids, slices.Index(logits, slices.Max(logits)))
	}
	return ids[len(prompt):]
}

func wantClose(t *testing.T, got, want []float32) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%d logits, want %d", len(got), len(want))
	}
	for i := range got {
		if !(math.Abs(float64(got[i]-want[i])) <= 1e-3) {
			t.Fatalf("logit %d is %v, want %v", i, got[i], want[i])
		}
	}
}

type expectation struct {
	Prompt     string
	PromptIDs  []int     `json:"prompt_ids"`
	GreedyIDs  []int     `json:"greedy_ids"`
	GreedyText string    `json:"greedy_text"`
	Logits     []float32 `json:"last_logits"`
}

func TestTernaryModelsMatchTransformers(t *testing.T) {
	for _, name := range []string{"master", "packed", "llama-packed"} {
		want := testkit.ReadJSON[expectation](t, ternaryModels+name+"/expected.json")
		for _, embed := range []tritfmt.DType{tritfmt.F32, tritfmt.BF16} {
			t.Run(name+"/"+embed.String(), func(t *testing.T) {
				s := session(t, convert.Options{Input: ternaryModels + name, EmbedType: embed})
				wantClose(t, set(s, want.PromptIDs), want.Logits)
				if got := greedy(s, want.PromptIDs, 16); !slices.Equal(got, want.GreedyIDs) {
					t.Errorf("greedy ids are %v, want %v", got, want.GreedyIDs)
				}
			})
		}
	}
}

func TestImportedGGUFMatchesTransformers(t *testing.T) {
	want := testkit.ReadJSON[expectation](t, ternaryModels+"packed/expected.json")
	wantClose(t, set(session(t, convert.Options{Input: "../../testdata/gguf/i2s.gguf"}), want.PromptIDs), want.Logits)
}

func TestLongPromptsMatchTransformers(t *testing.T) {
	for _, name := range []string{"llama3-rope", "wide-heads", "bitnet-silu"} {
		t.Run(name, func(t *testing.T) {
			want := testkit.ReadJSON[struct {
				IDs   []int
				After map[int][]float32 `json:"logits_after"`
			}](t, "testdata/"+name+"/expected.json")
			s := session(t, convert.Options{Input: "testdata/" + name, KeepDense: []string{"*"}})
			for _, n := range []int{1, 70, 256, 257, 600} {
				wantClose(t, set(s, want.IDs[:n]), want.After[n])
			}
		})
	}
}

func TestPublishedModelMatchesTransformers(t *testing.T) {
	dir := os.Getenv("TRIT_SMOLLM2")
	if dir == "" {
		t.Skip("set TRIT_SMOLLM2 to a download of HuggingFaceTB/SmolLM2-135M-Instruct")
	}
	s, tok := session(t, convert.Options{Input: dir, KeepDense: []string{"*"}, EmbedType: tritfmt.BF16}), testkit.Must(tokenizer.Load(dir))
	for _, want := range testkit.ReadJSON[[]expectation](t, "testdata/smollm2.json") {
		prompt := testkit.Must(tok.Encode(want.Prompt))
		ids := greedy(s, prompt, len(want.GreedyIDs))
		if !slices.Equal(prompt, want.PromptIDs) || !slices.Equal(ids, want.GreedyIDs) || tok.Decode(ids) != want.GreedyText {
			t.Errorf("after %d tokens: %q, want %q", len(prompt), tok.Decode(ids), want.GreedyText)
		}
	}
}

// A draft is a model taken apart, to be changed and written again.
type draft struct {
	config  map[string]any
	tensors map[string]tritfmt.Tensor
}

func (d draft) rename(from, to string) {
	for name, t := range maps.Clone(d.tensors) {
		delete(d.tensors, name)
		d.tensors[strings.Replace(name, from, to, 1)] = t
	}
}

func edited(t *testing.T, file []byte, edit func(d draft)) []byte {
	f := testkit.Must(tritfmt.Parse(file))
	d := draft{tensors: map[string]tritfmt.Tensor{}}
	testkit.Check(t, json.Unmarshal(f.Config(), &d.config))
	for _, tensor := range f.Tensors() {
		d.tensors[tensor.Name] = tensor
	}
	edit(d)
	var table []tritfmt.Tensor
	for _, name := range slices.Sorted(maps.Keys(d.tensors)) {
		tensor := d.tensors[name]
		tensor.Name = name
		table = append(table, tensor)
	}
	path := filepath.Join(t.TempDir(), "edited.trit")
	w := testkit.Must(tritfmt.Create(path, testkit.Must(json.Marshal(d.config)), table))
	for _, tensor := range table {
		testkit.Check(t, w.Begin(tensor.Name, tensor.Scale))
		testkit.Must(w.Write(file[tensor.Offset:][:tensor.Size]))
	}
	testkit.Check(t, w.Close())
	return testkit.Must(os.ReadFile(path))
}

// The checksums are not a reference for the values; the tests above are. They
// pin the bits, so that every kernel and architecture is held to the same ones.
func TestLogitsAreTheSameBitsEverywhere(t *testing.T) {
	ids := make([]int, 270)
	for i := range ids {
		ids[i] = i * i % 509
	}
	for _, c := range []struct {
		opts     convert.Options
		checksum uint32
	}{
		{convert.Options{Input: ternaryModels + "master", KeepDense: []string{"*.k_proj.weight"}}, 0x539f817e},
		{convert.Options{Input: ternaryModels + "llama-packed", EmbedType: tritfmt.BF16}, 0xc8a484f8},
	} {
		file := edited(t, converted(t, c.opts), func(d draft) { d.config["max_position_embeddings"] = len(ids) })
		testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
			for workers, batch := range map[int]int{1: 1, 2: len(ids), 3: 53} {
				s := testkit.Must(load(t, file, tritfmt.Options{Workers: workers, Kernel: k.String()}))
				s.kernel = k
				for part := range slices.Chunk(ids, batch) {
					testkit.Must(s.Append(context.Background(), part...))
				}
				if got := crc32.ChecksumIEEE(testkit.Must(binary.Append(nil, binary.LittleEndian, s.logits))); got != c.checksum {
					t.Errorf("%s in batches of %d: checksum %#x, want %#x", c.opts.Input, batch, got, c.checksum)
				}
			}
		})
	}
}

func TestModelErrors(t *testing.T) {
	file := converted(t, convert.Options{Input: ternaryModels + "packed"})
	key := func(name string, value any) func(draft) { return func(d draft) { d.config[name] = value } }
	extra := func(name string) func(draft) {
		return func(d draft) { d.tensors[name] = d.tensors["model.norm.weight"] }
	}
	type object = map[string]any
	for words, edit := range map[string]func(draft){
		`"model.layers.1.mlp.up_proj.weight" is missing`:        func(d draft) { delete(d.tensors, "model.layers.1.mlp.up_proj.weight") },
		`"model.layers.2.input_layernorm.weight" is missing`:    key("num_hidden_layers", 1<<24),
		`"lm_head.weight" is missing`:                           key("tie_word_embeddings", false),
		`gate_proj.weight" has shape [344 128], but the config`: key("intermediate_size", 345),
		`"model.layers.0.self_attn.q_proj.bias" is a bias`:      extra("model.layers.0.self_attn.q_proj.bias"),
		`"model.layers.0.self_attn.q_norm.weight" has no place`: extra("model.layers.0.self_attn.q_norm.weight"),
		`"model.layers.1.input_layernorm.weight" has no place`:  key("num_hidden_layers", 1),
		`hidden_act "gelu"`:                        key("hidden_act", "gelu"),
		`RoPE type "yarn"`:                         key("rope_scaling", object{"type": "yarn"}),
		`RoPE type "dynamic"`:                      key("rope_parameters", object{"rope_type": "dynamic"}),
		"low_freq_factor":                          key("rope_scaling", object{"rope_type": "llama3", "factor": 8}),
		"partial_rotary_factor":                    key("partial_rotary_factor", 0.5),
		`model_type "qwen3"`:                       key("model_type", "qwen3"),
		"BitNetForSequenceClassification":          key("architectures", []string{"BitNetForSequenceClassification"}),
		"attention_bias":                           key("attention_bias", true),
		"use_rms_norm":                             key("quantization_config", object{"use_rms_norm": true}),
		"hidden_size is missing":                   key("hidden_size", nil),
		"is not a multiple of num_key_value_heads": key("num_key_value_heads", 3),
		"vocab_size is a JSON string, want int":    key("vocab_size", "many"),
	} {
		_, err := load(t, edited(t, file, edit), tritfmt.Options{})
		testkit.WantError(t, err, words)
	}

	for _, tensor := range testkit.Must(tritfmt.Parse(file)).Tensors() {
		if tensor.Name == "model.layers.1.self_attn.v_proj.weight" {
			file[tensor.Offset], file[tensor.Offset+8] = 1, 1
		}
	}
	if _, err := load(t, file, tritfmt.Options{}); !errors.As(err, new(*tritfmt.PlaneError)) {
		t.Errorf("both planes set: got %v", err)
	}
}

func TestEquivalentSpellings(t *testing.T) {
	file, ids := converted(t, convert.Options{Input: "testdata/bitnet-silu", Force: true}), []int{3, 1, 4, 1, 5}
	want := set(testkit.Must(load(t, file, tritfmt.Options{})), ids)
	for name, edit := range map[string]func(draft){
		"1bitLLM's names": func(d draft) {
			d.config["model_type"], d.config["architectures"] = "llama", []string{"BitnetForCausalLM"}
			d.rename("attn_sub_norm", "inner_attn_ln")
			d.rename("ffn_sub_norm", "ffn_layernorm")
		},
		"default theta":     func(d draft) { delete(d.config, "rope_parameters") },
		"nested theta wins": func(d draft) { d.config["rope_theta"] = 7 },
		"a saved RoPE table": func(d draft) {
			d.tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = d.tensors["model.norm.weight"]
		},
		"a stored head wins": func(d draft) { d.config["tie_word_embeddings"] = true },
	} {
		if got := set(testkit.Must(load(t, edited(t, file, edit), tritfmt.Options{})), ids); !slices.Equal(got, want) {
			t.Errorf("%s: the logits changed", name)
		}
	}
}

func TestSequenceLimitsAndReuse(t *testing.T) {
	s := session(t, convert.Options{Input: ternaryModels + "packed"})
	want := slices.Clone(set(s, []int{1, 2, 3, 9}))
	set(s, []int{1, 2, 3, 4, 5, 6})
	if got := set(s, []int{1, 2, 3, 9}); !slices.Equal(got, want) || s.end != 1 {
		t.Errorf("going back computed %d tokens, or changed the logits", s.end)
	}

	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	_, interrupted := s.Append(cancelled, 1)
	_, tooLong := s.Set(context.Background(), make([]int, 257))
	if !errors.Is(interrupted, context.Canceled) || !errors.Is(tooLong, ErrContextFull) || s.Len() != 4 {
		t.Errorf("got %v and %v, and %d tokens are left", interrupted, tooLong, s.Len())
	}
	_, err := s.Append(context.Background(), 512)
	testkit.WantError(t, err, "512", "vocabulary")
	_, err = s.Set(context.Background(), nil)
	testkit.WantError(t, err, "no tokens")
}

func TestDecodingAllocatesOnlySlabs(t *testing.T) {
	s := session(t, convert.Options{Input: "testdata/bitnet-silu", Force: true})
	decode := func() { testkit.Must(s.Append(context.Background(), 7)) }
	// AllocsPerRun adds a warm-up, which takes the first slab.
	if n := testing.AllocsPerRun(slabTokens-1, decode); n != 0 || len(s.cache.slabs) != 1 {
		t.Errorf("%v allocations a token, and %d slabs for %d tokens", n, len(s.cache.slabs), s.Len())
	}
	if decode(); len(s.cache.slabs) != 2 {
		t.Errorf("%d slabs for %d tokens", len(s.cache.slabs), s.Len())
	}
}

func TestSincos(t *testing.T) {
	for angle := float32(0); angle < 2e5; angle = angle*1.01 + 0.001 {
		sin, cos := sincos(angle)
		if wantSin, wantCos := math.Sincos(float64(angle)); math.Hypot(float64(sin)-wantSin, float64(cos)-wantCos) > 6e-8 {
			t.Fatalf("sincos(%v) = %v, %v, want %v, %v", angle, sin, cos, wantSin, wantCos)
		}
	}
}

func FuzzConfig(f *testing.F) {
	for _, pattern := range []string{ternaryModels + "*/config.json", "testdata/*/config.json"} {
		for _, path := range testkit.Must(filepath.Glob(pattern)) {
			f.Add(testkit.Must(os.ReadFile(path)))
		}
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := parseConfig(text)
		if err != nil {
			return
		}
		for _, frequency := range c.rope.frequencies(c.headDim) {
			if !(frequency >= 0 && frequency <= 1) {
				t.Fatalf("accepted a config with frequency %v", frequency)
			}
		}
	})
}
