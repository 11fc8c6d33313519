package convert

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

const (
	testdata    = "../../../testdata/"
	conformance = testdata + "conformance/convert/"
	qProj       = "model.layers.0.self_attn.q_proj.weight"

	masterConfig = `{"quantization_config": {"quant_method": "bitnet", "linear_class": "autobitlinear", "quantization_mode": "online"}}`
	autoConfig   = `{"quantization_config": {"quant_method": "bitnet", "linear_class": "autobitlinear"}}`
	namedConfig  = `{"model_type": "bitnet"}`
	llamaConfig  = `{"model_type": "llama"}`
)

func folderOf(config string, tensors ...ct.Tensor) ct.Files {
	return ct.Files{configFile: []byte(config), singleFile: ct.Safetensors(tensors...)}
}

// converted converts with Verify, and opens the result for the length of the test.
func converted(t *testing.T, opts Options) (*tritfmt.File, Result) {
	t.Helper()
	if opts.Output == "" {
		opts.Output = filepath.Join(t.TempDir(), "m.trit")
	}
	opts.Verify = true
	result, err := Convert(t.Context(), opts)
	testkit.Check(t, err)
	f, err := tritfmt.Open(opts.Output)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, f.Close()) })
	return f, result
}

// warns reports whether one warning has all the words.
func warns(result Result, words ...string) bool {
	return slices.ContainsFunc(result.Warnings, func(warning string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(warning, word) })
	})
}

func tritsOf(t *testing.T, f *tritfmt.File, name string) (trits []int8, scale float32) {
	t.Helper()
	m, err := f.Matrix(name)
	testkit.Check(t, err)
	trits = make([]int8, m.Rows()*m.Cols())
	for r := range m.Rows() {
		testkit.Check(t, m.Row(trits[r*m.Cols():][:m.Cols()], r))
	}
	return trits, m.Scale()
}

func floatsOf(t *testing.T, f *tritfmt.File, name string) []float32 {
	t.Helper()
	d, err := f.Dense(name)
	testkit.Check(t, err)
	values := make([]float32, d.Rows()*d.Cols())
	for r := range d.Rows() {
		d.Row(values[r*d.Cols():][:d.Cols()], r)
	}
	return values
}

func TestConformanceBytesOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, threads := range []int{1, 2, 9} {
		runtime.GOMAXPROCS(threads)
		for _, dtype := range []tritfmt.DType{tritfmt.F32, tritfmt.BF16} {
			output := filepath.Join(t.TempDir(), "m.trit")
			_, result := converted(t, Options{Input: conformance + "checkpoint", Output: output, EmbedType: dtype})
			want := ct.ReadFile(t, conformance+dtype.String()+".trit")
			ct.WantFiles(t, filepath.Dir(output), ct.Files{"m.trit": want})
			if result.Size != int64(len(want)) || (result.Widened == 6*70*2) != (dtype == tritfmt.F32) {
				t.Errorf("%v: the result is %+v", dtype, result)
			}
		}
	}
}

func TestScalesAndTritsAreThoseOfTransformers(t *testing.T) {
	for _, c := range []struct {
		input, model string
		tolerance    float64 // of a scale, relative
		tensors      int
	}{
		{"models/master", "master", 5e-7, 24}, // transformers adds no epsilon
		{"models/packed", "packed", 0, 24},
		{"models/llama-packed", "llama-packed", 0, 21},
		{"gguf/i2s.gguf", "packed", 0, 24},
		{"gguf/quantized.gguf", "llama-packed", 0x1p-11, 21}, // its scales are F16
	} {
		t.Run(c.input, func(t *testing.T) {
			var expected struct {
				Tensors map[string]struct {
					Scale  float64
					SHA256 string `json:"trits_sha256"`
				}
			}
			testkit.Check(t, json.Unmarshal(ct.ReadFile(t, testdata+"models/"+c.model+"/expected.json"), &expected))
			f, result := converted(t, Options{Input: testdata + c.input})
			if result.Matrices != len(expected.Tensors) || len(f.Tensors()) != c.tensors {
				t.Errorf("the result is %+v", result)
			}
			for name, want := range expected.Tensors {
				trits, scale := tritsOf(t, f, name)
				raw := make([]byte, len(trits))
				for i, trit := range trits {
					raw[i] = byte(trit)
				}
				if fmt.Sprintf("%x", sha256.Sum256(raw)) != want.SHA256 {
					t.Errorf("%s has other trits", name)
				}
				if math.Abs(float64(scale)-want.Scale) > c.tolerance*want.Scale {
					t.Errorf("%s has scale %v, want %v", name, scale, want.Scale)
				}
			}
		})
	}
}

