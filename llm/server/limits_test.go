package server

import (
	"bufio"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

const inProgress = "tritc_requests_in_progress"

func TestBadRequestsNameTheirField(t *testing.T) {
	s := start(t, chatModel(t), Options{})
	long := strings.Repeat("word ", 2000)
	for path, cases := range map[string]map[string]string{
		chatPath: {
			`"n": 0`: "n", `"n": 129`: "n", `"presence_penalty": 2.5`: "presence_penalty", `"frequency_penalty": -3`: "frequency_penalty",
			`"logit_bias": {"99999": 1}`: "logit_bias", `"logit_bias": {"a": 1}`: "logit_bias", `"logit_bias": {"5": 101}`: "logit_bias.5",
			`"mirostat": 2`: "mirostat", `"Temperature": 1`: "Temperature", `"modalities": ["audio"]`: "modalities",
			`"n": 128, "logprobs": true, "top_logprobs": 20`: "n", `"max_tokens": -2`: "max_tokens",
			`"temperature": -1`: "temperature", `"temperature": "hot"`: "temperature", `"top_p": 1.5`: "top_p", `"max_tokens": 0`: "max_tokens",
			`"max_tokens": 1.5`: "max_tokens", `"seed": 1e30`: "seed", `"stop": 5`: "stop", `"stop": [""]`: "stop", `"stream": "yes"`: "stream",
			`"top_logprobs": 2`: "top_logprobs", `"logprobs": true, "top_logprobs": 21`: "top_logprobs", `"stream_options": []`: "stream_options",
			`"response_format": {"type": "xml"}`:         "response_format.type",
			`"response_format": {"type": "json_schema"}`: "response_format.json_schema.schema",

			`"messages": []`: "messages", `"messages": "Hi"`: "messages", `"messages": [5]`: "messages[0]", `"messages": [null]`: "messages[0].role",
			`"messages": [{"role": "function", "content": "x"}]`:                        "messages[0].role",
			`"messages": [{"role": "user"}]`:                                            "messages[0].content",
			`"messages": [{"role": "user", "content": [{"type": "image_url"}]}]`:        "messages[0].content[0].type",
			`"messages": [{"role": "assistant", "tool_calls": [{}]}]`:                   "messages[0].tool_calls[0].function",
			`"stream": true, "messages": [{"role": "user", "content": "` + long + `"}]`: "messages",
		},
		completePath: {
			`"echo": 1`: "echo", `"response_format": {"type": "json_object", "schema": {"not": {}}}`: "response_format.schema",
			`"suffix": "x"`: "suffix", `"best_of": 2`: "best_of", `"logprobs": true`: "logprobs",
			`"prompt": null`: "prompt", `"prompt": []`: "prompt", `"prompt": [[]]`: "prompt", `"prompt": [1, "a"]`: "prompt", `"prompt": [99999]`: "prompt",
			`"prompt": ["a", "` + long + `"]`:                         "prompt",
			`"prompt": [` + strings.Repeat(`"a",`, maxItems) + `"a"]`: "prompt",
		},
		embedPath: {`"input": ""`: "input", `"input": {}`: "input", `"input": [-1]`: "input", `"dimensions": 9999`: "dimensions", `"encoding_format": "int8"`: "encoding_format"},
	} {
		valid := map[string]string{chatPath: hello, completePath: `"prompt": "a"`, embedPath: `"input": "a"`}[path]
		for fields, name := range cases {
			e := s.call(t, 400, path, `{`+valid+`, `+fields+`}`).Error // of two equal keys, the last counts
			if e.Param != name || !strings.HasPrefix(e.Message, name+": ") || e.Type != "invalid_request_error" || strings.Contains(fields, long) != (e.Code == "context_length_exceeded") {
				t.Errorf("%.100s: %+v, want %s named", fields, e, name)
			}
		}
		for _, body := range []string{" ", "[]", "null", `{"a":`, `{"temperature": NaN}`, "\xff", strings.Repeat("[", 100000)} {
			s.call(t, 400, path, body)
		}
	}
}

// What is refused must not be decoded first: as maps, this list would take 40 times its size.
func TestRefusalsTakeLittleMemory(t *testing.T) {
	s := testkit.Must(New(demoModel(t, llm.Options{}), Options{Guarded: true}))
	list := "[" + strings.Repeat(`{"a":1},`, 20_000) + "1]"
	for _, field := range []string{"tools", "functions", "modalities", "messages", "tool_choice", "logit_bias", "unknown"} {
		r := httptest.NewRequest(http.MethodPost, chatPath, strings.NewReader(`{`+hello+`, "`+field+`": `+list+`}`))
		w := httptest.NewRecorder()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		s.ServeHTTP(w, r)
		runtime.ReadMemStats(&after)
		if taken := int(after.TotalAlloc - before.TotalAlloc); w.Code != 400 || taken > 12*len(list) {
			t.Errorf("%s: status %d after %d bytes, for a body of %d", field, w.Code, taken, len(list))
		}
	}
}

func TestAFullCacheIsALimit(t *testing.T) {
	m := testkit.Must(llm.Open(convertFolder(t, fixtures+"packed"), llm.Options{CacheBytes: 200_000}))
	t.Cleanup(func() { _ = m.Close() })
	s := start(t, m, Options{})
	fits := m.Info().CacheTokens
	for path, prompt := range map[string]string{chatPath: hello, completePath: `"prompt": "a"`} {
		if got := s.both(t, path, `{"ignore_eos": true, `+prompt+`}`); got.Choices[0].Finish != "length" || got.Usage.Total != fits {
			t.Errorf("%s: %+v, %+v in a cache of %d", path, got.Choices, got.Usage, fits)
		}
	}
	if e := s.call(t, 400, completePath, `{"stream": true, "prompt": `+toJSON(make([]int, fits+1))+`}`).Error; e.Code != codeTooLong {
		t.Errorf("%+v", e)
	}
}

func TestLimitsCoverEveryRoute(t *testing.T) {
	m := demoModel(t, llm.Options{})
	open := start(t, m, Options{MaxBody: 10, MaxRequests: 1, ClientTimeout: time.Hour})
	locked := start(t, m, Options{APIKey: "secret"})
	open.dial(t, completePath, "{", 2) // which takes the one place
	open.await(t, inProgress, 1)
	for _, route := range append([]route{{path: "/"}}, routes...) {
		body := ""
		if route.post != nil {
			body = "{}"
			open.call(t, 429, route.path, body)
			open.call(t, 413, route.path, body+strings.Repeat(" ", 9))
		}
		open.call(t, 403, route.path, body, "Host", "site.test")
		open.call(t, 403, route.path, body, "Origin", "https://site.test")
		if route.path != "/health" {
			locked.call(t, 401, route.path, body, "x-api-key", "wrong")
		}
	}
}

func TestLog(t *testing.T) {
	logged := make(logLines, 9)
	s := start(t, chatModel(t), Options{Logger: slog.New(slog.NewTextHandler(logged, nil))})
	for _, test := range []struct {
		status           int
		path, body, want string
	}{
		{200, completePath, `{"prompt": [5, 6, 7], "max_tokens": 9, "ignore_eos": true}`, `route=/v1/completions status=200 duration=\S+ ` +
			`prompt_tokens=3 cached_tokens=0 output_tokens=9( prompt_tokens_per_second=\S+)?( output_tokens_per_second=\S+)?`}, // a coarse clock gives no speeds
		{400, chatPath, `{"messages": [{"role": "private"}]}`, `route=/v1/chat/completions status=400 duration=\S+`},
		{404, "/private", "", `route=other status=404 duration=\S+ code=unknown_url`},
	} {
		s.call(t, test.status, test.path, test.body)
		if line := <-logged; !regexp.MustCompile(`^time=\S+ level=INFO msg=request ` + test.want + "\n$").MatchString(line) {
			t.Error(line)
		}
	}
}

func TestRoutes(t *testing.T) {
	s := start(t, demoModel(t, llm.Options{}), Options{})
	if list := s.call(t, 200, "/v1/models", ""); list.Object != "list" || list.Data[0].ID != "tiny" || s.call(t, 200, "/v1/models/tiny", "").ID != "tiny" {
		t.Errorf("%+v", list)
	}
	if index := s.text(t, 200, "/", ""); !strings.Contains(index, `"model":"tiny"`) || !strings.Contains(index, `"POST /v1/messages"`) {
		t.Error(index)
	}
	testkit.WantError(t, errors.New(s.call(t, 404, "/v1/responses/resp_1", "").Error.Message), "store: false")
	s.call(t, 200, "/health", "")
	s.call(t, 404, "/v1/models/other", "")
	s.call(t, 404, `/v1/"%0A`, "")
	s.call(t, 405, completePath, "")
	s.call(t, 405, "/metrics", "{}")
	testkit.WantError(t, errors.New(s.call(t, 400, chatPath, "{"+hello+"}").Error.Message), "template")
	s.await(t, `tritc_requests_total{path="other",status="404"}`, 2)
}

func TestBadOptions(t *testing.T) {
	m := demoModel(t, llm.Options{})
	for want, o := range map[string]Options{
		"MaxBody": {MaxBody: -1}, "APIKey": {APIKey: "secret\n"}, "prompt": {Defaults: llm.Request{Prompt: "a"}}, "TopP": {Defaults: llm.Request{TopP: 2}},
	} {
		_, err := New(m, o)
		testkit.WantError(t, err, want)
	}
	_, err := New(nil, Options{})
	testkit.WantError(t, err, "model")
}

// A program's middleware often wraps the ResponseWriter, which hides its flushing and its deadlines.
func TestMountedBehindMiddleware(t *testing.T) {
	api := http.StripPrefix("/llm", testkit.Must(New(demoModel(t, llm.Options{}), Options{Guarded: true})))
	s := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		api.ServeHTTP(struct{ http.ResponseWriter }{w}, r)
	}))
	if got := s.both(t, "/llm"+completePath, `{"prompt": "She", "max_tokens": 5}`); got.Usage.Completion != 5 {
		t.Errorf("%+v", got.Usage)
	}
	response := testkit.Must(s.send(t.Context(), "/llm/v1/models", "", "Host", "site.test", "Origin", "https://other.test"))
	testkit.Check(t, response.Body.Close())
	if response.StatusCode != 200 || response.Header.Get("Access-Control-Allow-Origin") != "" {
		t.Errorf("who may ask is the program's business, but the answer is %+v", response)
	}
}

