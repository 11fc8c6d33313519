package generate

import (
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/chat"
	"github.com/tritfmt/tritfmt/internal/convert"
	"github.com/tritfmt/tritfmt/internal/model"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/tokenizer"
)

func TestSamplerDistribution(t *testing.T) {
	var logits []float32
	for _, p := range []float64{0.1, 0.4, 0.05, 0.3, 0.15} {
		logits = append(logits, float32(math.Log(p)))
	}
	for s, want := range map[Sampling][]float64{
		{Temperature: 0, TopP: 1}:            {0, 1, 0, 0, 0},
		{Temperature: 1, TopP: 1}:            {0.1, 0.4, 0.05, 0.3, 0.15},
		{Temperature: 0.5, TopP: 1}:          {0.01 / 0.285, 0.16 / 0.285, 0.0025 / 0.285, 0.09 / 0.285, 0.0225 / 0.285},
		{Temperature: 1, TopP: 1, TopK: 2}:   {0, 4.0 / 7, 0, 3.0 / 7, 0},
		{Temperature: 1, TopP: 0.8}:          {0, 0.4 / 0.85, 0, 0.3 / 0.85, 0.15 / 0.85},
		{Temperature: 1, TopP: 0.8, TopK: 3}: {0, 4.0 / 7, 0, 3.0 / 7, 0}, // top-p sees what top-k renormalised
		{Temperature: 1, TopP: 0, TopK: 99}:  {0, 1, 0, 0, 0},
	} {
		const draws = 10_000
		sampler, counts := newSampler(s, len(logits)), make([]float64, len(logits))
		for range draws {
			counts[sampler.choose(logits)]++
		}
		for id, p := range want {
			if got := counts[id] / draws; math.Abs(got-p) > 4*math.Sqrt(p*(1-p)/draws) {
				t.Errorf("%+v: token %d has share %v, want %v", s, id, got, p)
			}
		}
	}
}

func TestTopKOfManyTokens(t *testing.T) {
	logits := testkit.Floats(rand.New(rand.NewPCG(1, 0)), 5000)
	s := newSampler(Sampling{Temperature: 1, TopK: 40, TopP: 1}, len(logits))
	s.choose(logits)
	ascending := slices.Sorted(slices.Values(logits))
	for i := range 40 {
		if len(s.candidates) != 40 || logits[s.candidates[i].id] != ascending[len(logits)-1-i] {
			t.Fatalf("candidate %d of %d is not the next likeliest", i, len(s.candidates))
		}
	}
}

func TestNaNLogitsAreAnError(t *testing.T) {
	testkit.WantError(t, checkFinite([]float32{1, float32(math.NaN())}), "not finite")
}

func generator(t *testing.T, opts Options) *Generator {
	path := filepath.Join(t.TempDir(), "m.trit")
	result := testkit.Must(convert.Convert(t.Context(), convert.Options{Input: "../../testdata/models/packed", Output: path}))
	f, engine := testkit.Must(tritfmt.Open(path)), testkit.Must(tritfmt.NewEngine(tritfmt.Options{}))
	t.Cleanup(func() { engine.Close(); testkit.Check(t, f.Close()) })
	return New(testkit.Must(model.Load(f, engine)).NewSession(engine), testkit.Must(tokenizer.Load(result.TokenizerDir)), opts)
}

type writerFunc func(p []byte)

func (f writerFunc) Write(p []byte) (int, error) { f(p); return len(p), nil }

func TestStops(t *testing.T) {
	g, prompt := generator(t, Options{MaxTokens: 1000, IgnoreEnd: true}), []int{507, 40, 41}
	all := testkit.Must(g.Continue(t.Context(), prompt, writerFunc(func(p []byte) {
		if !utf8.Valid(p) {
			t.Errorf("wrote part of a character: %q", p)
		}
	})))
	if all.Stop != StopContext || len(prompt)+len(all.IDs) != 256 {
		t.Errorf("stopped for %s after %d tokens", all.Stop, len(all.IDs))
	}

	g.opts.IgnoreEnd, g.endTokens = false, []int{-1, all.IDs[5]}
	ended := testkit.Must(g.Continue(t.Context(), prompt, io.Discard))
	if ended.Stop != StopEnd || !slices.Equal(ended.IDs, all.IDs[:slices.Index(all.IDs, all.IDs[5])]) {
		t.Errorf("stopped for %s after %v", ended.Stop, ended.IDs)
	}

	ctx, cancel := context.WithCancel(t.Context())
	if r := testkit.Must(g.Continue(ctx, prompt, writerFunc(func([]byte) { cancel() }))); r.Stop != StopInterrupted || len(r.IDs) != 1 {
		t.Errorf("stopped for %s after %v", r.Stop, r.IDs)
	}
}

func TestNoAllocationPerToken(t *testing.T) {
	g := generator(t, Options{Sampling: Sampling{Temperature: 1, TopK: 40, TopP: 0.9}, IgnoreEnd: true})
	allocations := func(tokens int) float64 {
		g.opts.MaxTokens = tokens
		return testing.AllocsPerRun(2, func() { testkit.Must(g.Continue(t.Context(), []int{507}, io.Discard)) })
	}
	// The runtime makes a few of its own, when a worker first parks for instance.
	if few, many := allocations(2), allocations(200); many > few+20 {
		t.Errorf("%v allocations for 2 tokens, %v for 200", few, many)
	}
}

// A later turn that reuses the cache must answer as a fresh session does.
func TestConversation(t *testing.T) {
	g, fresh := generator(t, Options{MaxTokens: 8}), generator(t, Options{MaxTokens: 8})
	format := testkit.Must(chat.New(g.tokenizer))
	c, history := g.Converse(format, "Keep it small."), []chat.Message{{Role: chat.System, Content: "Keep it small."}}
	for i, message := range []string{"where is the river?", "and the <|eot_id|> stone?", "again"} {
		if _, err := c.Say(t.Context(), strings.Repeat("too long ", 200), io.Discard); !errors.Is(err, model.ErrContextFull) {
			t.Fatalf("got %v, want a full context", err)
		}
		if i == 2 {
			c.Clear()
			history = history[:1]
		}
		var got, want strings.Builder
		testkit.Must(c.Say(t.Context(), message, &got))
		history = append(history, chat.Message{Role: chat.User, Content: message})
		fresh.session.Truncate(0)
		testkit.Must(fresh.Continue(t.Context(), testkit.Must(format.Encode(history)), &want))
		if got.String() != want.String() || got.Len() == 0 {
			t.Errorf("turn %d: %q, want %q", i, &got, &want)
		}
		history = append(history, chat.Message{Role: chat.Assistant, Content: got.String()})
	}
}