// plainAbsmean is the definition that the encoder's shortcuts must agree with.
func plainAbsmean(values []float32) (trits []int8, scale float32) {
	var sum float64
	for _, v := range values {
		sum += math.Abs(float64(v))
	}
	scale = float32(sum/float64(len(values))) + 1e-8
	for _, v := range values {
		trits = append(trits, int8(max(-1, min(1, math.Round(float64(v/scale))))))
	}
	return trits, scale
}

func TestAbsmeanAgreesWithItsDefinition(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	shapes := [][]int{{2, spanLen}, {2, 2*spanLen + 65}, {9000, 129}} // the last takes several pieces
	for cols := 1; cols <= 130; cols++ {
		shapes = append(shapes, []int{1 + rng.IntN(4), cols})
	}
	tensors := []ct.Tensor{
		ct.F32("ties.q_proj.weight", []int{1, 4}, 0.5, -0.5, 1.5, -1.5),
		ct.BF16("ties.k_proj.weight", []int{1, 4}, 0.5, -0.5, 1.5, -1.5),
		ct.F32("below.q_proj.weight", []int{1, 2}, math.Nextafter32(0.5, 0), 1.5),
		ct.BF16("huge.q_proj.weight", []int{1, 3}, math.MaxFloat32, -math.MaxFloat32, 1),
	}
	for i, shape := range shapes {
		values, size := make([]float32, shape[0]*shape[1]), math.Pow(10, float64(rng.IntN(20)-12))
		for j := range values {
			values[j] = float32(rng.NormFloat64() * size)
		}
		tensors = append(tensors, ct.F32(fmt.Sprint(i, ".up_proj.weight"), shape, values...), ct.BF16(fmt.Sprint(i, ".o_proj.weight"), shape, values...))
	}
	f, _ := converted(t, Options{Input: ct.Folder(t, folderOf(masterConfig, tensors...))})
	for _, tensor := range tensors {
		encoding := map[string]*checkpoint.Encoding{"F32": checkpoint.F32, "BF16": checkpoint.BF16}[tensor.Type]
		values := make([]float32, len(tensor.Data)/encoding.BlockSize)
		encoding.Decode(values, tensor.Data)
		want, wantScale := plainAbsmean(values)
		if got, scale := tritsOf(t, f, tensor.Name); !slices.Equal(got, want) || scale != wantScale {
			t.Errorf("%s %v: scale %v, want %v; or the trits differ", tensor.Name, tensor.Shape, scale, wantScale)
		}
	}
}

