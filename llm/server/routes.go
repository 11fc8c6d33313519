package server

import (
	"net/http"
	"strings"
)

// A route is a path that the server knows. It has either get or post.
type route struct {
	path       string
	get        func(*Server, *exchange) error
	post       func(*Server, *exchange, fields) error
	needsNoKey bool
}

var routes = []route{
	{path: "/v1/chat/completions", post: (*Server).chat},
	{path: "/v1/completions", post: (*Server).complete},
	{path: "/v1/embeddings", post: (*Server).embed},
	{path: modelsPath, get: (*Server).models},
	{path: "/health", get: (*Server).health, needsNoKey: true}, // a load balancer asks, and learns nothing else
	{path: "/metrics", get: (*Server).writeMetrics},
}

const modelsPath = "/v1/models"

// unknownRoute stands for every other path, so that no client chooses what is counted or logged.
var unknownRoute = route{path: "other"}

func findRoute(path string) route {
	if strings.HasPrefix(path, modelsPath+"/") {
		path = modelsPath
	}
	for _, r := range routes {
		if r.path == path {
			return r
		}
	}
	return unknownRoute
}

func (r route) method() string {
	if r.post != nil {
		return http.MethodPost
	}
	return http.MethodGet
}

func (s *Server) health(x *exchange) error {
	if s.broken.Load() {
		return failuref(http.StatusServiceUnavailable, "model_changed", "the model's file has changed; restart the server")
	}
	return x.reply(object{"status": "ok"})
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
