package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/tritfmt/tritfmt/internal/server"
	"github.com/tritfmt/tritfmt/llm"
)

const apiKeyVariable = "TRIT_API_KEY"

func serveCommand() command {
	return command{
		name:     "serve",
		synopsis: "--model FILE [--listen ADDRESS] [flags]",
		summary:  "Serve a model over OpenAI's HTTP interface",
		details: "It answers /v1/chat/completions, /v1/completions, /v1/embeddings, /v1/models,\n" +
			"/health and /metrics. Any address but loopback needs an API key.",
		example: "tritc serve --model bitnet.trit --listen 127.0.0.1:8080",
		define: func(flags *flag.FlagSet) action {
			model := declareModelFlags(flags)
			o := server.Options{Defaults: defaultRequest(), MaxRequests: server.DefaultMaxRequests, MaxBody: server.DefaultMaxBody}
			o.Defaults.MaxTokens = 256 // as in run
			listen := flags.String("listen", "127.0.0.1:8080", "the `ADDRESS`, as HOST:PORT; port 0 takes a free one")
			flags.StringVar(&o.APIKey, "api-key", "", "the `KEY` that clients must send; "+apiKeyVariable+" gives it without showing in ps")
			flags.StringVar(&o.Name, "name", "", "the `ID` to list the model under (default: its file's or its pulled name)")
			flags.Var((*count)(&o.MaxRequests), "max-requests", "answer 429 while `N` requests are running or waiting")
			flags.Var((*byteSize)(&o.MaxBody), "max-body", "answer 413 to a body over `SIZE`")
			flags.DurationVar(&o.Patience, "client-timeout", server.DefaultPatience, "drop a client that takes `TIME` to send its request, or to take part of its answer")
			flags.DurationVar(&o.Grace, "shutdown-timeout", server.DefaultGrace, "after SIGTERM or Ctrl-C, give answers `TIME` to finish")
			return func(c *console, args []string) error {
				if o.MaxRequests == 0 || o.MaxBody == 0 || o.Patience <= 0 || o.Grace <= 0 {
					return usagef("--max-requests, --max-body, --client-timeout and --shutdown-timeout must be over 0")
				}
				o.APIKey = strings.TrimSpace(cmp.Or(o.APIKey, os.Getenv(apiKeyVariable)))
				address, err := server.Resolve(*listen, o.APIKey)
				if errors.Is(err, server.ErrNeedsKey) {
					return usagef("--listen %s: %w; give --api-key, or set %s", *listen, err, apiKeyVariable)
				} else if err != nil {
					return usagef("--listen: %w", err)
				}
				ctx, stop := c.interruptible()
				defer stop()
				context.AfterFunc(ctx, stop) // a second signal ends the process at once
				return model.with(c, args, func(m *llm.Model) error {
					o.Name = cmp.Or(o.Name, modelName(flags.Lookup("model").Value.String()+strings.Join(args, "")))
					return c.serve(ctx, m, address, o)
				})
			}
		},
	}
}

// modelName returns a pulled model's name, or a file's without its folder and extension.
func modelName(given string) string {
	if modelPath(given) != given {
		return given
	}
	return strings.TrimSuffix(filepath.Base(given), ".trit")
}

func (c *console) serve(ctx context.Context, m *llm.Model, address *net.TCPAddr, o server.Options) error {
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	o.Log = func(message string) { c.notef("%s", message) }
	c.notef("serving %s at http://%v/v1", o.Name, listener.Addr())
	return server.New(m, o).Serve(ctx, listener)
}
