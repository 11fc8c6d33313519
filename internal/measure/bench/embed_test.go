package bench

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

// BenchmarkEmbedAll embeds short texts in turn with all of them joined into one long text,
// and reports their median speed relative to that.
func BenchmarkEmbedAll(b *testing.B) {
	path := os.Getenv("TRIT_BENCH_MODEL")
	if path == "" {
		b.Skip("set TRIT_BENCH_MODEL to a .trit file with a tokenizer")
	}
	m := testkit.Must(llm.Open(path, llm.Options{}))
	defer func() { testkit.Check(b, m.Close()) }()
	var texts []string
	for i := range 48 {
		texts = append(texts, fmt.Sprintf("%d of the letters were found by the river.", i))
	}
	speed := func(embed func()) float64 {
		before, start := m.Stats().Tokens, time.Now()
		embed()
		return Rate(float64(m.Stats().Tokens-before), time.Since(start))
	}

	var ratios []float64
	for b.Loop() {
		long := speed(func() { testkit.Must(m.Embed(b.Context(), strings.Join(texts, " "))) })
		short := speed(func() { testkit.Must(m.EmbedAll(b.Context(), texts)) })
		ratios = append(ratios, short/long)
	}
	slices.Sort(ratios)
	b.ReportMetric(ratios[len(ratios)/2], "x-long")
}
