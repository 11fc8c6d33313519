package convert

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// These tests are of what may lie beside a model's weights: rotations, adapters and buffers.

// rotatedParts returns a rotated fixture's rotation, its config without that, and its settings under GGUF's keys.
func rotatedParts(t *testing.T) (want *arch.Rotation, config, settings map[string]any) {
	model := testkit.Must(gguf.Read(checkpoint.FromBytes("m.gguf", ct.ReadFile(t, testdata+"models/qwen35-hadamard/q2_0.gguf"))))
	testkit.Check(t, json.Unmarshal(model.Config, &config))
	settings = config["hadamard"].(map[string]any)
	delete(config, "hadamard")
	return testkit.Must(arch.Parse(model.Config)).Rotation, config, settings
}

func besideConfig(t *testing.T, config map[string]any, name string, contents []byte) string {
	files := folderOf(string(testkit.Must(json.Marshal(config))), ct.F32("model.norm.weight", []int{1}, 1))
	files[name] = contents
	return ct.Folder(t, files)
}

func wantRotation(t *testing.T, input string, want *arch.Rotation) {
	t.Helper()
	f, _ := converted(t, Options{Input: input})
	got := testkit.Must(arch.Parse(f.Config()))
	if !reflect.DeepEqual(got.Rotation, want) || got.ModelType != "prism_hadamard_qwen35" || !json.Valid(f.Config()) {
		t.Errorf("the config is %.2000s", f.Config())
	}
}

func manifestOf(settings map[string]any) string {
	var tensors []any
	for key, role := range map[string]string{"weight_names": "fold-before-matmul", "inverse_weight_names": "inverse-after-lookup"} {
		for _, name := range settings[key].([]any) {
			tensors = append(tensors, map[string]any{"name": name, "axis": -1, "role": role})
		}
	}
	signs := settings["sign_values"].([]any)
	return string(testkit.Must(json.Marshal(map[string]any{
		"schema_version": 1, "kind": "hadamard-weight-fold", "status": "requires-matching-runtime", "tensors": tensors,
		"transform": map[string]any{"name": "normalized-signed-sylvester-walsh-hadamard", "block_size": settings["block_size"], "sign_mode": "explicit"},
		"signs":     map[string]any{"256": signs[:256], "512": signs[256:]},
	})))
}

func TestManifestGivesTheRotationThatGGUFHas(t *testing.T) {
	want, config, settings := rotatedParts(t)
	config["model_type"] = "qwen3_5_text"
	text := manifestOf(settings)
	wantRotation(t, besideConfig(t, config, checkpoint.ManifestFile, []byte(text)), want)

	for words, change := range map[string][2]string{
		"schema_version 2":    {`"schema_version":1`, `"schema_version":2`},
		`"other"`:             {`hadamard-weight-fold`, `other`},
		`"dct"`:               {`normalized-signed-sylvester-walsh-hadamard`, `dct`},
		`"order" is unknown`:  {`"status"`, `"order"`},
		"on axis 0":           {`"axis":-1`, `"axis":0`},
		`role "after"`:        {`fold-before-matmul`, `after`},
		`for the width "128"`: {`"256":`, `"128":`},
		`sign_mode "seeded"`:  {`explicit`, `seeded`},
		"not a power of two":  {`"block_size":256`, `"block_size":255`},
	} {
		input := besideConfig(t, config, checkpoint.ManifestFile, []byte(strings.Replace(text, change[0], change[1], 1)))
		testkit.WantError(t, refused(t.Context(), t, Options{Input: input}), checkpoint.ManifestFile, words)
	}
	config["model_type"] = "bitnet"
	input := besideConfig(t, config, checkpoint.ManifestFile, []byte(text))
	testkit.WantError(t, refused(t.Context(), t, Options{Input: input}), checkpoint.ManifestFile, `not defined for model_type "bitnet"`)
}

func TestMLXMayTieItsHeadInVersion1(t *testing.T) {
	want, config, settings := rotatedParts(t)
	settings["version"] = 1
	wantRotation(t, besideConfig(t, config, checkpoint.RotationFile, testkit.Must(json.Marshal(settings))), want)
	delete(settings, "tied_output") // the config says so
	wantRotation(t, besideConfig(t, config, checkpoint.RotationFile, testkit.Must(json.Marshal(settings))), want)
}

