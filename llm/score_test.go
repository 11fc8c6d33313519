package llm_test

import (
	"math"
	"os"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/convert"
	"github.com/tritfmt/tritfmt/internal/eval"
	"github.com/tritfmt/tritfmt/internal/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

func wantLoss(t *testing.T, m *llm.Model, ids []int, want, tolerance float64) {
	t.Helper()
	got := testkit.Must(eval.Score(t.Context(), m, nil, eval.Text{IDs: ids, Window: len(ids)})).Loss
	if t.Logf("over %d tokens the loss is %.5f, and the reference's %.5f", len(ids), got, want); !(math.Abs(got-want) <= tolerance) {
		t.Fail()
	}
}

func TestATrainedModelScoresAsInTransformers(t *testing.T) {
	want := testkit.ReadJSON[struct {
		IDs  []int
		Loss float64 `json:"mean_nll"`
	}](t, "../internal/demo/expected.json")
	wantLoss(t, trained(t, llm.Options{}), want.IDs, want.Loss, 0.01)
}

func TestLogitsComeInOrderAndEqualThoseOfGenerate(t *testing.T) {
	m, ids, next := trained(t, llm.Options{}), counting(0, 150), 0
	testkit.Check(t, m.Logits(t.Context(), ids, func(position int, logits []float32) error {
		if position != next {
			t.Fatalf("position %d came in place of %d", position, next)
		}
		if next++; position%37 == 0 && !slices.Equal(logits, generate(t, m, llm.Request{IDs: ids[:next], MaxTokens: 1, KeepLogits: true}).Logits) {
			t.Errorf("the logits at %d differ", position)
		}
		return nil
	}))
	if wantIs(t, m.Logits(t.Context(), ids, func(int, []float32) error { return errEnough }), errEnough); next != len(ids) {
		t.Errorf("%d positions, want %d", next, len(ids))
	}
}

func TestEmbedPoolsTheEndToken(t *testing.T) {
	const dir = "../internal/model/testdata/embedder"
	want := testkit.ReadJSON[struct {
		IDs   []int
		After map[int][]float64 `json:"logits_after"` // for this model, the last layer's output
	}](t, dir+"/expected.json")
	file := modeltest.Converted(t, convert.Options{Input: dir, KeepDense: []string{"*"}})
	m := loaded(t, modeltest.Edited(t, file, modeltest.Key("eos_token_id", want.IDs[69])), nil, llm.Options{NoTokenizer: true})
	var length float64
	for _, v := range want.After[70] {
		length = math.Hypot(length, v)
	}
	for _, ids := range [][]int{want.IDs[:69], want.IDs[:70]} {
		got := testkit.Must(m.EmbedIDs(t.Context(), ids))
		if !slices.EqualFunc(got, want.After[70], func(a float32, b float64) bool { return math.Abs(float64(a)-b/length) < 1e-4 }) {
			t.Errorf("from %d ids: %v", len(ids), got)
		}
	}
	_, err := m.Generate(t.Context(), llm.Request{IDs: []int{1}}, nil)
	testkit.WantError(t, err, "no head")
}

func smolLM2(t *testing.T) []byte {
	dir := os.Getenv("TRIT_SMOLLM2")
	if dir == "" {
		t.Skip("set TRIT_SMOLLM2 to a download of HuggingFaceTB/SmolLM2-135M-Instruct")
	}
	return modeltest.Converted(t, convert.Options{Input: dir, KeepDense: []string{"*"}, EmbedType: tritfmt.BF16, Bundle: true})
}

func TestPublishedModelMatchesTransformers(t *testing.T) {
	m := loaded(t, smolLM2(t), nil, llm.Options{})
	for _, want := range testkit.ReadJSON[[]expectation](t, "../internal/model/testdata/smollm2.json") {
		got := generate(t, m, llm.Request{Prompt: want.Prompt, MaxTokens: len(want.GreedyIDs), IgnoreEnd: true})
		if !slices.Equal(got.PromptIDs, want.PromptIDs) || !slices.Equal(got.IDs, want.GreedyIDs) || got.Text != want.GreedyText {
			t.Errorf("after %d tokens: %q, want %q", len(got.PromptIDs), got.Text, want.GreedyText)
		}
		wantLoss(t, m, want.PromptIDs, want.MeanLoss, 1e-4)
	}
}
