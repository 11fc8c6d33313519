package bench

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

// BenchmarkCacheDir times a prompt of 4,000 tokens at 2B4T's shape, from Open to the first token:
// once to compute it, and then from the folder. TRIT_BENCH_MODEL is where to keep the model.
func BenchmarkCacheDir(b *testing.B) {
	path := os.Getenv("TRIT_BENCH_MODEL")
	if path == "" {
		path = filepath.Join(b.TempDir(), "m.trit")
	}
	if _, err := os.Stat(path); err != nil {
		testkit.Check(b, BitNet2B4T().Write(b.Context(), path))
	}
	options := llm.Options{NoTokenizer: true, NoDrafts: true, NoScreen: true, CacheDir: b.TempDir()}
	long := llm.Request{IDs: make([]int, 4000), MaxTokens: 1, KeepLogits: true}
	for i := range long.IDs {
		long.IDs[i] = i * i % 100_003
	}
	firstToken := func() (llm.Result, time.Duration) {
		start := time.Now()
		m := testkit.Must(llm.Open(path, options))
		opened := time.Since(start)
		result := testkit.Must(m.Generate(b.Context(), long, nil))
		took := time.Since(start)
		testkit.Check(b, m.Close())
		b.Logf("%d cached tokens: Open %v, prompt %v, Close %v", result.Reused, opened, result.Prefill, time.Since(start)-took)
		return result, took
	}

	want, computed := firstToken()
	var stored []time.Duration
	for b.Loop() {
		got, took := firstToken()
		if !slices.Equal(got.Logits, want.Logits) {
			b.Fatal("the logits are not the computed ones")
		}
		stored = append(stored, took)
	}
	slices.Sort(stored)
	b.ReportMetric(computed.Seconds()/stored[len(stored)/2].Seconds(), "times-sooner")

	m := testkit.Must(llm.Open(path, options))
	defer func() { _ = m.Close() }()
	askLong := func() { testkit.Must(m.Generate(b.Context(), long, nil)) }
	reportGaps(b, m, "alone", func() {})
	reportGaps(b, m, "reading", askLong)
	testkit.Check(b, os.Rename(options.CacheDir, filepath.Join(b.TempDir(), "gone")))
	reportGaps(b, m, "writing", askLong) // which finds the prompt in memory
}

// reportGaps times a decoder's tokens in the two seconds after something else starts.
func reportGaps(b *testing.B, m *llm.Model, name string, other func()) {
	var times []time.Time
	enough := errors.New("enough")
	otherDone := make(chan struct{})
	_, err := m.Generate(b.Context(), llm.Request{IDs: []int{1, 2, 3}, IgnoreEnd: true}, func(llm.Token) error {
		times = append(times, time.Now())
		if len(times) == 1 {
			go func() {
				defer close(otherDone)
				other()
			}()
		}
		if time.Since(times[0]) > 2*time.Second {
			return enough
		}
		return nil
	})
	if !errors.Is(err, enough) {
		b.Fatal(err)
	}
	<-otherDone
	var longest time.Duration
	for i := range times[1:] {
		longest = max(longest, times[i+1].Sub(times[i]))
	}
	b.ReportMetric(float64(len(times)-1)/2, name+"-tokens/s")
	b.ReportMetric(longest.Seconds()*1000, name+"-longest-gap-ms")
}
