package model

import (
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func withDraftBlock(t *testing.T, keepDense ...string) []byte {
	return modeltest.Converted(t, convert.Options{Input: ternaryModels + "qwen35-mtp/q2_0.gguf", KeepDense: keepDense})
}

func draftingRig(t *testing.T, file []byte) *rig {
	return testkit.Must(load(t, file, Options{DraftBlock: true}, tritfmt.Options{}))
}

// read adds ids to a sequence in batches of the given size, and returns the last output.
func (r *rig) read(s *kv.Sequence, ids []int, batch int) (output []float32) {
	s.Reserve(s.Len() + len(ids) + 8)
	for part := range slices.Chunk(ids, batch) {
		output = testkit.Must(r.Forward(r.t.Context(), []Span{{s, part, 1}}))
		s.Commit(part, len(part))
	}
	return slices.Clone(output)
}

// guesses returns the draft block's logits after each of ids, which follow the sequence and its last output.
func (r *rig) guesses(s *kv.Sequence, state []float32, ids []int) (logits [][]float32) {
	for i, id := range ids {
		state = testkit.Must(r.Guess(r.t.Context(), []Guess{{s, s.Len() + i, id, state}}))
		logits = append(logits, slices.Clone(r.GuessLogits(state)))
	}
	return logits
}

// Each fault in the block's graph scores 0.969 at most.
func TestDraftBlockMatchesLlamaCpp(t *testing.T) {
	want := testkit.ReadJSON[struct {
		expectation
		Draft struct {
			Logits      []float32   `json:"last_logits"`
			ChainIDs    []int       `json:"chain_ids"`
			ChainLogits [][]float32 `json:"chain_logits"`
		}
	}](t, ternaryModels+"qwen35-mtp/expected.json")
	prompt := want.PromptIDs
	last := len(prompt) - 1
	chain := append([]int{prompt[last]}, want.Draft.ChainIDs...)

	for _, c := range []struct {
		keepDense []string
		least     float64
	}{{[]string{"mtp.*"}, 0.998}, {nil, 0.95}} {
		r := draftingRig(t, withDraftBlock(t, c.keepDense...))
		s := r.open(prompt)
		got := r.guesses(s, r.read(s, prompt[:last], 20), chain)
		for i, recorded := range append([][]float32{want.Draft.Logits}, want.Draft.ChainLogits...) {
			similarity := cosine(got[i], recorded)
			t.Logf("dense %v, guess %d: cosine %.6f", c.keepDense, i, similarity)
			if !(similarity >= c.least) {
				t.Fail()
			}
		}
	}
}

func TestDraftBlockChangesNoLogit(t *testing.T) {
	file, ids := withDraftBlock(t), madeUp(30, 509)
	plain, drafting := rigOf(t, file), draftingRig(t, file)
	if plain.model.HasDraftBlock() || !drafting.model.HasDraftBlock() {
		t.Fatal("the option does not decide whether the block is loaded")
	}
	if !testkit.SameBits(plain.after(ids), drafting.after(ids)) {
		t.Error("the logits differ")
	}
}

func TestGuessesSurviveBatchesAndRetreats(t *testing.T) {
	r, ids := draftingRig(t, withDraftBlock(t)), madeUp(12, 509)
	whole := r.open(ids)
	want := r.guesses(whole, r.read(whole, ids, len(ids)), []int{5, 6})

	s := r.open([]int{1})
	r.read(s, ids[:7], 2)
	wrong := []int{ids[7], 100, 101}
	s.AllowRetreat(8)
	testkit.Must(r.Forward(t.Context(), []Span{{s, wrong, 3}}))
	s.Commit(wrong, 1)
	if got := r.guesses(s, r.read(s, ids[8:], 3), []int{5, 6}); !slices.EqualFunc(got, want, testkit.SameBits) {
		t.Error("the guesses differ")
	}
}

func TestDraftBlockErrors(t *testing.T) {
	file := withDraftBlock(t)
	for words, edit := range map[string]func(modeltest.Parts){
		`"mtp.pre_fc_norm_hidden.weight" is missing`: without("mtp.pre_fc_norm_hidden.weight"),
		`"mtp.extra.weight" has no place`:            func(p modeltest.Parts) { p.Tensors["mtp.extra.weight"] = p.Tensors["model.norm.weight"] },
	} {
		_, err := load(t, modeltest.Edited(t, file, edit), Options{DraftBlock: true}, tritfmt.Options{})
		testkit.WantError(t, err, words)
	}
}
