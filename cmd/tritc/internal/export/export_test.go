package export

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf"
	"github.com/tritfmt/tritfmt/internal/checkpoint/safetensors"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/sys/progress"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
	"github.com/tritfmt/tritfmt/llm"
)

const fixtures = "../../../../testdata/models/"

// A variant is a fixture, or a copy of its folder with changes.
type variant struct {
	fixture string
	config  string            // a JSON object, whose members replace the config's
	renames *strings.Replacer // of tensors
	// extra, if set, returns a tensor to add beside a packed projection, which has the size given.
	extra func(module string, rows, cols int) ct.Tensor
	files ct.Files // a nil one is removed
	dense []string
}

func (v variant) convert(t *testing.T) *tritfmt.File {
	input := fixtures + v.fixture
	if filepath.Ext(input) != ".gguf" {
		files := ct.Snapshot(t, input)
		maps.Copy(files, v.files)
		maps.DeleteFunc(files, func(_ string, contents []byte) bool { return contents == nil })
		if v.config != "" {
			config := testkit.Must(members(files["config.json"]))
			var changes map[string]any
			testkit.Check(t, json.Unmarshal([]byte(v.config), &changes))
			maps.Copy(config, changes)
			files["config.json"] = testkit.Must(json.Marshal(config))
		}
		if v.renames != nil || v.extra != nil {
			files["model.safetensors"] = v.edit(files["model.safetensors"])
		}
		input = ct.Folder(t, files)
	}
	return converted(t, input, v.dense...)
}

func (v variant) edit(file []byte) []byte {
	var tensors []ct.Tensor
	for _, tensor := range testkit.Must(safetensors.Read(checkpoint.FromBytes("m", file))) {
		name := tensor.Name
		if v.renames != nil {
			name = v.renames.Replace(name)
		}
		tensors = append(tensors, ct.Tensor{Name: name, Type: tensor.Values.Storage().Encoding.Name, Shape: tensor.Shape, Data: stored(file, tensor)})
		if module, ok := strings.CutSuffix(name, "_proj.weight"); ok && v.extra != nil {
			tensors = append(tensors, v.extra(module+"_proj", 4*tensor.Shape[0], tensor.Shape[1]))
		}
	}
	return ct.Safetensors(tensors...)
}

func stored(file []byte, t checkpoint.Tensor) []byte {
	return file[t.Values.Storage().Offset:][:t.StoredSize()]
}

func bias(module string, rows, _ int) ct.Tensor {
	return ct.BF16(module+".bias", []int{rows}, testkit.Floats(rand.New(rand.NewPCG(1, uint64(len(module)))), rows)...)
}

func norm(name string) func(string, int, int) ct.Tensor {
	return func(module string, _, cols int) ct.Tensor {
		return ct.BF16(module+name, []int{cols}, testkit.Floats(rand.New(rand.NewPCG(2, uint64(len(module)))), cols)...)
	}
}

func converted(t *testing.T, input string, dense ...string) *tritfmt.File {
	t.Helper()
	path := filepath.Join(t.TempDir(), "m.trit")
	_, err := convert.Convert(t.Context(), convert.Options{Input: input, Output: path, Bundle: true, NarrowIfExact: true, KeepDense: dense})
	testkit.Check(t, err)
	f := testkit.Must(tritfmt.Open(path))
	t.Cleanup(func() { _ = f.Close() })
	return f
}

// exported writes f to a new path with the given name, which says what to write.
// It leaves out the notes on which programs can read the result.
func exported(t *testing.T, f *tritfmt.File, name string) (path, notes string, err error) {
	write := Folder
	if filepath.Ext(name) == ".gguf" {
		write = GGUF
	}
	path = filepath.Join(t.TempDir(), name)
	result, err := write(t.Context(), f, testkit.Must(bundle.Inside(f)), path)
	if err != nil {
		ct.WantFiles(t, filepath.Dir(path), ct.Files{})
	}
	onReaders := func(note string) bool { return strings.Contains(note, "ollama") }
	return path, strings.Join(slices.DeleteFunc(result.Notes, onReaders), "\n"), err
}

