package server

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

// stalled serves the real routes, with a model that accepts a chat and then does whatever next says.
func stalled(t *testing.T, next func() error) *running {
	s := testkit.Must(New(scriptedModel(t, agent), Options{}))
	s.keepAliveInterval = time.Millisecond
	s.answerChat = func(_ context.Context, _ llm.Conversation, _ llm.Request, emit func(llm.Delta) error) (llm.Reply, error) {
		testkit.Check(t, emit(llm.Delta{PromptTokens: 5}))
		return llm.Reply{}, next()
	}
	return listen(t, s)
}

func TestStreamsStayAliveAndEndInTheirOwnWay(t *testing.T) {
	for i, want := range []struct{ keepAlive, failure string }{
		{": keep-alive", `data: {"error":{"code":"server_stopping"`},
		{"event: response.in_progress", "event: response.failed\n"},
		{"event: ping", "event: error\n" + `data: {"error":{"message":"the server is stopping","type":"overloaded_error"},"type":"error"}`},
	} {
		p := protocols[i]
		heard, release := context.WithCancel(t.Context())
		s := stalled(t, func() error {
			<-heard.Done()
			return llm.ErrClosed
		})
		response := testkit.Must(s.send(t.Context(), p.path, streaming(p.body(question))))
		lines := bufio.NewReader(response.Body)
		for count := 0; count < 3; {
			if testkit.Must(lines.ReadString('\n')) == want.keepAlive+"\n" {
				count++
			}
		}
		release()
		rest := string(testkit.Must(io.ReadAll(lines)))
		testkit.Check(t, response.Body.Close())
		if !strings.Contains(rest, want.failure) || response.Header.Get("Content-Type") != "text/event-stream" {
			t.Errorf("%s ends in %q", p.path, rest)
		}
	}
}

func TestAPanicFailsOnlyItsRequest(t *testing.T) {
	s := stalled(t, func() error { panic("a bug") })
	s.call(t, 500, chatPath, `{"n": 2, `+hello+`}`)
	s.call(t, 200, completePath, `{"prompt": "a", "max_tokens": 1}`)
}

// An answer of gigabytes must not be held, and if it fails on the way, must not look whole.
func TestALongListGoesOutWhileItIsMade(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes megabytes of logprobs")
	}
	m := scriptedModel(t, agent)
	s := start(t, m, Options{ClientTimeout: time.Hour})
	response := testkit.Must(s.send(t.Context(), completePath, strings.Replace(endless, `"stream": true`, `"max_tokens": 99`, 1)))
	defer func() { _ = response.Body.Close() }()
	testkit.Check(t, m.Close())
	if _, err := io.Copy(io.Discard, response.Body); err == nil || response.StatusCode != http.StatusOK {
		t.Errorf("status %d, and then %v", response.StatusCode, err)
	}
}

func TestALongListIsWhole(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes megabytes of tokens")
	}
	s := start(t, scriptedModel(t, agent), Options{})
	const count = maxHeldBytes / 20
	text := s.text(t, 200, "/tokenize", `{"with_pieces": true, "content": "`+strings.Repeat("a ", count/2)+`"}`)
	if got := decode[struct{ Tokens []struct{ Piece string } }](t, text).Tokens; len(got) != count/2*2 || len(text) < maxHeldBytes {
		t.Errorf("%d tokens in %d bytes", len(got), len(text))
	}
}
