package model

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func TestTernaryModelsMatchTransformers(t *testing.T) {
	for _, name := range []string{"master", "packed", "llama-packed"} {
		want := testkit.ReadJSON[expectation](t, ternaryModels+name+"/expected.json")
		for _, embed := range []tritfmt.DType{tritfmt.F32, tritfmt.BF16} {
			t.Run(name+"/"+embed.String(), func(t *testing.T) {
				r := rigOf(t, modeltest.Converted(t, convert.Options{Input: ternaryModels + name, EmbedType: embed}))
				wantClose(t, r.after(want.PromptIDs), want.Logits)
				if got := r.greedy(want.PromptIDs, 16); !slices.Equal(got, want.GreedyIDs) {
					t.Errorf("greedy ids are %v, want %v", got, want.GreedyIDs)
				}
			})
		}
	}
}

func TestImportedGGUFMatchesTransformers(t *testing.T) {
	want := testkit.ReadJSON[expectation](t, ternaryModels+"packed/expected.json")
	r := rigOf(t, modeltest.Converted(t, convert.Options{Input: "../../../testdata/gguf/i2s.gguf"}))
	wantClose(t, r.after(want.PromptIDs), want.Logits)
}

// The reference has float activations. Each fault in these graphs scores below 0.98.
func TestScaleGroupsMatchTransformers(t *testing.T) {
	inputs := testkit.Must(filepath.Glob(ternaryModels + "qwen3*/*.gguf"))
	inputs = append(inputs, ternaryModels+"qwen3-grouped/model.safetensors")
	if len(inputs) != 8 {
		t.Fatalf("found %q", inputs)
	}
	for _, input := range inputs {
		want := testkit.ReadJSON[expectation](t, filepath.Join(filepath.Dir(input), "expected.json"))
		got := cosine(rigOf(t, modeltest.Converted(t, convert.Options{Input: input})).after(want.PromptIDs), want.Logits)
		if t.Logf("%s: cosine %.5f", input, got); !(got >= 0.998) {
			t.Fail()
		}
	}
}

type longExpectation struct {
	IDs   []int
	After map[int][]float32 `json:"logits_after"`
}

func TestEveryGraphMatchesTransformers(t *testing.T) {
	const graphs = 13
	paths := testkit.Must(filepath.Glob("testdata/*/expected.json"))
	if len(paths) < graphs {
		t.Fatalf("found only %q", paths)
	}
	for _, path := range paths {
		name := filepath.Base(filepath.Dir(path))
		t.Run(name, func(t *testing.T) {
			want, r := testkit.ReadJSON[longExpectation](t, path), rigOf(t, dense(t, name))
			for _, n := range []int{1, 70, 256, 257, 600} {
				if n < 600 || !testing.Short() {
					wantClose(t, r.after(want.IDs[:n]), want.After[n])
				}
			}
		})
	}
}

func TestSmallerCachesAreCloseButNotEqual(t *testing.T) {
	r, want := rigOf(t, dense(t, "wide-heads")), testkit.ReadJSON[longExpectation](t, "testdata/wide-heads/expected.json")
	full := r.after(want.IDs[:257])
	for cacheType, least := range map[kv.Type]float64{kv.F16: 0.9999, kv.Int8: 0.998} {
		r.cache = kv.New(r.model.CacheLayout(cacheType), 1<<30, r.model.Context)
		got := r.after(want.IDs[:257])
		if similarity := cosine(got, want.After[257]); slices.Equal(got, full) || !(similarity > least) {
			t.Errorf("type %v: cosine %v", cacheType, similarity)
		}
	}
}

// With the same ternary weights kept as floats for a reference, small blocks must lose less than one scale does.
func TestBlockActivationsAreCloserToFloats(t *testing.T) {
	ids, opts := madeUp(40, 509), convert.Options{Input: ternaryModels + "llama-packed"}
	file := modeltest.Converted(t, opts)
	opts.KeepDense = []string{"*"}
	floats := rigOf(t, modeltest.Converted(t, opts)).after(ids)
	perToken, blocks := rigOf(t, file).after(ids), testkit.Must(load(t, file, Options{BlockActivations: true}, tritfmt.Options{})).after(ids)
	if lost, lostInBlocks := 1-cosine(perToken, floats), 1-cosine(blocks, floats); !(lostInBlocks < 0.8*lost) {
		t.Errorf("blocks lose %v, and one scale %v", lostInBlocks, lost)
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