// The GGUF fixtures have the tensors that llama.cpp's own converter and quantiser write.
func TestTensorsHaveLlamaCppsBytes(t *testing.T) {
	for from, want := range map[string]string{
		"qwen3-grouped": "qwen3-grouped/q2_0-g64.gguf", "qwen3-binary/q1_0.gguf": "qwen3-binary/q1_0.gguf", "qwen35-hadamard/q2_0.gguf": "qwen35-hadamard/q2_0.gguf",
		"maple/tq2_0.gguf": "maple/tq2_0.gguf", "moe-qwen3/q2_0.gguf": "moe-qwen3/q2_0.gguf",
	} {
		path, notes, err := exported(t, variant{fixture: from}.convert(t), "m.gguf")
		testkit.Check(t, err)
		ours, theirs := ct.ReadFile(t, path), ct.ReadFile(t, fixtures+want)
		ternary := 0
		for _, tensor := range testkit.Must(gguf.Read(checkpoint.FromBytes("m", ours))).Tensors {
			if tensor.Values.Storage().Encoding.Ternary {
				if ternary++; !bytes.Contains(theirs, stored(ours, tensor)) {
					t.Errorf("%s: %s has other bytes", from, tensor.Name)
				}
			}
		}
		if ternary < 15 || notes != "" {
			t.Errorf("%s: %d ternary tensors, and the notes %q", from, ternary, notes)
		}
	}
}

// The packed fixtures were written by transformers.
func TestFolderHasTransformersValues(t *testing.T) {
	read := func(dir string) map[string][]float32 {
		values, file := map[string][]float32{}, ct.ReadFile(t, filepath.Join(dir, "model.safetensors"))
		for _, tensor := range testkit.Must(safetensors.Read(checkpoint.FromBytes("m", file))) {
			if tensor.Values.Storage().Encoding.Name != "U8" {
				values[tensor.Name] = ct.Values(t, tensor)
				continue
			}
			for _, b := range stored(file, tensor) {
				values[tensor.Name] = append(values[tensor.Name], float32(b))
			}
		}
		return values
	}
	for _, fixture := range []string{"packed", "llama-packed", "qwen3-grouped"} {
		path, notes, err := exported(t, variant{fixture: fixture}.convert(t), "out")
		testkit.Check(t, err)
		if !maps.EqualFunc(read(path), read(fixtures+fixture), slices.Equal) || notes != "" {
			t.Errorf("%s has other tensors, or the notes %q", fixture, notes)
		}
		if !bytes.Equal(ct.ReadFile(t, path+"/tokenizer.json"), ct.ReadFile(t, fixtures+fixture+"/tokenizer.json")) {
			t.Errorf("%s has another tokenizer", fixture)
		}
	}
}

const (
	biased  = `"attention_bias": true, "mlp_bias": true`
	auto    = `"quantization_config": {"quant_method": "bitnet", "linear_class": "autobitlinear"`
	rounded = "matrices were rounded to F16, by at most 0.031%"
)