func TestFamiliesGiveTheirScale(t *testing.T) {
	scaled := ct.BF16(qProj, []int{4, 1}, 2, 0, -2, 0)
	floats := ct.F32(qProj, []int{4, 1}, 3, 0.25, -4.5, -0.25)
	trits := ct.BF16(qProj, []int{4, 1}, 1, 0, -1, 0)
	packed := ct.Tensor{Name: qProj, Type: "U8", Shape: []int{1, 1}, Data: []byte{0b01_00_01_10}}
	four := ct.BF16(qProj+"_scale", []int{1}, 4)
	for name, c := range map[string]struct {
		files ct.Files
		force bool
		scale float32
	}{
		"scaled floats keep their magnitude": {folderOf(llamaConfig, scaled), false, 2},
		"also when forced":                   {folderOf(llamaConfig, scaled), true, 2},
		"also when named BitNet":             {folderOf(namedConfig, scaled), false, 2},
		"but not as master weights":          {folderOf(masterConfig, scaled), false, 1},
		"nor as 1bitLLM's":                   {folderOf(`{"architectures": ["BitnetForCausalLM"], "weight_bits": 1}`, scaled), false, 1},
		"floats named BitNet":                {folderOf(namedConfig, floats), false, 2},
		"ordinary floats, forced":            {folderOf(llamaConfig, floats), true, 2},
		"autobitlinear multiplies":           {folderOf(autoConfig, packed, four), false, 4},
		"also unpacked trits":                {folderOf(autoConfig, trits, four), false, 4},
		"bitlinear divides":                  {folderOf(strings.Replace(autoConfig, "auto", "", 1), packed, four), false, 0.25},
		"and is the default":                 {folderOf(`{"quantization_config": {"quant_method": "bitnet"}}`, packed, four), false, 0.25},
	} {
		t.Run(name, func(t *testing.T) {
			f, result := converted(t, Options{Input: ct.Folder(t, c.files), Force: c.force})
			if got, scale := tritsOf(t, f, qProj); !slices.Equal(got, []int8{1, 0, -1, 0}) || scale != c.scale || result.Tensors != 1 {
				t.Errorf("got %v with scale %v, want %v, among %d tensors", got, scale, c.scale, result.Tensors)
			}
		})
	}
}

func TestKeepDense(t *testing.T) {
	ordinary := ct.Folder(t, folderOf(llamaConfig, ct.F32(qProj, []int{1, 3}, 1, 2, 3), ct.F32("scalar", nil, 5), ct.F32("x.v_proj.weight", []int{3, 0})))
	f, result := converted(t, Options{Input: ordinary, KeepDense: []string{"*.q_proj", "*typo*"}})
	if !slices.Equal(floatsOf(t, f, qProj), []float32{1, 2, 3}) || !slices.Equal(floatsOf(t, f, "scalar"), []float32{5}) {
		t.Error("the values changed")
	}
	if len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0], "*typo*") {
		t.Errorf("the warnings are %q", result.Warnings)
	}

	ternary, _ := converted(t, Options{Input: testdata + "models/llama-packed"})
	dense, result := converted(t, Options{Input: testdata + "models/llama-packed", KeepDense: []string{"*.0.*"}})
	trits, scale := tritsOf(t, ternary, qProj)
	if !slices.EqualFunc(floatsOf(t, dense, qProj), trits, func(w float32, trit int8) bool { return w == scale*float32(trit) }) || result.Matrices != 7 {
		t.Errorf("a packed matrix kept dense is not scale times trit, or %d matrices are not 7", result.Matrices)
	}
}

func TestModulesToNotConvert(t *testing.T) {
	for entry, dense := range map[string]bool{
		"q_proj": true, "self_attn.q_proj": true, "model.layers.0": true, "model.layers.0.": true, `model.layers.\\d+.self_attn`: true,
		`model\\.layers\\.0\\.`: true, "model.layers.0.*": true, ".*attn": true, "lm_head|model.layers": true, "^model": true, "model.layers.0.self.attn": true,
		"model.layers...self_attn": true, "model.layers.01?": true, "(?i)MODEL": true, "model.layers.1.*": false,
		"lm_head": false, "model.lay": false, "model.layers.0.self_attn.q": false,
	} {
		config := `{"quantization_config": {"quant_method": "bitnet", "modules_to_not_convert": ["` + entry + `"]}}`
		_, result := converted(t, Options{Input: ct.Folder(t, folderOf(config, ct.F32(qProj, []int{1, 2}, 1, 2)))})
		if (result.Matrices == 0) != dense {
			t.Errorf("%q leaves %d matrices", entry, result.Matrices)
		}
	}
}

