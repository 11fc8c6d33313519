package server

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

const fixtures = "../../testdata/models/"

// demoModel is trained, so its text is words. It has no chat template.
func demoModel(t testing.TB, o llm.Options) *llm.Model {
	m := testkit.Must(llm.New(testkit.Must(tritfmt.Parse(demo.Model)), nil, o))
	t.Cleanup(func() { _ = m.Close() })
	return m
}

// convertFolder returns the path of a checkpoint's model.
func convertFolder(t testing.TB, dir string) string {
	path := filepath.Join(t.TempDir(), "m.trit")
	testkit.Must(convert.Convert(t.Context(), convert.Options{Input: dir, Output: path, Bundle: true}))
	return path
}

func openModel(t testing.TB, path string) *llm.Model {
	m := testkit.Must(llm.Open(path, llm.Options{}))
	t.Cleanup(func() { _ = m.Close() })
	return m
}

// chatModel has random weights and a chat template.
func chatModel(t testing.TB) *llm.Model { return openModel(t, convertFolder(t, fixtures+"packed")) }

// A running server is on a loopback port of its own.
type running struct {
	address string
	client  *http.Client
}

func start(t testing.TB, m *llm.Model, o Options) *running {
	o.Name = "tiny"
	return listen(t, testkit.Must(New(m, o)))
}

func listen(t testing.TB, handler http.Handler) *running {
	if runtime.GOOS == "js" {
		t.Skip("there are no sockets")
	}
	s := httptest.NewUnstartedServer(handler)
	s.Listener = smallBuffers{s.Listener}
	s.Start()
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return &running{s.Listener.Addr().String(), s.Client()}
}

// smallBuffers lets a short answer fill a connection, as a long one would otherwise have to.
type smallBuffers struct{ net.Listener }

func (l smallBuffers) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err == nil {
		_ = c.(*net.TCPConn).SetWriteBuffer(4 << 10)
	}
	return c, err
}

// send makes a request: a POST if there is a body. headers are names and values in turn.
func (s *running) send(ctx context.Context, path, body string, headers ...string) (*http.Response, error) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	r := testkit.Must(http.NewRequestWithContext(ctx, method, "http://"+s.address+path, strings.NewReader(body)))
	for ; len(headers) > 0; headers = headers[2:] {
		r.Header.Set(headers[0], headers[1])
	}
	r.Host = r.Header.Get("Host")
	return s.client.Do(r)
}

func (s *running) text(t testing.TB, status int, path, body string, headers ...string) string {
	t.Helper()
	response := testkit.Must(s.send(t.Context(), path, body, headers...))
	defer func() { _ = response.Body.Close() }()
	text := string(testkit.Must(io.ReadAll(response.Body)))
	if response.StatusCode != status {
		t.Fatalf("%s %.200s: status %d, want %d: %s", path, body, response.StatusCode, status, text)
	}
	return text
}

func (s *running) call(t testing.TB, status int, path, body string, headers ...string) (a answer) {
	t.Helper()
	testkit.Check(t, json.Unmarshal([]byte(s.text(t, status, path, body, headers...)), &a))
	return a
}

// An answer has the fields of every kind of answer and chunk.
type answer struct {
	ID, Object, Model string
	Type              string
	Choices           []choice
	Usage             *struct {
		Prompt     int `json:"prompt_tokens"`
		Completion int `json:"completion_tokens"`
		Total      int `json:"total_tokens"`
		Details    struct {
			Cached int `json:"cached_tokens"`
		} `json:"prompt_tokens_details"`
	}
	Data []struct {
		ID        string
		Index     int
		Embedding json.RawMessage
	}
	Error *struct{ Message, Type, Param, Code string }
}

type choice struct {
	Index          int
	Text           string
	Message, Delta chatMessage
	Finish         string `json:"finish_reason"`
	Logprobs       struct {
		Content []tokenLogprob
		Tokens  []string
		Values  []float64            `json:"token_logprobs"`
		Top     []map[string]float64 `json:"top_logprobs"`
		Offsets []int                `json:"text_offset"`
	}
}

type chatMessage struct {
	Role      string     `json:"role"`
	Content   string     `json:"content"`
	Reasoning string     `json:"reasoning_content"`
	Calls     []toolCall `json:"tool_calls"`
}

