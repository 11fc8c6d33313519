package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/tritfmt/tritfmt/llm"
)

// A failure is an error as clients get it.
type failure struct {
	status  int
	code    string // OpenAI's word for it, if there is one
	param   string // the field that caused it, if one did
	message string
}

func (f *failure) Error() string { return f.message }

func failuref(status int, code, format string, args ...any) *failure {
	return &failure{status: status, code: code, message: fmt.Sprintf(format, args...)}
}

// statusGone is nginx's number for a client that left or stalled. No client sees it.
const statusGone = 499

const codeTooLong = "context_length_exceeded"

var (
	errGone     = failuref(statusGone, "", "the client has gone")
	errStopping = failuref(http.StatusServiceUnavailable, "server_stopping", "the server is stopping")
)

func tooLarge(limit int64) error {
	return failuref(http.StatusRequestEntityTooLarge, "request_too_large", "the body is over the limit of %d bytes", limit)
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

// inField makes an error of package llm name the field that caused it, if the request is at fault.
func inField(name string, err error) error {
	tooLong := errors.Is(err, llm.ErrContextFull) || errors.Is(err, llm.ErrCacheFull)
	if !tooLong && !errors.Is(err, llm.ErrRequest) {
		return err
	}
	f := badField(name, "%v", err)
	if tooLong {
		f.code = codeTooLong
	}
	return f
}

// aboutField is inField for an error that has package llm's name for the field, which the client's replaces.
func aboutField(name string, located *llm.FieldError) error {
	f := badField(name, "%v", located.Err)
	if errors.Is(located, llm.ErrContextFull) {
		f.code = codeTooLong
	}
	return f
}

// explain turns any error of a request into a failure.
func explain(err error) *failure {
	var f *failure
	switch {
	case errors.As(inField("", err), &f):
		return f
	case errors.Is(err, llm.ErrClosed):
		return errStopping
	case errors.Is(err, context.Canceled):
		return errGone
	case errors.Is(err, context.DeadlineExceeded): // which only a program's middleware sets
		return failuref(http.StatusGatewayTimeout, "timeout", "the answer took longer than the server allows")
	case errors.Is(err, llm.ErrFileChanged):
		return failuref(http.StatusInternalServerError, "model_changed", "%v", llm.ErrFileChanged) // without the path
	}
	return failuref(http.StatusInternalServerError, "", "%v", err)
}

func (f *failure) openAIBody() object {
	kind := "invalid_request_error"
	switch {
	case f.status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case f.status >= http.StatusInternalServerError:
		kind = "server_error"
	}
	return object{"error": object{"message": f.message, "type": kind, "param": orNull(f.param), "code": orNull(f.code)}}
}

func (f *failure) anthropicBody() object {
	kind := "invalid_request_error"
	switch f.status {
	case http.StatusUnauthorized:
		kind = "authentication_error"
	case http.StatusForbidden:
		kind = "permission_error"
	case http.StatusNotFound:
		kind = "not_found_error"
	case http.StatusRequestEntityTooLarge:
		kind = "request_too_large"
	case http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case http.StatusInternalServerError:
		kind = "api_error"
	case http.StatusServiceUnavailable:
		kind = "overloaded_error"
	}
	return object{"type": "error", "error": object{"type": kind, "message": f.message}}
}

func orNull(s string) any {
	if s == "" {
		return nil
	}
	return s
}