// For each target, "" is an exact export, "refused: WORDS" a refusal, and anything else the words of a note.
func TestConvertingBack(t *testing.T) {
	llama := func(config string) variant { return variant{fixture: "llama-packed", config: config} }
	subNorms := strings.NewReplacer("attn_sub_norm", "inner_attn_ln", "ffn_sub_norm", "ffn_layernorm")
	for name, test := range map[string]struct {
		variant
		gguf, folder string
	}{
		"2B4T's graph":    {variant{fixture: "packed"}, "refused: relu2", ""},
		"master weights":  {variant{fixture: "master"}, "refused: relu2", ""},
		"BitNet, SiLU":    {variant{fixture: "packed", config: `{"hidden_act": "silu"}`}, "2 ternary matrices are stored as floats", ""},
		"1bitLLM":         {variant{fixture: "packed", renames: subNorms, config: `{"hidden_act": null, "rms_norm_eps": null, "rope_parameters": null, "model_type": "llama", "architectures": ["BitnetForCausalLM"]}`}, "stored as floats", ""},
		"saved as a head": {variant{fixture: "packed", config: `{"hidden_act": "silu"}`, renames: strings.NewReplacer("model.embed_tokens", "lm_head")}, "stored as floats", ""},
		"Llama":           {llama(""), rounded, ""},
		"a stored head":   {llama(`{"tie_word_embeddings": true}`), rounded, ""},
		"partly dense":    {variant{fixture: "qwen3-grouped", dense: []string{"*o_proj*"}}, "", ""},
		"linear RoPE":     {llama(`{"rope_scaling": {"rope_type": "linear", "factor": 4}}`), rounded, ""},
		"dynamic RoPE":    {llama(`{"rope_scaling": {"rope_type": "dynamic", "factor": 4}}`), "cut to the 256 tokens", ""},
		"Llama 3's RoPE":  {llama(`{"rope_scaling": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192}}`), rounded, ""},
		"YaRN's factor":   {llama(`{"rope_scaling": {"rope_type": "yarn", "factor": 4, "attention_factor": 2}}`), rounded, ""},
		"YaRN's beta":     {llama(`{"rope_scaling": {"rope_type": "yarn", "factor": 4, "beta_fast": 8}}`), "refused: beta_fast", ""},
		"MiniCPM":         {llama(`{"model_type": "minicpm", "architectures": null, "scale_emb": 3, "scale_depth": 0.7, "dim_model_base": 64}`), rounded, "refused: MiniCPM"},
		"biases":          {variant{fixture: "llama-packed", config: `{` + biased + `}`, extra: bias}, rounded, ""},
		"scaled biases":   {variant{fixture: "llama-packed", config: `{` + biased + `, ` + auto + `}}`, extra: bias}, "refused: multiplied by the scale", ""},
		"BitNet's biases": {variant{fixture: "packed", config: `{"hidden_act": "silu", ` + biased + `}`, extra: bias}, "refused: no place for tensor", ""},
		"input norms":     {variant{fixture: "llama-packed", config: `{` + auto + `, "use_rms_norm": true, "rms_norm_eps": 0.1}}`, extra: norm(".rms_norm.weight")}, "refused: norm inside", ""},
		"embedder":        {variant{fixture: "llama-packed", config: `{"rms_norm_eps": 0.1}`, extra: norm(".norm.weight")}, "refused: norm inside", ""},
		"scale groups":    {variant{fixture: "qwen3-grouped"}, "", ""},
		"one bit":         {variant{fixture: "qwen3-binary/q1_0.gguf"}, "", ""},
		"Bonsai 2":        {variant{fixture: "qwen35-hadamard/q2_0.gguf"}, "", "refused: Hadamard"},
		"Maple":           {variant{fixture: "maple/tq2_0.gguf"}, "", "refused: Maple"},
		"Qwen3's experts": {variant{fixture: "moe-qwen3/q2_0.gguf"}, "", ""},
		"a dense stack":   {variant{fixture: "moe-qwen3/q2_0.gguf", dense: []string{"*.1.mlp.experts.*.up_proj"}}, "", ""},
		"a draft block":   {variant{fixture: "qwen35-mtp/q2_0.gguf", dense: []string{"mtp.*"}}, "", "refused: Hadamard"},
	} {
		t.Run(name, func(t *testing.T) {
			f := test.convert(t)
			for target, want := range map[string]string{"m.gguf": test.gguf, "folder": test.folder} {
				path, notes, err := exported(t, f, target)
				if words, refused := strings.CutPrefix(want, "refused: "); refused {
					testkit.WantError(t, err, "cannot run this model", words)
					continue
				}
				if testkit.Check(t, err); !strings.Contains(notes, want) || want == "" && notes != "" {
					t.Errorf("%s: the notes are %q, want %q", target, notes, want)
				}
				wantSameModel(t, f, converted(t, path, test.dense...), strings.Contains(notes, "rounded"))
			}
		})
	}
}