type toolCall struct {
	Index    int    `json:"index"`
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

// add joins a delta as clients do: they add every string to what they have.
func (m *chatMessage) add(delta chatMessage) {
	m.Role += delta.Role
	m.Content += delta.Content
	m.Reasoning += delta.Reasoning
	for _, part := range delta.Calls {
		if part.Index == len(m.Calls) {
			m.Calls = append(m.Calls, toolCall{})
		}
		call := &m.Calls[part.Index]
		call.ID += part.ID
		call.Type += part.Type
		call.Function.Name += part.Function.Name
		call.Function.Arguments += part.Function.Arguments
	}
}

type tokenLogprob struct {
	Token   string
	Logprob float64
	Bytes   []byte
	Top     []tokenLogprob `json:"top_logprobs"`
}

// readEvents passes each chunk to use, and fails unless [DONE] comes last.
func readEvents(r io.Reader, use func(answer)) error {
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		data, isData := strings.CutPrefix(lines.Text(), "data: ")
		var chunk answer
		switch {
		case data == ": keep-alive" && lines.Scan():
			continue
		case !isData || !lines.Scan() || lines.Text() != "":
			return fmt.Errorf("%q is not an event: %w", data, lines.Err())
		case data == "[DONE]" && !lines.Scan():
			return lines.Err()
		case json.Unmarshal([]byte(data), &chunk) != nil:
			return fmt.Errorf("%q is not a chunk", data)
		case chunk.Error != nil:
			return errors.New(chunk.Error.Message)
		}
		use(chunk)
	}
	return errors.Join(lines.Err(), errors.New("the stream has no end"))
}

// streamed joins the chunks of an answer into the form of one that is not streamed.
func (s *running) streamed(t testing.TB, path, body string) (whole answer) {
	t.Helper()
	body = `{"stream": true, "stream_options": {"include_usage": true},` + body[1:]
	testkit.Check(t, readEvents(strings.NewReader(s.text(t, 200, path, body)), func(chunk answer) {
		if whole.Usage != nil || whole.ID != "" && whole.ID != chunk.ID {
			t.Errorf("a chunk follows the usage, or has another id: %+v", chunk)
		}
		whole.ID, whole.Object, whole.Model, whole.Usage = chunk.ID, chunk.Object, chunk.Model, chunk.Usage
		for _, c := range chunk.Choices {
			for c.Index >= len(whole.Choices) {
				whole.Choices = append(whole.Choices, choice{Index: len(whole.Choices)})
			}
			sum := &whole.Choices[c.Index]
			if sum.Finish != "" {
				t.Errorf("a chunk follows the finish: %+v", chunk)
			}
			sum.Finish, sum.Text = c.Finish, sum.Text+c.Text
			sum.Message.add(c.Delta)
			p := &sum.Logprobs
			p.Content, p.Tokens = append(p.Content, c.Logprobs.Content...), append(p.Tokens, c.Logprobs.Tokens...)
			p.Values, p.Top, p.Offsets = append(p.Values, c.Logprobs.Values...), append(p.Top, c.Logprobs.Top...), append(p.Offsets, c.Logprobs.Offsets...)
		}
	}))
	return whole
}

// dial opens a connection that can take little, and sends a POST whose body has the length given.
func (s *running) dial(t testing.TB, path, body string, length int) net.Conn {
	c := testkit.Must(net.Dial("tcp", s.address))
	t.Cleanup(func() { _ = c.Close() })
	_ = c.(*net.TCPConn).SetReadBuffer(64 << 10)
	testkit.Must(fmt.Fprintf(c, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", path, s.address, length, body))
	return c
}

// metric returns a sample's value, or 0 if there is none.
func (s *running) metric(t testing.TB, name string) float64 {
	for line := range strings.Lines(s.text(t, 200, "/metrics", "")) {
		if value, found := strings.CutPrefix(line, name+" "); found {
			return testkit.Must(strconv.ParseFloat(strings.TrimSpace(value), 64))
		}
	}
	return 0
}

func (s *running) await(t testing.TB, name string, want float64) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); s.metric(t, name) != want; time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s stays at %v, want %v", name, s.metric(t, name), want)
		}
	}
}