// The work is counted rather than timed.
func TestLongModuleListsTakeLinearWork(t *testing.T) {
	const layers = 3000
	for _, form := range []string{"model.layers.%d.mlp.up_proj", "layers.%d.mlp.up_proj", `model\.layers\.%d\.mlp\.(up|down)_proj`, "model.layers.%d.mlp.*"} {
		var entries []string
		for i := range layers {
			entries = append(entries, fmt.Sprintf(form, i))
		}
		list := testkit.Must(newModuleList(entries))
		for i := range layers {
			for module, want := range map[string]bool{"mlp.up_proj": true, "self_attn.q_proj": false} {
				if name := fmt.Sprintf("model.layers.%d.%s", i, module); testkit.Must(list.covers(name)) != want {
					t.Fatalf("%s covers %s: %v", form, name, !want)
				}
			}
		}
		if list.work > 2*layers*len(entries[layers-1]) {
			t.Errorf("%s: tried %d bytes of pattern", form, list.work)
		}
	}
	list := testkit.Must(newModuleList([]string{".*x"}))
	list.work = maxListWork
	_, err := list.covers("a")
	testkit.WantError(t, err, "too many patterns")
}

func TestRoundingIsReported(t *testing.T) {
	// The scales are 2 and 1. The errors are 1, 0.25, 2.5 and 0.25, and then none.
	lossy, exact := []float32{3, 0.25, -4.5, -0.25}, []float32{1, -1, 1, 1}
	const squaredError, squaredWeights = 7.375, 29.375
	for _, store := range []func(string, []int, ...float32) ct.Tensor{ct.F32, ct.BF16} {
		_, result := converted(t, Options{Input: ct.Folder(t, folderOf(masterConfig, store("a.k_proj.weight", []int{1, 4}, exact...), store(qProj, []int{1, 4}, lossy...)))})
		total, worst := result.Rounding.Errors()
		if math.Abs(total-math.Sqrt(squaredError/(squaredWeights+4))) > 1e-6 || math.Abs(worst-math.Sqrt(squaredError/squaredWeights)) > 1e-6 ||
			result.Rounding.Worst != qProj || result.Rounding.Matrices != 2 || len(result.Warnings) > 0 {
			t.Errorf("the errors are %v and %v, in %+v", total, worst, result)
		}
	}
	for _, config := range []string{namedConfig, autoConfig} {
		if _, result := converted(t, Options{Input: ct.Folder(t, folderOf(config, ct.F32(qProj, []int{1, 4}, lossy...)))}); !warns(result, "rounded", `"online"`) {
			t.Errorf("unmarked floats gave the warnings %q", result.Warnings)
		}
		if _, result := converted(t, Options{Input: ct.Folder(t, folderOf(config, ct.F32(qProj, []int{1, 4}, exact...)))}); result.Rounding.Matrices+len(result.Warnings) > 0 {
			t.Errorf("exact floats gave %+v", result)
		}
	}
}

func TestBitNetEmbeddingIsKnownByItsNorms(t *testing.T) {
	const module = "layers.0.self_attn.q_proj"
	files := folderOf(`{"model_type": "qwen3"}`, ct.F32(module+".weight", []int{1, 2}, 1, 2), ct.F32(module+".norm.weight", []int{2}, 1, 1))
	if _, result := converted(t, Options{Input: ct.Folder(t, files)}); result.Rounding.Matrices != 1 || !warns(result, "rounded") {
		t.Errorf("the result is %+v", result)
	}
}