// wantSameModel compares the weights, and then the results.
func wantSameModel(t *testing.T, f, back *tritfmt.File, scalesRounded bool) {
	t.Helper()
	before, after := testkit.Must(open(f, nil)), testkit.Must(open(back, nil))
	names := before.transformersNames()
	for _, a := range before.tensors {
		b := after.find(names.Replace(a.name))
		if b == nil || !slices.Equal(a.shape, b.shape) || (a.ternary == nil) != (b.ternary == nil) {
			t.Fatalf("%s comes back as %+v", a.name, b)
		}
		shape := output{shape: a.shape}
		x, y := make([]float32, shape.cols()), make([]float32, shape.cols())
		for r := range shape.rows() {
			testkit.Check(t, errors.Join(a.row(x, r), b.row(y, r)))
			if !slices.EqualFunc(x, y, func(x, y float32) bool { return x == y || scalesRounded && a.ternary != nil && roundToHalf(x) == y }) {
				t.Fatalf("%s comes back with another row %d", a.name, r)
			}
		}
	}
	wantSameResults(t, f, back, !scalesRounded)
}

// Experts of one stack share a type, though each has scales of its own kind.
func TestUnevenExperts(t *testing.T) {
	const up = "model.layers.0.mlp.experts.5.up_proj.weight"
	original := modeltest.Converted(t, convert.Options{Input: fixtures + "maple/tq2_0.gguf", Bundle: true})
	edited := func(edit func(modeltest.Parts)) *tritfmt.File {
		return testkit.Must(tritfmt.Parse(modeltest.Edited(t, original, edit)))
	}
	withOneScale := func(scale float32) func(modeltest.Parts) {
		return func(p modeltest.Parts) {
			trits := p.Tensors[up+".trits"]
			trits.Scale = scale
			if scale < 1e-7 { // as conversion stores an expert of zeros
				clear(trits.Data)
			}
			p.Tensors[up] = trits
			delete(p.Tensors, up+".trits")
			delete(p.Tensors, up+".scales")
		}
	}
	for _, edit := range []func(modeltest.Parts){withOneScale(0.25), withOneScale(1e-8), modeltest.Key("swiglu_clamp", []int{0, 2, 7, 3})} {
		f := edited(edit)
		path, notes, err := exported(t, f, "m.gguf")
		if testkit.Check(t, err); notes != "" {
			t.Errorf("the notes are %q", notes)
		}
		wantSameModel(t, f, converted(t, path), false)
	}

	_, _, err := exported(t, edited(func(p modeltest.Parts) {
		p.Config["tie_word_embeddings"] = true
		delete(p.Tensors, "lm_head.weight")
	}), "m.gguf")
	testkit.WantError(t, err, "needs a head")
}

func TestDraftBlockGoesBackAsQ4(t *testing.T) {
	for stored, dense := range map[string][]string{"Q4_0": nil, "F32": {"mtp.*"}} {
		f := variant{fixture: "qwen35-mtp/q2_0.gguf", dense: dense}.convert(t)
		path, _, err := exported(t, f, "m.gguf")
		testkit.Check(t, err)
		back := testkit.Must(gguf.Read(checkpoint.FromBytes("m", ct.ReadFile(t, path)))).Tensors
		block := testkit.Must(open(f, nil)).draft
		if len(block) != 15 {
			t.Fatalf("the block has %d tensors", len(block))
		}
		for _, ours := range block {
			theirs := back[slices.IndexFunc(back, func(t checkpoint.Tensor) bool { return t.Name == ours.name })]
			want := make([]float32, theirs.Len())
			for r, row := range slices.Collect(slices.Chunk(want, ours.shape[len(ours.shape)-1])) {
				testkit.Check(t, ours.row(row, r))
			}
			if got := theirs.Values.Storage().Encoding.Name; !slices.Equal(ct.Values(t, theirs), want) || len(ours.shape) == 2 && got != stored {
				t.Errorf("%s comes back as %s, or with other values", ours.name, got)
			}
		}
	}
}

