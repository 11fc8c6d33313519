package bench

import (
	"os"
	"testing"

	"github.com/tritfmt/tritfmt/internal/measure/eval"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

// BenchmarkModel is "tritc bench" in a form that go test can profile.
func BenchmarkModel(b *testing.B) {
	path := os.Getenv("TRIT_BENCH_MODEL")
	if path == "" {
		b.Skip("set TRIT_BENCH_MODEL to a .trit file")
	}
	m := testkit.Must(llm.Open(path, llm.Options{NoTokenizer: true, NoDrafts: true}))
	defer func() { testkit.Check(b, m.Close()) }()
	run := Run{Model: m, Choice: llm.Request{Temperature: 0.7, TopK: 40, TopP: 0.95}}
	testkit.Check(b, run.WarmUp(b.Context(), 1))
	b.Run("scoring", func(b *testing.B) {
		text := eval.Text{IDs: run.invent(129), Window: 128}
		for b.Loop() {
			testkit.Must(eval.Score(b.Context(), m, nil, text))
		}
	})
	for _, c := range []struct {
		name      string
		sequences int
		time      func() (Phase, error)
	}{
		{"prompt", 1, func() (Phase, error) { return run.Prompt(b.Context(), 128) }},
		{"decode", 1, func() (Phase, error) { return run.Decode(b.Context(), 16) }},
		{"four", 4, func() (Phase, error) { return run.Decode(b.Context(), 16) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			testkit.Check(b, run.Fill(b.Context(), c.sequences, 0))
			var p Phase
			for b.Loop() {
				p = testkit.Must(c.time())
			}
			b.ReportMetric(p.TokensPerSecond, "tokens/s")
			for unit, spent := range map[string]float64{
				"projections": p.Projections.Seconds(), "attention": p.Attention.Seconds(), "head": p.Head.Seconds(), "other": p.Other.Seconds(),
			} {
				b.ReportMetric(1000*spent, unit+"-ms")
			}
		})
	}
}