func TestNarrowIfExact(t *testing.T) {
	wide := slices.Repeat([]float32{1.5}, spanLen+1)
	wide[spanLen] = 1.001
	f, result := converted(t, Options{NarrowIfExact: true, Input: ct.Folder(t, folderOf(llamaConfig,
		ct.BF16("a", []int{1, 1}, 3), ct.F32("b", []int{1, 2}, 1.5, -2), ct.F32("c", []int{1, len(wide)}, wide...), ct.BF16("d", []int{1}, 1)))})
	for i, want := range []tritfmt.DType{tritfmt.BF16, tritfmt.BF16, tritfmt.F32, tritfmt.F32} {
		if got := f.Tensors()[i]; got.Type != want || result.Widened > 0 {
			t.Errorf("%s is %v, want %v", got.Name, got.Type, want)
		}
	}
}

func TestFilesAreKnownByTheirContents(t *testing.T) {
	gguf := ct.ReadFile(t, testdata+"gguf/i2s.gguf")
	dir := ct.Folder(t, ct.Files{
		configFile: []byte(llamaConfig), "weights.bin": ct.Safetensors(ct.F32("norm", []int{1}, 1)), "ggml/model.bin": gguf,
		"zip.bin": []byte("PK\x03\x04\x00\x00\x08\x08{"), "bare.ckpt": []byte("\x80\x02\x8a\x0al\xfc\x9cF\xf9 "), "other/llama2c.bin": make([]byte, 64),
		"vision/m.gguf": gguf, "vision/mmproj-m.gguf": nil,
	})
	for _, name := range []string{"weights.bin", "ggml/model.bin", "ggml", "vision"} {
		converted(t, Options{Input: filepath.Join(dir, name)})
	}
	for name, says := range map[string]string{"zip.bin": "pickle", "bare.ckpt": "pickle", "other/llama2c.bin": "neither", "other": "no .safetensors"} {
		testkit.WantError(t, refused(t.Context(), t, Options{Input: filepath.Join(dir, name)}), says)
	}
}

func TestWeightsAreChosenAsTransformersChoosesThem(t *testing.T) {
	weights := func(name string) []byte { return ct.Safetensors(ct.F32(name, []int{1}, 1)) }
	files := ct.Files{
		configFile: []byte(llamaConfig), "a.safetensors": weights("indexed"), "b.safetensors": weights("named"),
		"model" + indexSuffix: []byte(`{"metadata": {"x": NaN}, "weight_map": {"indexed": "a.safetensors"}}`), "consolidated" + indexSuffix: nil,
	}
	want := func(name string) {
		t.Helper()
		if f, _ := converted(t, Options{Input: ct.Folder(t, files)}); f.Tensors()[0].Name != name {
			t.Errorf("got %s, want %s", f.Tensors()[0].Name, name)
		}
	}
	want("indexed")
	files[singleFile] = weights("single")
	want("single")
	files[configFile] = []byte(`{"transformers_weights": "b.safetensors"}`)
	want("named")
	files[configFile] = []byte(`{"transformers_weights": "../b.safetensors"}`)
	testkit.WantError(t, refused(t.Context(), t, Options{Input: ct.Folder(t, files)}), "transformers_weights")
}

func TestConfigsAreReadAsPythonReadsThem(t *testing.T) {
	packed := ct.Tensor{Name: qProj, Type: "U8", Shape: []int{1, 1}, Data: []byte{0b01_00_01_10}}
	config := `{"limits": [Infinity, -Infinity, NaN], "architectures": null,
		"quantization_config": {"quant_method": "bitnet", "linear_class": "autobitlinear", "LINEAR_CLASS": "bitlinear", "modules_to_not_convert": null}}`
	f, _ := converted(t, Options{Input: ct.Folder(t, folderOf(config, packed, ct.F32(qProj+"_scale", nil, 4)))})
	if _, scale := tritsOf(t, f, qProj); scale != 4 {
		t.Errorf("the scale is %v", scale)
	}
}

