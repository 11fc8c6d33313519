package model

import (
	"math"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

const ternaryModels = "../../../testdata/models/"

// A rig is a model with a runner and a cache.
type rig struct {
	*Runner
	t     testing.TB
	cache *kv.Cache
}

func load(t testing.TB, file []byte, o Options, engine tritfmt.Options) (*rig, error) {
	m, err := Load(testkit.Must(tritfmt.Parse(file)), o)
	if err != nil {
		return nil, err
	}
	r, err := NewRunner(m, RunnerOptions{Engine: engine})
	if err != nil {
		return nil, err
	}
	t.Cleanup(r.Close)
	return &rig{r, t, kv.New(m.CacheLayout(kv.F32), 1<<30, m.Context)}, nil
}

func rigOf(t testing.TB, file []byte) *rig {
	return testkit.Must(load(t, file, Options{}, tritfmt.Options{}))
}

// dense returns one of the small models in testdata, with no projection rounded.
func dense(t testing.TB, name string) []byte {
	return modeltest.Converted(t, convert.Options{Input: "testdata/" + name, KeepDense: []string{"*"}})
}

// open starts an empty sequence for a prompt.
func (r *rig) open(prompt []int) *kv.Sequence {
	return r.cache.Open(prompt, 0, r.model.Variant(len(prompt)))
}

// feed adds ids to a sequence in passes of the given size, and returns the last logits,
// or the last hidden values of a model without a head.
func (r *rig) feed(s *kv.Sequence, ids []int, batch int) []float32 {
	var hidden []float32
	end := s.Len() + len(ids)
	s.Reserve(end)
	for part := range slices.Chunk(ids, batch) {
		span := Span{Sequence: s, Tokens: part}
		if s.Len()+len(part) == end {
			span.Outputs = 1
		}
		hidden = testkit.Must(r.Forward(r.t.Context(), []Span{span}))
		s.Commit(part, len(part))
	}
	if !r.model.HasHead() {
		return slices.Clone(hidden)
	}
	return slices.Clone(r.Logits(hidden))
}

func (r *rig) after(ids []int) []float32 {
	s := r.open(ids)
	defer s.Close()
	return r.feed(s, ids, r.MaxTokens())
}

func (r *rig) greedy(prompt []int, n int) (ids []int) {
	s := r.open(prompt)
	defer s.Close()
	for next := prompt; len(ids) < n; next = ids[len(ids)-1:] {
		logits := r.feed(s, next, r.MaxTokens())
		ids = append(ids, slices.Index(logits, slices.Max(logits)))
	}
	return ids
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

func cosine(a, b []float32) float64 {
	var ab, aa, bb float64
	for i := range a {
		x, y := float64(a[i]), float64(b[i])
		ab, aa, bb = ab+x*y, aa+x*x, bb+y*y
	}
	return ab / math.Sqrt(aa*bb)
}

type expectation struct {
	PromptIDs []int     `json:"prompt_ids"`
	GreedyIDs []int     `json:"greedy_ids"`
	Logits    []float32 `json:"last_logits"`
}

// madeUp returns n ids below vocab.
func madeUp(n, vocab int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = i * i % vocab
	}
	return ids
}
