package demo

import (
	"math"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

func load(t *testing.T) *llm.Model {
	f := testkit.Must(tritfmt.Parse(Model))
	if report := testkit.Must(f.Verify(t.Context())); report.Matrices == 0 || len(Model) > 1e6 {
		t.Errorf("%d matrices in %d bytes, want a ternary model of at most 1 MB", report.Matrices, len(Model))
	}
	m := testkit.Must(llm.New(f, nil, llm.Options{}))
	t.Cleanup(func() { _ = m.Close() })
	return m
}

func TestScoresAsTransformersDoes(t *testing.T) {
	want := testkit.ReadJSON[struct {
		Text string
		IDs  []int
		Mean float64 `json:"mean_nll"`
	}](t, "expected.json")
	m := load(t)
	ids := testkit.Must(m.Encode(want.Text))
	if !slices.Equal(ids, want.IDs) {
		t.Fatalf("the ids are %v, want %v", ids, want.IDs)
	}
	mean := 0.0
	testkit.Check(t, m.Logits(t.Context(), ids[:len(ids)-1], func(position int, logits []float32) error {
		sum := 0.0
		for _, logit := range logits {
			sum += math.Exp(float64(logit))
		}
		mean += (math.Log(sum) - float64(logits[ids[position+1]])) / float64(len(ids)-1)
		return nil
	}))
	if math.Abs(mean-want.Mean) > 0.005 {
		t.Errorf("the mean loss is %v, want %v", mean, want.Mean)
	}
}

func TestWritesAParagraphAndStops(t *testing.T) {
	m := load(t)
	for seed := range uint64(4) {
		r := testkit.Must(m.Generate(t.Context(), llm.Request{Temperature: 0.7, TopK: 40, TopP: 0.95, Seed: seed}, nil))
		if r.Stop != llm.StopEnd || len(r.Text) < 100 {
			t.Errorf("seed %d stops with %s after %q", seed, r.Stop, r.Text)
		}
	}
}
