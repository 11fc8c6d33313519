package server

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/measure/bench"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

func together(n int, task func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Add(1)
		go func() {
			defer group.Done()
			task(i)
		}()
	}
	group.Wait()
}

// Of 200 clients, a quarter each wait for a whole answer, stream, stream slowly
// and leave. The cache holds only some of them at a time.
func TestLoad(t *testing.T) {
	const kinds, tokens = 23, 24
	clients, waves := 200, 3
	if testing.Short() { // which checks the answers, but cannot see growth
		clients, waves = 48, 1
	}
	alone := demoModel(t, llm.Options{})
	var bodies, want [kinds]string
	for i := range kinds {
		r := llm.Request{Prompt: fmt.Sprintf("It was on day %d that she", i%5), Seed: uint64(i), Temperature: 1, MaxTokens: tokens, IgnoreEnd: true}
		want[i] = testkit.Must(alone.Generate(t.Context(), r, nil)).Text
		bodies[i] = fmt.Sprintf(`"prompt": %q, "seed": %d, "temperature": 1, "max_tokens": %d, "ignore_eos": true`, r.Prompt, i, tokens)
	}
	testkit.Check(t, alone.Close())

	const budget = 8 << 20
	s := start(t, demoModel(t, llm.Options{CacheBytes: budget}), Options{ClientTimeout: time.Hour})
	var heap, goroutines []int
	for wave := range waves {
		together(clients, func(i int) {
			kind := (i + wave) % kinds
			if got, stayed, err := s.visit(t.Context(), bodies[kind], habit(i%4)); stayed && (err != nil || got != want[kind]) {
				t.Errorf("client %d got %q, %v; want %q", i, got, err, want[kind])
			}
		})
		s.await(t, inProgress, 0)
		s.await(t, "tritc_sequences_running", 0)
		s.await(t, "tritc_sequences_waiting", 0)
		if used := s.metric(t, "tritc_cache_bytes"); used > budget {
			t.Errorf("the cache takes %v bytes", used)
		}
		s.client.CloseIdleConnections()
		time.Sleep(50 * time.Millisecond) // for the connections' goroutines to end
		runtime.GC()
		runtime.GC() // a sync.Pool lasts through one
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		heap, goroutines = append(heap, int(memory.HeapAlloc>>10)), append(goroutines, runtime.NumGoroutine())
	}
	t.Logf("after each wave, kB of heap: %v; goroutines: %v", heap, goroutines)
	// A leak of 5 kB for each request would show.
	if heap[waves-1] > heap[0]+(waves-1)*clients*5 || goroutines[waves-1] > goroutines[0]+clients/8 {
		t.Error("the server grows")
	}
}

type habit int

const (
	waits habit = iota
	streams
	dawdles
	leaves
)

func (s *running) visit(ctx context.Context, fields string, h habit) (text string, stayed bool, err error) {
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	response, err := s.send(ctx, completePath, fmt.Sprintf(`{"stream": %v, %s}`, h != waits, fields))
	if err != nil {
		return "", true, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return "", true, fmt.Errorf("status %d", response.StatusCode)
	}
	if h == waits {
		var a answer
		if err = json.NewDecoder(response.Body).Decode(&a); err == nil {
			text = a.Choices[0].Text
		}
		return text, true, err
	}
	err = readEvents(response.Body, func(chunk answer) {
		if text += chunk.Choices[0].Text; h == leaves {
			leave()
		} else if h == dawdles {
			time.Sleep(10 * time.Millisecond)
		}
	})
	return text, h != leaves, err
}

// BenchmarkClients starts clients at one moment, on a random model of the shape of BitNet b1.58
// 2B4T. Each has a prompt of its own, of 32 tokens, and streams 32. The model takes 1.2 GB, in
// a temporary folder; if TRIT_BENCH_MODEL names a file, it is kept there for the next run.
func BenchmarkClients(b *testing.B) {
	const promptTokens, answerTokens = 32, 32
	path := os.Getenv("TRIT_BENCH_MODEL")
	if path == "" {
		path = filepath.Join(b.TempDir(), "m.trit")
	}
	if _, err := os.Stat(path); err != nil {
		testkit.Check(b, bench.BitNet2B4T().Write(b.Context(), path))
	}
	// Random weights repeat themselves, which drafts would turn into speed that real text does not get.
	m := testkit.Must(llm.Open(path, llm.Options{NoTokenizer: true, NoDrafts: true}))
	defer func() { _ = m.Close() }()
	testkit.Check(b, (&bench.Run{Model: m, Choice: llm.Request{Temperature: 0.7, TopK: 40}}).WarmUp(b.Context(), promptTokens))
	s := start(b, m, Options{Defaults: llm.Request{Temperature: 0.7, TopK: 40, TopP: 0.95, MaxTokens: answerTokens, IgnoreEnd: true}})

	nextID := 0
	for _, clients := range []int{1, 4, 16} {
		b.Run(fmt.Sprint(clients), func(b *testing.B) {
			var waited []time.Duration
			for b.Loop() {
				began, first := time.Now(), make([]time.Duration, clients)
				together(clients, func(i int) {
					prompt := make([]int, promptTokens)
					for j := range prompt {
						prompt[j] = (nextID + i*promptTokens + j) % m.Info().Vocab
					}
					response := testkit.Must(s.send(b.Context(), completePath, `{"stream": true, "prompt": `+toJSON(prompt)+`}`))
					defer func() { _ = response.Body.Close() }()
					noteFirst := func(answer) { first[i] = cmp.Or(first[i], time.Since(began)) }
					if err := readEvents(response.Body, noteFirst); err != nil {
						b.Error(err)
					}
				})
				nextID, waited = nextID+clients*promptTokens, append(waited, first...)
			}
			slices.Sort(waited)
			b.ReportMetric(float64(len(waited)*answerTokens)/b.Elapsed().Seconds(), "tokens/s")
			b.ReportMetric(waited[len(waited)/2].Seconds(), "s-to-first-median")
			b.ReportMetric(waited[len(waited)-1].Seconds(), "s-to-first-worst")
		})
	}
}
