package model

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func qwenMixture(t *testing.T) []byte {
	return modeltest.Converted(t, convert.Options{Input: ternaryModels + "moe-qwen3/q2_0.gguf"})
}

// Each fault in these graphs scores 0.98 at most.
func TestMixturesMatchLlamaCpp(t *testing.T) {
	for _, c := range []struct{ folder, file string }{{"moe-qwen3", "q2_0.gguf"}, {"maple", "tq2_0.gguf"}} {
		want := testkit.ReadJSON[expectation](t, ternaryModels+c.folder+"/expected.json")
		for _, keepDense := range [][]string{nil, {"*"}} {
			file := modeltest.Converted(t, convert.Options{Input: ternaryModels + c.folder + "/" + c.file, KeepDense: keepDense})
			got := rigOf(t, file).after(want.PromptIDs)
			if keepDense != nil {
				wantClose(t, got, want.Logits)
			}
			similarity := cosine(got, want.Logits)
			t.Logf("%s, dense %v: cosine %.6f", c.folder, keepDense, similarity)
			if !(similarity >= 0.998) {
				t.Fail()
			}
		}
	}
}

func TestTiedExpertsGoByNumber(t *testing.T) {
	chosen := make([]choice, 3)
	chooseHighest(chosen, []float32{1, 2, 1, 5, 2, 2, -1})
	if want := []choice{{3, 5}, {1, 2}, {4, 2}}; !slices.Equal(chosen, want) {
		t.Errorf("got %v, want %v", chosen, want)
	}
}

func TestMixtureErrors(t *testing.T) {
	const expert = "model.layers.1.mlp.experts.7."
	wantErrors(t, qwenMixture(t), map[string]func(modeltest.Parts){
		expert + `up_proj.weight.scales" is missing`:  without(expert + "up_proj.weight.scales"),
		expert + `down_proj.weight" is missing`:       without(expert + "down_proj.weight.trits"),
		`mlp.gate.weight" has shape [12`:              modeltest.Key("num_experts", 1<<16),
		`experts.0.gate_proj.weight.trits" has shape`: modeltest.Key("moe_intermediate_size", 64),
		"more experts are used than exist":            modeltest.Key("num_experts_per_tok", 13),
	})
}

func TestAnExpertIsCheckedBeforeItsFirstUse(t *testing.T) {
	const name = "model.layers.0.mlp.experts.3.down_proj.weight.trits"
	r := rigOf(t, withBothPlanesSet(qwenMixture(t), name))
	ids := madeUp(60, 509)
	for range 2 {
		_, err := r.Forward(t.Context(), []Span{{r.open(ids), ids, 1}})
		if testkit.WantError(t, err, name); !errors.As(err, new(*tritfmt.PlaneError)) {
			t.Errorf("both planes set: got %v", err)
		}
	}
}

// The router's first weights are so large that a score overflows for some tokens and not for others.
func TestARoutersOverflowSpoilsOnlyItsToken(t *testing.T) {
	r := rigOf(t, modeltest.Edited(t, qwenMixture(t), func(p modeltest.Parts) {
		router := p.Tensors["model.layers.1.mlp.gate.weight"]
		largest := binary.LittleEndian.AppendUint32(nil, math.Float32bits(3e38))
		if router.Type == tritfmt.BF16 {
			largest = largest[2:]
		}
		copy(router.Data, slices.Repeat(largest, 8))
	}))
	var spans []Span
	for id := range 40 {
		spans = append(spans, Span{r.open([]int{id}), []int{id}, 1})
	}
	together := slices.Clone(r.Logits(testkit.Must(r.Forward(t.Context(), spans))))
	spoiled := 0
	for id, got := range slices.Collect(slices.Chunk(together, r.model.Vocab)) {
		if math.IsNaN(float64(got[0])) {
			spoiled++
		}
		if !testkit.SameBits(got, r.after([]int{id})) {
			t.Errorf("token %d depends on its batch", id)
		}
	}
	if spoiled == 0 || spoiled == len(spans) {
		t.Errorf("%d of %d tokens have NaN logits", spoiled, len(spans))
	}
}