func TestOtherSitesAreRefusedWithoutAKey(t *testing.T) {
	s := start(t, demoModel(t, llm.Options{}), Options{})
	for host, status := range map[string]int{
		"localhost": 200, "LOCALHOST:1": 200, "[::1]:80": 200, "127.0.0.2": 200,
		"site.test": 403, "localhost.site.test": 403, "127.0.0.1.site.test:80": 403, "192.0.2.1": 403, "0.0.0.0": 403,
	} {
		s.call(t, status, "/v1/models", "", "Host", host)
		s.call(t, status, completePath, `{"prompt": "a", "max_tokens": 1}`, "Origin", "http://"+host)
	}
	for origin, status := range map[string]int{
		"app://obsidian.md": 200, "vscode-webview://1a2b": 200, "file://": 200, "http://tauri.localhost": 200,
		"null": 403, "ipfs://site": 403, "chrome-extension://abc": 403, "http://tauri.localhost.site.test": 403,
	} {
		s.call(t, status, "/health", "", "Origin", origin)
	}
	s.call(t, 403, "/metrics", "", "Origin", "http://localhost@site.test")
}

func TestKey(t *testing.T) {
	s := start(t, demoModel(t, llm.Options{}), Options{APIKey: "secret"})
	for path, body := range map[string]string{"/v1/models": "", "/metrics": "", embedPath: `{"input": "a"}`} {
		for _, wrong := range []string{"", "Bearer", "Bearer secre", "Bearer secrets", "Basic secret", "secret"} {
			s.call(t, 401, path, body, "Authorization", wrong)
		}
		s.text(t, 200, path, body, "Authorization", "bearer secret", "Host", "site.test", "Origin", "https://other.test")
	}
	s.call(t, 200, "/health", "")

	// A browser asks first, and without the key.
	r := testkit.Must(http.NewRequest(http.MethodOptions, "http://"+s.address+chatPath, nil))
	r.Header = http.Header{"Origin": {"https://other.test"}, "Access-Control-Request-Headers": {"authorization"}}
	response := testkit.Must(s.client.Do(r))
	if h := response.Header; response.StatusCode != 204 || h.Get("Access-Control-Allow-Origin") != "https://other.test" || h.Get("Access-Control-Allow-Headers") != "authorization" {
		t.Errorf("%+v", response)
	}
}

