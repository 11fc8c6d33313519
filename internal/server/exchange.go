package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt/llm"
)

// object is a JSON object of an answer.
type object = map[string]any

// An exchange is one request and its answer.
type exchange struct {
	w        http.ResponseWriter
	r        *http.Request
	patience time.Duration
	began    time.Time

	unread    bool // there is a body, and it has not been read to its end
	status    int  // 0 until the answer starts
	streaming bool
}

// expectBody limits the wait for a body. Until that has been read, the connection is
// marked to be closed: otherwise net/http would wait for the body before it sent a refusal.
func (x *exchange) expectBody() {
	if x.unread = x.r.ContentLength != 0; x.unread {
		x.w.Header().Set("Connection", "close")
		_ = http.NewResponseController(x.w).SetReadDeadline(x.began.Add(x.patience))
	}
}

func (x *exchange) readBody(limit int64) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(x.r.Body, limit+1))
	switch {
	case int64(len(body)) > limit:
		return nil, tooLarge(limit)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, failuref(http.StatusRequestTimeout, "request_timeout", "the body did not arrive within %v", x.patience)
	case err != nil:
		return nil, failuref(http.StatusBadRequest, "", "the body is cut short")
	}
	// From here on, net/http reads only to learn that the client has left.
	_ = http.NewResponseController(x.w).SetReadDeadline(time.Time{})
	x.w.Header().Del("Connection")
	x.unread = false
	return body, nil
}

func tooLarge(limit int64) error {
	return failuref(http.StatusRequestEntityTooLarge, "request_too_large", "the body is over the limit of %d bytes", limit)
}

// dropBody lets a refused client finish sending, for a moment. Many read no answer
// until then, and closing the connection would lose them the reason.
func (x *exchange) dropBody() {
	if x.unread {
		_ = http.NewResponseController(x.w).SetReadDeadline(time.Now().Add(min(x.patience, 2*time.Second)))
		_, _ = io.Copy(io.Discard, x.r.Body)
	}
}

func (x *exchange) start(status int, contentType string) {
	x.status = status
	x.w.Header().Set("Content-Type", contentType)
	x.w.Header().Set("X-Content-Type-Options", "nosniff")
	x.w.WriteHeader(status)
}

// statusGone is nginx's number for a client that left or stalled. It shows only in the metrics.
const statusGone = 499

var errGone = failuref(statusGone, "", "the client has gone")

// send writes to the client, which must take each part in time.
func (x *exchange) send(p []byte) error {
	control := http.NewResponseController(x.w)
	for part := range slices.Chunk(p, 64<<10) {
		_ = control.SetWriteDeadline(time.Now().Add(x.patience))
		if _, err := x.w.Write(part); err != nil || control.Flush() != nil {
			return errGone
		}
	}
	return nil
}

func (x *exchange) sendJSON(status int, value object) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	x.w.Header().Set("Content-Length", fmt.Sprint(len(text)+1))
	x.start(status, "application/json")
	return x.send(append(text, '\n'))
}

func (x *exchange) reply(value object) error { return x.sendJSON(http.StatusOK, value) }

// event sends a server-sent event. The first one starts the answer, so an error before it still gets its own status.
func (x *exchange) event(value object) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if !x.streaming {
		x.streaming = true
		x.w.Header().Set("Cache-Control", "no-cache")
		x.w.Header().Set("X-Accel-Buffering", "no") // for nginx
		x.start(http.StatusOK, "text/event-stream")
	}
	return x.send(fmt.Appendf(nil, "data: %s\n\n", text))
}

func (x *exchange) endEvents() error { return x.send([]byte("data: [DONE]\n\n")) }

// fail tells the client, if it is there. A stream ends with the error in place of [DONE].
func (x *exchange) fail(f *failure) {
	if x.streaming {
		_ = x.event(f.body())
	} else if x.status == 0 {
		_ = x.sendJSON(f.status, f.body())
	}
	x.status = f.status
}

// A failure is an error as OpenAI's clients expect one.
type failure struct {
	status               int
	code, param, message string
}

func failuref(status int, code, format string, args ...any) *failure {
	return &failure{status: status, code: code, message: fmt.Sprintf(format, args...)}
}

// badField returns a failure that names a field of the request, unless the name is empty.
func badField(name, format string, args ...any) *failure {
	f := failuref(http.StatusBadRequest, "", format, args...)
	if name != "" {
		f.param = fmt.Sprintf("%.200s", name)
		f.message = f.param + ": " + f.message
	}
	return f
}

func (f *failure) Error() string { return f.message }

func (f *failure) body() object {
	kind := "invalid_request_error"
	if f.status == http.StatusTooManyRequests {
		kind = "rate_limit_error"
	} else if f.status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return object{"error": object{"message": f.message, "type": kind, "param": orNull(f.param), "code": orNull(f.code)}}
}

func orNull(s string) any {
	if s == "" {
		return nil
	}
	return s
}

// explain turns any error of a request into a failure.
func (s *Server) explain(ctx context.Context, err error) (f *failure) {
	switch {
	case errors.As(err, &f):
		return f
	case errors.Is(err, llm.ErrClosed), errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), errStopping):
		return errStopping
	case errors.Is(err, context.Canceled):
		return errGone
	case errors.Is(err, llm.ErrFileChanged):
		s.broken.Store(true)
		return failuref(http.StatusInternalServerError, "model_changed", "%v", llm.ErrFileChanged) // without the path
	case errors.Is(err, llm.ErrContextFull), errors.Is(err, llm.ErrCacheFull):
		return failuref(http.StatusBadRequest, "context_length_exceeded", "%v", err)
	case errors.Is(err, llm.ErrRequest):
		return failuref(http.StatusBadRequest, "", "%v", err)
	}
	return failuref(http.StatusInternalServerError, "", "%v", err)
}
