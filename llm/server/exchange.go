package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"
)

// object is a JSON object of an answer.
type object = map[string]any

// marshal leaves <, > and & as they are, for people and programs that read an answer without decoding it.
func marshal(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// An exchange is one request and its answer.
//
// A program's middleware may hide the connection, so that deadlines cannot be set.
// Those errors are dropped: the limits on time are then the program's own.
type exchange struct {
	w       http.ResponseWriter
	r       *http.Request
	control *http.ResponseController
	route   route
	timeout time.Duration
	began   time.Time

	unread   bool // there is a body, and it has not been read to its end
	status   int  // 0 until the answer starts
	lastSent time.Time

	// failStream sends the event that ends a stream with an error. It is nil unless the answer is a stream.
	failStream func(*failure) error

	usage      usage
	firstToken time.Duration // since began; 0 until there is one
}

func newExchange(w http.ResponseWriter, r *http.Request, route route, timeout time.Duration) *exchange {
	x := &exchange{
		w:       w,
		r:       r,
		control: http.NewResponseController(w),
		route:   route,
		timeout: timeout,
		began:   time.Now(),
		unread:  r.ContentLength != 0,
	}
	if x.unread {
		// Without this header, net/http would wait for the body before it sent a refusal.
		w.Header().Set("Connection", "close")
		_ = x.control.SetReadDeadline(x.began.Add(timeout))
	}
	return x
}

func (x *exchange) readBody(limit int64) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, x.r.Body, limit))
	var overLimit *http.MaxBytesError
	switch {
	case errors.As(err, &overLimit):
		return nil, tooLarge(overLimit.Limit)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, failuref(http.StatusRequestTimeout, "request_timeout", "the body did not arrive within %v", x.timeout)
	case err != nil:
		return nil, failuref(http.StatusBadRequest, "", "the body is cut short")
	}
	// From here on, net/http reads only to learn that the client has left.
	_ = x.control.SetReadDeadline(time.Time{})
	x.w.Header().Del("Connection")
	x.unread = false
	return body, nil
}

// dropBody lets a refused client finish sending, for a moment. Many read no answer
// until then, and closing the connection would lose them the reason.
func (x *exchange) dropBody() {
	if x.unread {
		_ = x.control.SetReadDeadline(time.Now().Add(min(x.timeout, 2*time.Second)))
		_, _ = io.Copy(io.Discard, x.r.Body)
	}
}

func (x *exchange) start(status int, contentType string) {
	x.status = status
	x.w.Header().Set("Content-Type", contentType)
	x.w.Header().Set("X-Content-Type-Options", "nosniff")
	x.w.WriteHeader(status)
}

// send writes to the client, which must take each part in time.
func (x *exchange) send(p []byte) error {
	x.lastSent = time.Now()
	// Over HTTP/2, a deadline that passes ends the answer even while nothing is being written.
	defer func() { _ = x.control.SetWriteDeadline(time.Time{}) }()
	for part := range slices.Chunk(p, 64<<10) {
		_ = x.control.SetWriteDeadline(time.Now().Add(x.timeout))
		if _, err := x.w.Write(part); err != nil {
			return errGone
		}
		if err := x.control.Flush(); err != nil && !errors.Is(err, http.ErrNotSupported) {
			return errGone
		}
	}
	return nil
}

func (x *exchange) sendJSON(status int, value object) error {
	text, err := marshal(value)
	if err != nil {
		return err
	}
	return x.sendWhole(status, append(text, '\n'))
}

func (x *exchange) sendWhole(status int, jsonText []byte) error {
	x.w.Header().Set("Content-Length", strconv.Itoa(len(jsonText)))
	x.start(status, "application/json")
	return x.send(jsonText)
}

func (x *exchange) reply(value object) error { return x.sendJSON(http.StatusOK, value) }

// openStream starts an answer of server-sent events. From here on a failure has no status, and goes to fail.
func (x *exchange) openStream(fail func(*failure) error) {
	x.failStream = fail
	x.w.Header().Set("Cache-Control", "no-cache")
	x.w.Header().Set("X-Accel-Buffering", "no") // for nginx
	x.start(http.StatusOK, "text/event-stream")
}

func (x *exchange) streaming() bool { return x.failStream != nil }

// event sends an event, under a name unless that is "".
func (x *exchange) event(name string, value object) error {
	text, err := marshal(value)
	if err != nil {
		return err
	}
	if name == "" {
		return x.send(fmt.Appendf(nil, "data: %s\n\n", text))
	}
	return x.send(fmt.Appendf(nil, "event: %s\ndata: %s\n\n", name, text))
}

func (x *exchange) noteToken() {
	if x.firstToken == 0 {
		x.firstToken = time.Since(x.began)
	}
}

// fail tells the client, if it is there. It reports false if part of an answer has gone out, with no place for an error.
func (x *exchange) fail(f *failure) (told bool) {
	started := x.status != 0
	switch {
	case x.streaming():
		_ = x.failStream(f)
	case started:
	case x.route.anthropic:
		_ = x.sendJSON(f.status, f.anthropicBody())
	default:
		_ = x.sendJSON(f.status, f.openAIBody())
	}
	x.status = f.status
	return x.streaming() || !started
}