// wantSameResults compares the ids of a prompt and of a chat, and the logits.
func wantSameResults(t *testing.T, f, back *tritfmt.File, toTheBit bool) {
	t.Helper()
	observe := func(f *tritfmt.File) (ids []int, logits []float32) {
		m := testkit.Must(llm.New(f, nil, llm.Options{Workers: 1, NoScreen: true}))
		defer func() { _ = m.Close() }()
		const text = "The river wasn't  1234 little stones, 日本語."
		result := testkit.Must(m.Generate(t.Context(), llm.Request{Prompt: text, MaxTokens: 1, KeepLogits: true}, nil))
		return append(result.PromptIDs, testkit.Must(m.Prompt(llm.Request{Messages: []llm.Message{{Role: "user", Content: text}}})).IDs...), result.Logits
	}
	wantIDs, want := observe(f)
	gotIDs, got := observe(back)
	var dot, squaresWant, squaresGot float64
	for i := range want {
		a, b := float64(want[i]), float64(got[i])
		dot, squaresWant, squaresGot = dot+a*b, squaresWant+a*a, squaresGot+b*b
	}
	cosine, ratio := dot/math.Sqrt(squaresWant*squaresGot), squaresGot/squaresWant
	if !slices.Equal(gotIDs, wantIDs) || !(cosine > 0.998 && math.Abs(ratio-1) < 0.05) || toTheBit && !slices.Equal(got, want) {
		t.Errorf("it comes back with a cosine of %v, and the ids %v for %v", cosine, gotIDs, wantIDs)
	}
}

func TestNotesOnReaders(t *testing.T) {
	for fixture, want := range map[string][]string{
		"qwen35-hadamard/q2_0.gguf": {"an older one, or an ollama built on it, loads the file and writes nonsense", "Q2_0 needs a recent llama.cpp, and ollama may refuse it"},
		"qwen3-binary/q1_0.gguf":    {"Q1_0 needs a recent llama.cpp"},
		"llama-packed":              {rounded},
	} {
		result := testkit.Must(GGUF(t.Context(), variant{fixture: fixture}.convert(t), nil, filepath.Join(t.TempDir(), "m.gguf")))
		if !slices.EqualFunc(result.Notes, want, strings.Contains) {
			t.Errorf("%s: the notes are %q", fixture, result.Notes)
		}
	}
}

