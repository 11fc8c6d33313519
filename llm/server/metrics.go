package server

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"time"
)

// metrics is what the server counts. Package llm counts the rest.
type metrics struct {
	mu         sync.Mutex
	requests   map[string]int64 // by their labels, which no client chooses
	prompt     int64
	cached     int64
	generated  int64
	firstToken histogram
	duration   histogram
}

// count adds a finished request.
func (m *metrics) count(x *exchange) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.requests == nil {
		m.requests = map[string]int64{}
	}
	m.requests[fmt.Sprintf(`{path="%s",status="%d"}`, x.route.path, x.status)]++
	m.prompt += int64(x.usage.prompt)
	m.cached += int64(x.usage.cached)
	m.generated += int64(x.usage.generated)
	if x.firstToken == 0 {
		return
	}
	m.firstToken.observe(x.firstToken)
	if x.status == http.StatusOK {
		m.duration.observe(time.Since(x.began))
	}
}

// bucketLimits are in seconds.
var bucketLimits = [...]float64{0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250}

type histogram struct {
	atMost [len(bucketLimits)]int64
	count  int64
	sum    float64
}

func (h *histogram) observe(d time.Duration) {
	h.count++
	h.sum += d.Seconds()
	for i, limit := range bucketLimits {
		if d.Seconds() <= limit {
			h.atMost[i]++
		}
	}
}

// An exposition is Prometheus's text format.
type exposition struct{ bytes.Buffer }

func (e *exposition) declare(name, kind, help string) {
	fmt.Fprintf(e, "# HELP %s %s\n", name, help)
	fmt.Fprintf(e, "# TYPE %s %s\n", name, kind)
}

func (e *exposition) single(name, kind, help string, value int64) {
	e.declare(name, kind, help)
	fmt.Fprintf(e, "%s %d\n", name, value)
}

func (e *exposition) histogram(name, help string, h *histogram) {
	e.declare(name, "histogram", help)
	for i, limit := range bucketLimits {
		fmt.Fprintf(e, "%s_bucket{le=\"%v\"} %d\n", name, limit, h.atMost[i])
	}
	fmt.Fprintf(e, "%s_bucket{le=\"+Inf\"} %d\n", name, h.count)
	fmt.Fprintf(e, "%s_sum %v\n", name, h.sum)
	fmt.Fprintf(e, "%s_count %d\n", name, h.count)
}

func (m *metrics) expose(e *exposition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e.declare("tritc_requests_total", "counter", "Finished requests. 499 is a client that left or stalled.")
	for _, labels := range slices.Sorted(maps.Keys(m.requests)) {
		fmt.Fprintf(e, "tritc_requests_total%s %d\n", labels, m.requests[labels])
	}
	e.single("tritc_prompt_tokens_total", "counter", "Tokens in prompts.", m.prompt)
	e.single("tritc_cached_tokens_total", "counter", "Tokens in prompts that were found in the cache.", m.cached)
	e.single("tritc_completion_tokens_total", "counter", "Generated tokens.", m.generated)
	e.histogram("tritc_time_to_first_token_seconds", "From a request's headers to its first token.", &m.firstToken)
	e.histogram("tritc_request_duration_seconds", "From a request's headers to its last token.", &m.duration)
}

func (s *Server) writeMetrics(x *exchange) error {
	var e exposition
	s.metrics.expose(&e)
	stats := s.model.Stats()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	e.single("tritc_requests_in_progress", "gauge", "Requests that hold one of the places.", int64(len(s.places)))
	e.single("tritc_requests_limit", "gauge", "The number of places.", int64(cap(s.places)))
	e.single("tritc_sequences_running", "gauge", "Sequences that have room in the cache.", int64(stats.Running))
	e.single("tritc_sequences_waiting", "gauge", "Sequences that wait for room.", int64(stats.Waiting))
	e.single("tritc_cache_bytes", "gauge", "The cache in use, finished sequences included.", stats.CacheBytes)
	e.single("tritc_cache_limit_bytes", "gauge", "The cache's budget.", s.model.Info().CacheBytes)
	e.single("tritc_passes_total", "counter", "Forward passes.", stats.Passes)
	e.single("tritc_draft_tokens_total", "counter", "Guessed tokens that were checked.", stats.Guessed)
	e.single("tritc_draft_tokens_kept_total", "counter", "Guessed tokens that were right.", stats.Drafted)
	e.single("go_memstats_heap_inuse_bytes", "gauge", "The Go heap in use.", int64(memory.HeapInuse))
	e.single("go_goroutines", "gauge", "Goroutines.", int64(runtime.NumGoroutine()))
	x.start(http.StatusOK, "text/plain; version=0.0.4; charset=utf-8")
	return x.send(e.Bytes())
}
