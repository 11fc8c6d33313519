// Package server gives a model the HTTP interfaces of OpenAI and Anthropic, as an [http.Handler]: chat
// completions, responses and messages, all with tools, and completions, embeddings and the tokenizer.
// Conversations, batching and caching are package llm's; this one translates, and bounds what clients cost.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/tritfmt/tritfmt/llm"
)

// Options configure a [Server]. The zero value serves anyone on this machine, and nobody else.
type Options struct {
	// Name is the id that the model is listed under. "" is the model's own name.
	Name string

	// APIKey is what clients must send. Without one, a request gets a 403 unless its Host
	// and Origin are on loopback, which keeps other sites' pages from using the server.
	APIKey string

	// Guarded says that the program decides who reaches the handler. The server then
	// neither checks Host and Origin nor sends CORS headers. An APIKey still applies.
	Guarded bool

	// Defaults has the sampling settings of a request that gives none; left alone, it takes the likeliest
	// token. Its MaxTokens applies to /v1/completions, while a chat goes on until the model stops.
	Defaults llm.Request

	// MaxRequests is the most requests that are being read, waiting or being answered. 0 is 256.
	MaxRequests int

	// MaxBody is the most bytes in a request's body. 0 is 4 MiB.
	MaxBody int64

	// ClientTimeout is how long a client gets to send its body, and to take each part of its answer. 0 is 30 s.
	ClientTimeout time.Duration

	// Logger gets a line for each request, with its route, status, tokens and speeds, and never its text.
	// The level is Info, or Error for a failure that is not the client's fault. nil logs nothing.
	Logger *slog.Logger
}

// A Server answers requests for one model. To mount it below a path, use [http.StripPrefix].
type Server struct {
	model   *llm.Model
	options Options
	started time.Time
	places  chan struct{} // one item for each request in progress
	metrics metrics

	// Tests replace these, to hold a stream silent without depending on the machine's speed.
	answerChat        func(context.Context, llm.Conversation, llm.Request, func(llm.Delta) error) (llm.Reply, error)
	keepAliveInterval time.Duration
}

// New returns a server for a model, which stays the caller's.
// Closing the model ends the answers in progress, and tells their clients that the server is stopping.
func New(m *llm.Model, o Options) (*Server, error) {
	switch {
	case m == nil:
		return nil, errors.New("server.New needs a model")
	case o.MaxRequests < 0 || o.MaxBody < 0 || o.ClientTimeout < 0:
		return nil, errors.New("the server's MaxRequests, MaxBody and ClientTimeout cannot be negative")
	case o.APIKey != strings.TrimSpace(o.APIKey):
		return nil, errors.New("the server's APIKey starts or ends with white space, which no client can send")
	case o.Defaults.Prompt != "" || o.Defaults.Messages != nil || o.Defaults.IDs != nil:
		return nil, errors.New("the server's Defaults cannot have a prompt")
	}
	probe := o.Defaults
	probe.IDs = []int{0}
	if _, err := m.Prompt(probe); err != nil {
		return nil, fmt.Errorf("the server's Defaults: %w", err)
	}
	o.Name = cmp.Or(o.Name, m.Info().Name, "model")
	o.MaxRequests = cmp.Or(o.MaxRequests, 256)
	o.MaxBody = cmp.Or(o.MaxBody, 4<<20)
	o.ClientTimeout = cmp.Or(o.ClientTimeout, 30*time.Second)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return &Server{
		model:             m,
		options:           o,
		started:           time.Now(),
		places:            make(chan struct{}, o.MaxRequests),
		answerChat:        m.Chat,
		keepAliveInterval: 10 * time.Second, // well inside the minute after which proxies tend to drop a silent connection
	}, nil
}

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := newExchange(w, r, findRoute(r.URL.Path), s.options.ClientTimeout)
	defer x.dropBody()
	var f *failure
	told := true
	if err := s.dispatch(x); err != nil {
		f = explain(err)
		told = x.fail(f)
	}
	s.metrics.count(x)
	s.log(x, f)
	if !told {
		panic(http.ErrAbortHandler) // net/http's way to break the connection, so that half an answer cannot pass for a whole
	}
}

// dispatch applies the checks that every route shares, and then answers.
func (s *Server) dispatch(x *exchange) error {
	if !s.options.Guarded {
		if err := s.checkSite(x.r); err != nil {
			return err
		}
		if isPreflight := allowOrigin(x.w.Header(), x.r); isPreflight {
			x.start(http.StatusNoContent, "text/plain")
			return nil
		}
	}
	if !x.route.needsNoKey && !s.hasKey(x.r) {
		x.w.Header().Set("WWW-Authenticate", "Bearer")
		return errWrongKey
	}
	switch method := x.r.Method; {
	case x.route.get != nil && (method == http.MethodGet || method == http.MethodHead):
		return x.route.get(s, x)
	case x.route.post != nil && method == http.MethodPost:
		return s.answerPost(x)
	case strings.HasPrefix(x.r.URL.Path, "/v1/responses/"):
		return failuref(http.StatusNotFound, "unknown_url", keepsNothing)
	case x.route.path == otherPath:
		return failuref(http.StatusNotFound, "unknown_url", "there is nothing at %.200q", x.r.URL.Path)
	}
	x.w.Header().Set("Allow", x.route.method())
	return failuref(http.StatusMethodNotAllowed, "method_not_allowed", "this path takes %s", x.route.method())
}

// answerPost gives a request one of the places, and then reads it. That order bounds the memory in bodies.
func (s *Server) answerPost(x *exchange) error {
	if x.r.ContentLength > s.options.MaxBody {
		return tooLarge(s.options.MaxBody)
	}
	select {
	case s.places <- struct{}{}:
		defer func() { <-s.places }()
	default:
		x.w.Header().Set("Retry-After", "1")
		return failuref(http.StatusTooManyRequests, "queue_full", "%d requests are in progress, which is the limit; try again", cap(s.places))
	}
	body, err := x.readBody(s.options.MaxBody)
	if err != nil {
		return err
	}
	return x.route.post(s, x, parseBody(body))
}