func TestFalcon3IsSplitDifferentlyThere(t *testing.T) {
	keys := testkit.Must(members(ct.ReadFile(t, fixtures+"llama-packed/tokenizer.json")))
	keys["pre_tokenizer"] = json.RawMessage(`{"type": "Sequence", "pretokenizers": [{"type": "Punctuation", "behavior": "Contiguous"},
		{"type": "ByteLevel", "add_prefix_space": false, "use_regex": true}, {"type": "Digits", "individual_digits": true}]}`)
	falcon3 := variant{fixture: "llama-packed", files: ct.Files{"tokenizer.json": testkit.Must(marshalMembers(keys))}}
	_, notes, err := exported(t, falcon3.convert(t), "m.gguf")
	if testkit.Check(t, err); !strings.Contains(notes, "splits digits and punctuation differently") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestSamplingSettingsGoThereAndBack(t *testing.T) {
	const settings = `"temperature": 0.6, "top_k": 20, "top_p": 0.95, "min_p": 0.05, "repetition_penalty": 1.1`
	for doSample, want := range map[string]string{
		"true":  "map[do_sample:true min_p:0.05 repetition_penalty:1.1 temperature:0.6 top_k:20 top_p:0.95]",
		"false": "map[repetition_penalty:1.1]",
	} {
		files := ct.Files{"generation_config.json": []byte(`{"do_sample": ` + doSample + `, ` + settings + `}`)}
		path, _, err := exported(t, variant{fixture: "llama-packed", files: files}.convert(t), "m.gguf")
		testkit.Check(t, err)
		var got map[string]any
		testkit.Check(t, json.Unmarshal(testkit.Must(gguf.Read(checkpoint.FromBytes("m", ct.ReadFile(t, path)))).Tokenizer["generation_config.json"], &got))
		if maps.DeleteFunc(got, func(key string, _ any) bool { return strings.HasSuffix(key, "_id") }); fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestScalesOutsideHalfPrecision(t *testing.T) {
	scales := strings.NewReplacer("weight_scale", "rotary_emb.inv_freq") // a name that the loader passes over
	for _, divisor := range []float32{1e-6, 1e7} {
		f := variant{fixture: "llama-packed", renames: scales, extra: func(module string, _, _ int) ct.Tensor {
			return ct.F32(module+".weight_scale", []int{1}, divisor)
		}}.convert(t)
		path, notes, err := exported(t, f, "m.gguf")
		if testkit.Check(t, err); !strings.HasPrefix(notes, "14 ternary matrices are stored as floats") {
			t.Errorf("the notes are %q", notes)
		}
		if got := testkit.Must(converted(t, path).Matrix("model.layers.0.mlp.up_proj.weight")).Scale(); got != 1/divisor {
			t.Errorf("the scale %v comes back as %v", 1/divisor, got)
		}
	}
}

func TestTokenizers(t *testing.T) {
	original := string(ct.ReadFile(t, fixtures+"llama-packed/tokenizer.json"))
	otherSplit := variant{fixture: "llama-packed", files: ct.Files{"tokenizer.json": []byte(strings.Replace(original, "{1,3}", "{1,2}", 1))}}
	_, _, err := exported(t, otherSplit.convert(t), "m.gguf")
	testkit.WantError(t, err, "none of its pre-tokenizers", "--no-tokenizer")

	withOnly := func(name string, contents []byte) *tritfmt.File {
		files := ct.Files{"tokenizer.json": nil, "tokenizer_config.json": nil, "generation_config.json": nil}
		files[name] = contents
		return variant{fixture: "llama-packed", files: files}.convert(t)
	}
	const pieces = "../../../../internal/text/tokenizer/testdata/pieces/"
	_, _, err = exported(t, withOnly("tokenizer.model", ct.ReadFile(t, pieces+"no-prefix.model")), "m.gguf")
	testkit.WantError(t, err, "byte_fallback")

	// The order of the merges, which is not that of the ids, decides "abc".
	const marked = `{"normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
		"decoder": {"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}, {"type": "Fuse"}]},
		"model": {"type": "BPE", "byte_fallback": true, "unk_token": "<unk>", "merges": ["b c", "a b"],
			"vocab": {"<unk>": 0, "<0x21>": 1, "▁": 2, "a": 3, "b": 4, "c": 5, "ab": 6, "bc": 7}}}`
	for text, f := range map[string]*tritfmt.File{
		"the  weights of a model, 日本語": withOnly("tokenizer.model", ct.ReadFile(t, pieces+"llama.model")),
		"abc ab!":                      withOnly("tokenizer.json", []byte(marked)),
	} {
		path, _, err := exported(t, f, "m.gguf")
		testkit.Check(t, err)
		encode := func(f *tritfmt.File) []int {
			return testkit.Must(testkit.Must(tokenizer.LoadFS(testkit.Must(bundle.Inside(f)))).Encode(text))
		}
		if got, want := encode(converted(t, path)), encode(f); !slices.Equal(got, want) {
			t.Errorf("%q comes back as %v, want %v", text, got, want)
		}
	}
}

// In Hugging Face's form, Qwen3.5 has other gains, rates and orders of heads than in GGUF's. The runtime knows both.
func TestHybridChangesForm(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	var tensors []ct.Tensor
	add := func(name string, shape ...int) {
		size := output{shape: shape}
		values := testkit.Floats(rng, size.rows()*size.cols())
		for i := range values {
			if values[i] /= 2; len(shape) == 2 && shape[0] > 4 { // ternary, with a scale for each 128 columns
				values[i] = float32(rng.IntN(3)-1) * float32(1+i/128%3) / 16
			}
		}
		tensors = append(tensors, ct.F32("model."+name, shape, values...))
	}
	add("embed_tokens.weight", 512, 128)
	add("norm.weight", 128)
	for name, shape := range map[string][]int{
		"input_layernorm.weight": {128}, "post_attention_layernorm.weight": {128},
		"mlp.gate_proj.weight": {128, 128}, "mlp.up_proj.weight": {128, 128}, "mlp.down_proj.weight": {128, 128},
		"linear_attn.in_proj_qkv.weight": {512, 128}, "linear_attn.in_proj_z.weight": {256, 128}, "linear_attn.out_proj.weight": {128, 256},
		"linear_attn.in_proj_a.weight": {4, 128}, "linear_attn.in_proj_b.weight": {4, 128}, "linear_attn.A_log": {4}, "linear_attn.dt_bias": {4},
		"linear_attn.conv1d.weight": {512, 1, 4}, "linear_attn.norm.weight": {64},
	} {
		rng = rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(name))), 4)) // whatever the map's order
		add("layers.0."+name, shape...)
	}
	f := variant{fixture: "packed", files: ct.Files{"model.safetensors": ct.Safetensors(tensors...), "config.json": []byte(`{
		"model_type": "qwen3_5_text", "vocab_size": 512, "hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 1,
		"num_attention_heads": 2, "head_dim": 64, "tie_word_embeddings": true, "layer_types": ["linear_attention"],
		"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 64, "linear_value_head_dim": 64}`)}}.convert(t)
	path, _, err := exported(t, f, "m.gguf")
	testkit.Check(t, err)
	back := converted(t, path)
	wantSameResults(t, f, back, false)
	_, _, err = exported(t, back, "folder")
	testkit.WantError(t, err, "came from GGUF")
	path, _, err = exported(t, f, "folder")
	testkit.Check(t, err)
	wantSameModel(t, f, converted(t, path), false)
}

