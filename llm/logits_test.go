package llm_test

import (
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/measure/eval"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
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
	const dir = "../internal/runtime/model/testdata/embedder"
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
	for _, want := range testkit.ReadJSON[[]expectation](t, "../internal/runtime/model/testdata/smollm2.json") {
		got := generate(t, m, llm.Request{Prompt: want.Prompt, MaxTokens: len(want.GreedyIDs), IgnoreEnd: true})
		if !slices.Equal(got.PromptIDs, want.PromptIDs) || !slices.Equal(got.IDs, want.GreedyIDs) || got.Text != want.GreedyText {
			t.Errorf("after %d tokens: %q, want %q", len(got.PromptIDs), got.Text, want.GreedyText)
		}
		wantLoss(t, m, want.PromptIDs, want.MeanLoss, 1e-4)
	}
}

// Some of SmolLM2's projections are rounded to a scale times a trit for each 64 columns, and the
// file is compared with the same weights kept dense. Rounding all of them leaves no working model,
// and one that magnifies any error: PyTorch, with the same blocks of activations, is as far from its floats.
func TestScaleGroupsOnTrainedWeights(t *testing.T) {
	f, bare := testkit.Must(tritfmt.Parse(smolLM2(t))), llm.Options{NoTokenizer: true}
	ids := testkit.ReadJSON[[]expectation](t, "../internal/runtime/model/testdata/smollm2.json")[2].PromptIDs
	for layers, limit := range map[string]float64{`\d*[48]`: 0.01, `\d+`: 0.05} {
		rounded := regexp.MustCompile(`layers\.` + layers + `\..*_proj\.weight$`)
		checkpoint, kept := roundedCheckpoint(t, f, rounded)
		opts := convert.Options{Input: checkpoint, EmbedType: tritfmt.BF16, KeepDense: kept, Verify: true}
		ternary := modeltest.Converted(t, opts)
		testkit.Must(testkit.Must(tritfmt.Parse(ternary)).Dense("model.layers.4.mlp.up_proj.weight.scales"))
		opts.KeepDense = []string{"*"}
		dense := modeltest.Converted(t, opts)
		s := testkit.Must(eval.Score(t.Context(), loaded(t, ternary, nil, bare), loaded(t, dense, nil, bare), eval.Text{IDs: ids, Window: len(ids)}))
		if t.Logf("layers %s, over %d tokens: %+v", layers, len(ids), s); !(s.Divergence > 0 && s.Divergence < limit) {
			t.Fail()
		}
	}
}

// roundedCheckpoint returns the folder of a dense model with some tensors rounded, and the names of the others.
func roundedCheckpoint(t *testing.T, f *tritfmt.File, rounded *regexp.Regexp) (dir string, kept []string) {
	var tensors []ct.Tensor
	for _, tensor := range f.Tensors() {
		if strings.HasPrefix(tensor.Name, "tokenizer/") {
			continue
		}
		d := testkit.Must(f.Dense(tensor.Name))
		values := make([]float32, d.Rows()*d.Cols())
		for r := range d.Rows() {
			d.Row(values[r*d.Cols():][:d.Cols()], r)
		}
		if rounded.MatchString(tensor.Name) {
			for group := range slices.Chunk(values, 64) {
				roundByAbsmean(group)
			}
		} else {
			kept = append(kept, tensor.Name)
		}
		tensors = append(tensors, ct.BF16(tensor.Name, tensor.Shape, values...))
	}
	return ct.Folder(t, ct.Files{"config.json": f.Config(), "model.safetensors": ct.Safetensors(tensors...)}), kept
}

func roundByAbsmean(group []float32) {
	var scale float64
	for _, v := range group {
		scale += math.Abs(float64(v)) / float64(len(group))
	}
	for i, v := range group {
		group[i] = float32(scale * max(-1, min(1, math.Round(float64(v)/scale))))
	}
}
