package server

import (
	"errors"
	"net/http"
	"strings"

	"github.com/tritfmt/tritfmt/llm"
)

// A route is a path that the server knows. It has either get or post.
type route struct {
	path       string
	get        func(*Server, *exchange) error
	post       func(*Server, *exchange, fields) error
	needsNoKey bool
	anthropic  bool // its errors have Anthropic's shape
}

var routes = []route{
	{path: "/v1/chat/completions", post: (*Server).chat},
	{path: "/v1/responses", post: (*Server).respond},
	{path: "/v1/messages", post: (*Server).message, anthropic: true},
	{path: "/v1/messages/count_tokens", post: (*Server).countTokens, anthropic: true},
	{path: "/v1/completions", post: (*Server).complete},
	{path: "/v1/embeddings", post: (*Server).embed},
	{path: modelsPath, get: (*Server).models},
	{path: "/tokenize", post: (*Server).tokenize},
	{path: "/detokenize", post: (*Server).detokenize},
	{path: "/tokenizer_info", get: (*Server).describeTokenizer},
	{path: "/health", get: (*Server).health, needsNoKey: true}, // a load balancer asks, and learns nothing else
	{path: "/metrics", get: (*Server).writeMetrics},
}

const (
	modelsPath = "/v1/models"
	otherPath  = "other" // stands for every unknown path, so that no client chooses what is counted or logged
)

func findRoute(path string) route {
	switch {
	case path == "/" || path == "": // http.StripPrefix may leave nothing
		return route{path: "/", get: (*Server).index}
	case strings.HasPrefix(path, modelsPath+"/"):
		path = modelsPath
	}
	for _, r := range routes {
		if r.path == path {
			return r
		}
	}
	return route{path: otherPath, anthropic: strings.HasPrefix(path, "/v1/messages/")}
}

func (r route) method() string {
	if r.post != nil {
		return http.MethodPost
	}
	return http.MethodGet
}

// index says what is served and where, for a person who opens the server's address.
func (s *Server) index(x *exchange) error {
	var paths []string
	for _, r := range routes {
		paths = append(paths, r.method()+" "+r.path)
	}
	return x.reply(object{"model": s.options.Name, "context": s.model.Info().Context, "routes": paths})
}

func (s *Server) health(x *exchange) error {
	switch err := s.model.Err(); {
	case err == nil:
		return x.reply(object{"status": "ok"})
	case errors.Is(err, llm.ErrFileChanged):
		return failuref(http.StatusServiceUnavailable, "model_changed", "the model's file has changed; restart the server")
	case errors.Is(err, llm.ErrClosed):
		return errStopping
	}
	return failuref(http.StatusServiceUnavailable, "model_failed", "the model has stopped working; restart the server")
}

func (s *Server) models(x *exchange) error {
	model := object{
		"id":            s.options.Name,
		"object":        "model",
		"created":       s.started.Unix(),
		"owned_by":      "local",
		"max_model_len": s.model.Info().Context,
	}
	switch strings.TrimPrefix(x.r.URL.Path, modelsPath) {
	case "", "/":
		return x.reply(object{"object": "list", "data": []object{model}})
	case "/" + s.options.Name:
		return x.reply(model)
	}
	return failuref(http.StatusNotFound, "model_not_found", "the only model here is %q", s.options.Name)
}
