// Package server gives a model OpenAI's HTTP interface. Batching, caching and
// sampling are package llm's; this one translates, and bounds what clients cost.
package server

import (
	"cmp"
	"context"
	"log"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tritfmt/tritfmt/llm"
)

// The limits that apply unless Options has others.
const (
	DefaultMaxRequests = 256
	DefaultMaxBody     = 4 << 20
	DefaultPatience    = 30 * time.Second
	DefaultGrace       = 10 * time.Second
)

// Options configure a Server.
type Options struct {
	Name   string // the model's id
	APIKey string // without one, only pages and names on loopback are served

	// Defaults has the sampling settings of a request that gives none. Its
	// MaxTokens applies to completions; a chat goes on until the model stops.
	Defaults llm.Request

	MaxRequests int           // that are being read, waiting or being answered
	MaxBody     int64         // in bytes
	Patience    time.Duration // with a client that does not send its request, or take its answer
	Grace       time.Duration // for the answers in progress, when the server stops

	// Log, if set, is told of the failures that are not a client's fault.
	Log func(message string)
}

// A Server answers requests for one model.
type Server struct {
	model   *llm.Model
	options Options
	started time.Time
	places  chan struct{} // one item for each request in progress
	metrics metrics
	broken  atomic.Bool // the model's file has changed, so no request can succeed
}

// New returns a server for a model, which must stay open while it serves.
func New(model *llm.Model, o Options) *Server {
	o.MaxRequests, o.MaxBody = cmp.Or(o.MaxRequests, DefaultMaxRequests), cmp.Or(o.MaxBody, DefaultMaxBody)
	o.Patience, o.Grace = cmp.Or(o.Patience, DefaultPatience), cmp.Or(o.Grace, DefaultGrace)
	if o.Log == nil {
		o.Log = func(string) {}
	}
	return &Server{model: model, options: o, started: time.Now(), places: make(chan struct{}, o.MaxRequests)}
}

var errStopping = failuref(http.StatusServiceUnavailable, "server_stopping", "the server is stopping")

// Serve answers until ctx ends. It then takes no new request, gives those in
// progress Options.Grace to finish, and returns nil.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	requests, interrupt := context.WithCancelCause(context.Background())
	defer interrupt(nil)
	server := &http.Server{
		Handler: http.HandlerFunc(s.handle), BaseContext: func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: s.options.Patience, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: log.New(logWriter(s.options.Log), "", 0),
	}
	defer func() { _ = server.Close() }()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	drains := func(limit time.Duration) bool {
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		return server.Shutdown(ctx) == nil
	}
	if !drains(s.options.Grace) {
		interrupt(errStopping)
		drains(time.Second) // for the clients to be told why
	}
	return nil
}

type logWriter func(string)

func (l logWriter) Write(p []byte) (int, error) {
	l(strings.TrimSpace(string(p)))
	return len(p), nil
}

// An endpoint is a path that the server knows.
type endpoint struct {
	method string
	answer func(*exchange) error
	open   bool // it needs no key
}

// route returns a request's endpoint, and the path to count it under.
func (s *Server) route(path string) (endpoint, string) {
	switch path {
	case "/v1/chat/completions":
		return endpoint{method: http.MethodPost, answer: s.withBody(s.chat)}, path
	case "/v1/completions":
		return endpoint{method: http.MethodPost, answer: s.withBody(s.complete)}, path
	case "/v1/embeddings":
		return endpoint{method: http.MethodPost, answer: s.withBody(s.embed)}, path
	case "/health": // a load balancer asks, and learns nothing else
		return endpoint{method: http.MethodGet, answer: s.health, open: true}, path
	case "/metrics":
		return endpoint{method: http.MethodGet, answer: s.writeMetrics}, path
	}
	if path == "/v1/models" || strings.HasPrefix(path, "/v1/models/") {
		return endpoint{method: http.MethodGet, answer: s.models}, "/v1/models"
	}
	return endpoint{}, "other"
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	x := &exchange{w: w, r: r, patience: s.options.Patience, began: time.Now()}
	x.expectBody()
	defer x.dropBody()
	e, path := s.route(r.URL.Path)
	if err := s.dispatch(x, e); err != nil {
		f := s.explain(r.Context(), err)
		if f.status == http.StatusInternalServerError {
			s.options.Log(path + ": " + f.message)
		}
		x.fail(f)
	}
	s.metrics.countRequest(path, x.status)
}

func (s *Server) dispatch(x *exchange, e endpoint) error {
	if err := s.checkSite(x.r); err != nil {
		return err
	}
	if allowOrigin(x.w.Header(), x.r) {
		x.start(http.StatusNoContent, "text/plain")
		return nil
	}
	if err := s.checkKey(x.r); err != nil && !e.open {
		x.w.Header().Set("WWW-Authenticate", "Bearer")
		return err
	}
	switch method := x.r.Method; {
	case e.answer == nil:
		return failuref(http.StatusNotFound, "unknown_url", "there is nothing at %.200q", x.r.URL.Path)
	case method != e.method && (method != http.MethodHead || e.method != http.MethodGet):
		x.w.Header().Set("Allow", e.method)
		return failuref(http.StatusMethodNotAllowed, "method_not_allowed", "this path takes %s", e.method)
	}
	return e.answer(x)
}

// withBody gives a request one of the places, and then reads it. That order bounds the memory in bodies.
func (s *Server) withBody(answer func(*exchange, fields) error) func(*exchange) error {
	return func(x *exchange) error {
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
		return answer(x, parseBody(body))
	}
}

func (s *Server) health(x *exchange) error {
	if s.broken.Load() {
		return failuref(http.StatusServiceUnavailable, "model_changed", "the model's file has changed; restart the server")
	}
	return x.reply(object{"status": "ok"})
}

func (s *Server) models(x *exchange) error {
	model := object{
		"id": s.options.Name, "object": "model", "created": s.started.Unix(), "owned_by": "local",
		"max_model_len": s.model.Info().Context,
	}
	switch id, one := strings.CutPrefix(x.r.URL.Path, "/v1/models/"); {
	case !one || id == "":
		return x.reply(object{"object": "list", "data": []object{model}})
	case id != s.options.Name:
		return failuref(http.StatusNotFound, "model_not_found", "the only model here is %q", s.options.Name)
	}
	return x.reply(model)
}
