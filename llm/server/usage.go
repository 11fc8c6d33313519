package server

import (
	"log/slog"
	"math"
	"net/http"
	"time"

	"github.com/tritfmt/tritfmt/llm"
)

// usage is what a request has cost.
type usage struct {
	prompt    int
	cached    int // of the prompt's tokens
	generated int

	prefill time.Duration // reading the prompts
	decode  time.Duration // from there to the last token
	decoded int           // the tokens of that time: all but each choice's first
}

// add counts the choices of one prompt, which they read once between them.
func (u *usage) add(choices []llm.Result) {
	var reader llm.Result // the choice that found the least in the cache
	var decode time.Duration
	for _, c := range choices {
		if len(c.PromptIDs) > 0 && (reader.PromptIDs == nil || c.Reused < reader.Reused) {
			reader = c
		}
		u.generated += len(c.IDs)
		u.decoded += max(0, len(c.IDs)-1)
		decode = max(decode, c.Decode)
	}
	u.prompt += len(reader.PromptIDs)
	u.cached += reader.Reused
	u.prefill += reader.Prefill
	u.decode += decode
}

// log writes a request's one line. It holds nothing that the client chose, and so never the text.
func (s *Server) log(x *exchange, f *failure) {
	level := slog.LevelInfo
	line := []slog.Attr{
		slog.String("route", x.route.path),
		slog.Int("status", x.status),
		slog.Duration("duration", time.Since(x.began).Round(time.Millisecond)),
	}
	if u := x.usage; u.prompt > 0 {
		line = append(line, slog.Int("prompt_tokens", u.prompt), slog.Int("cached_tokens", u.cached), slog.Int("output_tokens", u.generated))
		line = appendSpeed(line, "prompt_tokens_per_second", u.prompt-u.cached, u.prefill)
		line = appendSpeed(line, "output_tokens_per_second", u.decoded, u.decode)
	}
	if f != nil && f.code != "" {
		line = append(line, slog.String("code", f.code))
	}
	if f != nil && f.status == http.StatusInternalServerError {
		level = slog.LevelError
		line = append(line, slog.String("error", f.message))
	}
	s.options.Logger.LogAttrs(x.r.Context(), level, "request", line...)
}

func appendSpeed(line []slog.Attr, key string, tokens int, took time.Duration) []slog.Attr {
	if tokens == 0 || took <= 0 {
		return line
	}
	return append(line, slog.Float64(key, math.Round(10*float64(tokens)/took.Seconds())/10))
}