func wantStatus(t *testing.T, c net.Conn, status int) *http.Response {
	t.Helper()
	response := testkit.Must(http.ReadResponse(bufio.NewReader(c), nil))
	if response.StatusCode != status {
		t.Fatalf("status %d, want %d", response.StatusCode, status)
	}
	return response
}

func TestBodyLimit(t *testing.T) {
	s := start(t, demoModel(t, llm.Options{}), Options{MaxBody: 100, ClientTimeout: time.Hour})
	fits := `{"input": "a"}` + strings.Repeat(" ", 86)
	s.call(t, 200, embedPath, fits)
	s.call(t, 413, embedPath, fits+" ")
	// The refusal neither waits for the body, nor is lost on a client that sends it all first.
	_ = wantStatus(t, s.dial(t, embedPath, "", 101), 413)
	_ = wantStatus(t, s.dial(t, embedPath, strings.Repeat(" ", 8<<20), 8<<20), 413)
	unsized := testkit.Must(s.client.Post("http://"+s.address+embedPath, "", io.MultiReader(strings.NewReader(fits+" "))))
	if testkit.Check(t, unsized.Body.Close()); unsized.StatusCode != 413 {
		t.Errorf("a chunked body gets %d", unsized.StatusCode)
	}
}

// endless is an answer of gigabytes, which no test waits for.
var endless = `{"stream": true, "ignore_eos": true, "logprobs": 20, "prompt": [` + strings.Repeat(`"a",`, maxItems-1) + `"a"]}`

