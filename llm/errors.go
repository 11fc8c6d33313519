package llm

import (
	"errors"
	"fmt"

	"github.com/tritfmt/tritfmt/internal/runtime/scheduler"
)

// Errors to test for with [errors.Is]. A cancelled call returns its context's error,
// and one whose callback fails returns the callback's.
var (
	// ErrRequest matches a call that is wrong as it stands, and would fail again.
	ErrRequest = errors.New("bad request")

	// ErrContextFull matches input that is longer than the model's context. It comes with ErrRequest.
	ErrContextFull = errors.New("over the model's context length")

	// ErrCacheFull matches a sequence that would not fit Options.CacheBytes even alone.
	ErrCacheFull = scheduler.ErrCacheFull

	// ErrNotFinite matches a result that holds a NaN or an infinity.
	ErrNotFinite = scheduler.ErrNotFinite

	// ErrClosed matches a call that Close ended, or that came after it.
	ErrClosed = scheduler.ErrClosed

	// ErrFileChanged matches every call once the model's file has been changed in place.
	ErrFileChanged = errors.New("the file was truncated or changed while in use; replace a model by rename")
)

// A requestError matches ErrRequest without adding to its cause's message.
type requestError struct{ cause error }

func (e requestError) Error() string   { return e.cause.Error() }
func (e requestError) Unwrap() []error { return []error{ErrRequest, e.cause} }

func badRequest(format string, args ...any) error { return requestError{fmt.Errorf(format, args...)} }

// A FieldError is a fault in one part of a Conversation or a Request. It matches ErrRequest.
type FieldError struct {
	Field string // as Go writes it: "Schema", "ToolName", "Turns[3].CallID", "Tools[0].Parameters"
	Err   error
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Err.Error() }

// Unwrap returns ErrRequest and the cause.
func (e *FieldError) Unwrap() []error { return []error{ErrRequest, e.Err} }

func inField(field string, err error) error { return &FieldError{field, err} }