func TestOutputIsWholeOrAbsent(t *testing.T) {
	f := variant{fixture: "llama-packed"}.convert(t)
	dir := ct.Folder(t, ct.Files{"m.gguf": []byte("old"), "full/notes": []byte("mine")})
	before := ct.Snapshot(t, dir)
	interrupted := func() context.Context {
		ctx, cancel := context.WithCancel(t.Context())
		t.Cleanup(cancel)
		return progress.With(ctx, func(done, total int64) {
			if done > total/2 {
				cancel()
			}
		})
	}
	_, err := GGUF(interrupted(), f, nil, filepath.Join(dir, "m.gguf"))
	testkit.WantError(t, err, "canceled")
	_, err = Folder(interrupted(), f, nil, filepath.Join(dir, "new"))
	testkit.WantError(t, err, "canceled")
	for _, taken := range []string{"full", "m.gguf"} {
		_, err = Folder(t.Context(), f, nil, filepath.Join(dir, taken))
		testkit.WantError(t, err, "exists already")
	}
	ct.WantFiles(t, dir, before)

	empty := t.TempDir()
	result := testkit.Must(Folder(t.Context(), f, nil, empty+"/"))
	if size := testkit.Must(os.Stat(filepath.Join(empty, "model.safetensors"))).Size(); size != result.Size {
		t.Errorf("%d bytes are reported as %d", size, result.Size)
	}
}