func TestPlacesAreLimitedAndFreed(t *testing.T) {
	s := start(t, demoModel(t, llm.Options{}), Options{MaxRequests: 3, ClientTimeout: time.Hour})
	quiet := strings.Replace(endless, `"stream": true`, `"stream": false`, 1)
	clients := []net.Conn{s.dial(t, completePath, endless, len(endless)), s.dial(t, completePath, quiet, len(quiet)), s.dial(t, completePath, "{", 2)}
	s.await(t, inProgress, 3)
	if refusal := wantStatus(t, s.dial(t, completePath, "", 2), 429); refusal.Header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	s.call(t, 200, "/health", "")
	for i, c := range clients {
		testkit.Check(t, c.Close())
		s.await(t, inProgress, float64(2-i))
	}
	s.await(t, "tritc_sequences_running", 0)
	s.await(t, `tritc_requests_total{path="/v1/completions",status="499"}`, 2)
	s.call(t, 200, embedPath, `{"input": "a"}`)
}

func TestStalledClientsAreDropped(t *testing.T) {
	s := start(t, demoModel(t, llm.Options{}), Options{ClientTimeout: 300 * time.Millisecond})
	s.dial(t, completePath, endless, len(endless)) // and never reads
	_ = wantStatus(t, s.dial(t, completePath, "{", 2), 408)
	s.await(t, `tritc_requests_total{path="/v1/completions",status="499"}`, 1)
	s.await(t, inProgress, 0)
	s.await(t, "tritc_sequences_running", 0)
}

// The limit on reading the request must not cut short an answer that takes longer.
func TestAnswerOutlastsClientTimeout(t *testing.T) {
	s := start(t, demoModel(t, llm.Options{}), Options{ClientTimeout: 300 * time.Millisecond})
	quiet := strings.Replace(endless, `"stream": true`, `"stream": false`, 1)
	s.dial(t, completePath, quiet, len(quiet))
	s.await(t, inProgress, 1)
	time.Sleep(600 * time.Millisecond)
	s.await(t, inProgress, 1)
}

func TestClosingTheModelEndsAnswers(t *testing.T) {
	m := demoModel(t, llm.Options{})
	s := start(t, m, Options{ClientTimeout: time.Hour})
	reader := wantStatus(t, s.dial(t, completePath, endless, len(endless)), 200)
	testkit.Check(t, m.Close())
	testkit.WantError(t, readEvents(reader.Body, func(answer) {}), "the server is stopping")
	s.call(t, 503, embedPath, `{"input": "a"}`)
	s.call(t, 503, "/health", "")
}

// logLines is a log that a test can wait on.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestChangedModel(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be cut")
	}
	path := convertFolder(t, fixtures+"packed")
	logged := make(logLines, 9)
	s := start(t, openModel(t, path), Options{Logger: slog.New(slog.NewTextHandler(logged, &slog.HandlerOptions{Level: slog.LevelError}))})
	s.call(t, 200, chatPath, `{"max_tokens": 1, `+hello+`}`)
	testkit.Check(t, os.Truncate(path, testkit.Must(os.Stat(path)).Size()-3))
	if e := s.call(t, 500, chatPath, `{"max_tokens": 1, "stream": true, `+hello+`}`).Error; e.Code != "model_changed" || e.Type != "server_error" {
		t.Errorf("%+v", e)
	}
	testkit.WantError(t, errors.New(<-logged), "level=ERROR", "status=500", "changed")
	s.call(t, 503, "/health", "")
}