func FuzzRotationFiles(f *testing.F) {
	f.Add([]byte(`{"model_type": "llama"}`), []byte(`{"schema_version": 1, "kind": "hadamard-weight-fold", "signs": {"2": [1, -1]},
		"transform": {"name": "normalized-signed-sylvester-walsh-hadamard", "block_size": 2, "sign_mode": "explicit"},
		"tensors": [{"name": "lm_head.weight", "axis": -1, "role": "fold-before-matmul"}]}`))
	f.Add([]byte(`{"model_type": "prism_hadamard_llama"}`), []byte(`{"prism.hadamard.version": 1, "tied_output": true}`))
	f.Fuzz(func(t *testing.T, config, text []byte) {
		storage, err := arch.ParseStorage(config)
		if err != nil {
			return
		}
		for _, name := range []string{checkpoint.RotationFile, checkpoint.ManifestFile} {
			model := &checkpoint.Model{Config: config}
			if _, err := adoptRotation(model, storage, name, text); err != nil {
				continue
			}
			if after, err := arch.ParseStorage(model.Config); err != nil || !isMarkedRotated(after) {
				t.Fatalf("the config became %q: %v", model.Config, err)
			}
		}
	})
}

func TestAdaptersAreNamed(t *testing.T) {
	base := ct.Safetensors(ct.F32(qProj, []int{1, 2}, 1, -1))
	adapter := ct.Safetensors(ct.F32("base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight", []int{1, 2}, 1, 2))
	for _, name := range []string{"adapter_config.json", "adapter_model.safetensors", "adapter_model.bin", "adapters.safetensors"} {
		_, result := converted(t, Options{Input: ct.Folder(t, ct.Files{configFile: []byte(llamaConfig), "base.safetensors": base, name: adapter})})
		if !warns(result, name, "LoRA", "the result is the base model", "merge") {
			t.Errorf("%s: the warnings are %q", name, result.Warnings)
		}
	}
	for _, files := range []ct.Files{
		{"adapter_config.json": []byte("{}"), "adapter_model.safetensors": adapter},
		{configFile: []byte(llamaConfig), singleFile: adapter},
		{"m.gguf": ct.GGUF(map[string]any{"general.architecture": "llama", "general.type": "adapter"})},
	} {
		testkit.WantError(t, refused(t.Context(), t, Options{Input: ct.Folder(t, files)}), "LoRA adapter", "merge it")
	}
}

func TestMergedAdaptersAreToldFromOrdinaryFloats(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 8))
	shape := []int{16, 128}
	merged := scaled(rng, 16, 128, 0.4, func(row, _ int) float32 { return float32(1 + row%3) })
	ordinary := make([]float32, len(merged))
	uniform := make([]float32, len(merged))
	for i := range merged {
		merged[i] += 0.05 * float32(rng.NormFloat64())
		ordinary[i] = float32(rng.NormFloat64())
		uniform[i] = rng.Float32() - 0.5
	}
	input := func(config string, values []float32) string {
		return ct.Folder(t, folderOf(config, ct.F32(qProj, shape, values...)))
	}
	words := []string{"LoRA", "shrinks each scale", "--keep-dense '*'"}
	testkit.WantError(t, refused(t.Context(), t, Options{Input: input(llamaConfig, merged)}), append(words, qProj)...)
	for _, opts := range []Options{{Input: input(namedConfig, merged)}, {Input: input(llamaConfig, merged), Force: true}} {
		if _, result := converted(t, opts); !warns(result, words...) || len(result.Warnings) != 1 {
			t.Errorf("the warnings are %q", result.Warnings)
		}
	}
	for _, values := range [][]float32{ordinary, uniform} {
		if _, result := converted(t, Options{Input: input(namedConfig, values)}); warns(result, "LoRA") {
			t.Errorf("the warnings are %q", result.Warnings)
		}
	}
}

func TestBuffersOfIntegersAreLeftOut(t *testing.T) {
	weight := ct.F32(qProj, []int{1, 2}, 1, -1)
	for dtype, size := range map[string]int{"I64": 8, "I32": 4, "U32": 4, "BOOL": 1, "U8": 1} {
		integers := func(name string) string {
			return ct.Folder(t, folderOf(llamaConfig, weight, ct.Tensor{Name: name, Type: dtype, Shape: []int{1, 3}, Data: make([]byte, 3*size)}))
		}
		if _, result := converted(t, Options{Input: integers("model.position_ids")}); result.Tensors != 1 || !warns(result, "model.position_ids", "left out") {
			t.Errorf("%s: the result is %+v", dtype, result)
		}
		testkit.WantError(t, refused(t.Context(), t, Options{Input: integers("model.layers.0.mlp.up_proj.qweight")}), "qweight", dtype)
	}
}
