package main

import (
	"cmp"
	"context"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/tritfmt/tritfmt/llm"
	"github.com/tritfmt/tritfmt/llm/server"
)

const apiKeyVariable = "TRIT_API_KEY"

func serveCommand() command {
	return command{
		name:     "serve",
		synopsis: "--model FILE [--listen ADDRESS] [flags]",
		summary:  "Serve a model over the HTTP interfaces of OpenAI and Anthropic",
		details: "It answers /v1/chat/completions, /v1/responses, /v1/messages, /v1/completions\n" +
			"and /v1/embeddings; GET / lists every route.\n" +
			"Any address but loopback needs an API key.",
		example: "tritc serve --model bitnet.trit --listen 127.0.0.1:8080",
		define:  func(flags *flag.FlagSet) action { return declareServeFlags(flags).run },
	}
}

type serveFlags struct {
	model    *modelFlags
	sampling modelSampling
	options  server.Options
	listen   string
	quiet    bool
	grace    time.Duration // for the answers in progress, when the server stops
}

func declareServeFlags(flags *flag.FlagSet) *serveFlags {
	s := &serveFlags{model: declareWriterFlags(flags), sampling: declareModelSampling(flags)}
	s.options = server.Options{Defaults: defaultRequest(), MaxRequests: 256, MaxBody: 4 << 20}
	o := &s.options
	o.Defaults.MaxTokens = 256 // as in run
	flags.StringVar(&s.listen, "listen", "127.0.0.1:8080", "the `ADDRESS`, as HOST:PORT; port 0 takes a free one")
	flags.StringVar(&o.APIKey, "api-key", "", "the `KEY` that clients must send; "+apiKeyVariable+" gives it without showing in ps")
	flags.StringVar(&o.Name, "name", "", "the `ID` to list the model under (default: its file's or its pulled name)")
	flags.Var((*count)(&o.MaxRequests), "max-requests", "answer 429 while `N` requests are running or waiting")
	flags.Var((*byteSize)(&o.MaxBody), "max-body", "answer 413 to a body over `SIZE`")
	flags.DurationVar(&o.ClientTimeout, "client-timeout", 30*time.Second, "drop a client that takes `TIME` to send its request, or to take part of its answer")
	flags.DurationVar(&s.grace, "shutdown-timeout", 10*time.Second, "after SIGTERM or Ctrl-C, give answers `TIME` to finish")
	flags.BoolVar(&s.quiet, "quiet", false, "log only the server's own failures, and not a line for each request")
	return s
}

func (s *serveFlags) run(c *console, args []string) error {
	o := &s.options
	if o.MaxRequests == 0 || o.MaxBody == 0 || o.ClientTimeout <= 0 || s.grace <= 0 {
		return usagef("--max-requests, --max-body, --client-timeout and --shutdown-timeout must be over 0")
	}
	o.APIKey = strings.TrimSpace(cmp.Or(o.APIKey, os.Getenv(apiKeyVariable)))
	level := slog.LevelInfo
	if s.quiet {
		level = slog.LevelError
	}
	o.Logger = slog.New(slog.NewTextHandler(c.stderr, &slog.HandlerOptions{Level: level}))
	address, err := allowedAddress(s.listen, o.APIKey)
	if err != nil {
		return err
	}
	ctx, stop := c.interruptible()
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	return s.model.with(c, args, func(m *llm.Model) error {
		o.Name = cmp.Or(o.Name, m.Info().Name)
		o.Defaults = s.sampling.apply(c, m, o.Defaults)
		listener, err := net.ListenTCP("tcp", address)
		if err != nil {
			return err
		}
		c.notef("serving %s at http://%v/v1", o.Name, listener.Addr())
		return s.serve(ctx, m, listener)
	})
}

// allowedAddress resolves --listen. That is done once, so what is checked is what gets bound.
func allowedAddress(listen, apiKey string) (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", listen)
	if err != nil {
		return nil, usagef("--listen: %w", err)
	}
	if apiKey == "" && !address.IP.IsLoopback() {
		return nil, usagef("--listen %s: any address but loopback needs an API key; give --api-key, or set %s", listen, apiKeyVariable)
	}
	return address, nil
}

// serve answers until ctx ends. It then takes no new request, and gives those in progress a while to finish.
func (s *serveFlags) serve(ctx context.Context, m *llm.Model, listener net.Listener) error {
	handler, err := server.New(m, s.options)
	if err != nil {
		return err
	}
	web := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: s.options.ClientTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(s.options.Logger.Handler(), slog.LevelError),
	}
	defer func() { _ = web.Close() }()
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	if !drains(web, s.grace) {
		_ = m.Close()            // which ends the answers; it only borrows its file, so it cannot fail
		drains(web, time.Second) // for the clients to be told why
	}
	return nil
}

// drains stops listening, and reports whether the answers in progress ended in time.
func drains(web *http.Server, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return web.Shutdown(ctx) == nil
}