func TestMixedGGUFLosesNothing(t *testing.T) {
	f, result := converted(t, Options{Input: testdata + "gguf/types.gguf"})
	if result.Matrices != 5 || !warns(result, "o_proj", "stays dense") || len(floatsOf(t, f, "model.layers.0.self_attn.o_proj.weight")) != 4*512 {
		t.Errorf("the result is %+v", result)
	}
}

func TestZeroMatricesAreNamed(t *testing.T) {
	for _, config := range []string{masterConfig, llamaConfig} {
		files := folderOf(config, ct.F32(qProj, []int{1, 2}, 0, 0), ct.F32("x.k_proj.weight", []int{1, 2}, 0, 1), ct.F32("bias", []int{1}, 0))
		if _, result := converted(t, Options{Input: ct.Folder(t, files)}); !slices.Equal(result.ZeroMatrices, []string{qProj}) {
			t.Errorf("the zero matrices are %q", result.ZeroMatrices)
		}
	}
}

func TestUntidyFilesConvertNormally(t *testing.T) {
	config := "\ufeff{\r\n \"model_type\": \"bitnet\"\r\n}\r\n"
	for _, name := range []string{"a.q_proj.weight", "ab.q_proj.weight"} { // one puts the data at an odd offset
		f, _ := converted(t, Options{Input: ct.Folder(t, folderOf(config, ct.BF16(name, []int{1, 3}, 1, -2, 0)))})
		if got, _ := tritsOf(t, f, name); !slices.Equal(got, []int8{1, -1, 0}) || string(f.Config()) != config {
			t.Errorf("got %v with config %q", got, f.Config())
		}
	}
}

func TestEveryWayToNameACheckpoint(t *testing.T) {
	const repo = "huggingface/hub/models--org--name/"
	config, weights := ct.ReadFile(t, conformance+"checkpoint/"+configFile), ct.ReadFile(t, conformance+"checkpoint/"+singleFile)
	root := ct.Folder(t, ct.Files{
		repo + "refs/main": []byte("abc\n"), repo + "blobs/1": config, repo + "blobs/2": weights,
		repo + "snapshots/abc/README.md": nil, repo + "snapshots/aaa/README.md": nil,
		"plain/config.json": config, "plain/other.safetensors": weights, "plain/._other.safetensors": nil,
	})
	snapshot := filepath.Join(root, repo, "snapshots", "abc")
	for name, blob := range map[string]string{configFile: "1", singleFile: "2"} {
		// Wine reports success without making a link.
		link := filepath.Join(snapshot, name)
		if err := os.Symlink(filepath.Join("..", "..", "blobs", blob), link); err != nil || !exists(link) {
			t.Skip("no symbolic links here:", err)
		}
	}
	check := func(input string) {
		output := filepath.Join(t.TempDir(), "m.trit")
		if converted(t, Options{Input: input, Output: output}); !bytes.Equal(ct.ReadFile(t, output), ct.ReadFile(t, conformance+"f32.trit")) {
			t.Errorf("%s gave another file", input)
		}
	}
	for _, path := range []string{"plain", "plain/other.safetensors", "plain/config.json", repo, repo + "snapshots/abc", repo + "snapshots/abc/" + singleFile} {
		check(filepath.Join(root, path))
	}
	// Each variable outranks the ones before it.
	t.Setenv("HF_HOME", "")
	t.Setenv("HF_HUB_CACHE", "")
	t.Setenv("HUGGINGFACE_HUB_CACHE", "")
	for _, variable := range [][2]string{{"XDG_CACHE_HOME", ""}, {"HF_HOME", "huggingface"}, {"HUGGINGFACE_HUB_CACHE", "huggingface/hub"}, {"HF_HUB_CACHE", "huggingface/hub"}} {
		t.Setenv(variable[0], filepath.Join(root, variable[1]))
		check("org/name")
		t.Setenv(variable[0], "elsewhere")
	}
	_, err := Convert(t.Context(), Options{Input: "org/name"})
	testkit.WantError(t, err, "elsewhere", "tritc pull org/name")
}
