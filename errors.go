package tritfmt

import (
	"errors"
	"fmt"
)

// Errors to test for with [errors.Is].
var (
	// ErrFormat matches every error about a header or a record that breaks the
	// format's rules, and every [PlaneError].
	ErrFormat = errors.New("invalid .trit file")

	// ErrVersion0 matches a version 0 file, which tritc can upgrade.
	// Such a file also matches ErrFormat.
	ErrVersion0 = errors.New(".trit v0 (2-bit interleaved codes) is no longer supported; " +
		"re-run 'tritc convert', or 'tritc upgrade --input <old> --output <new>'")

	// ErrHashMismatch matches a payload that does not have the stored hash.
	ErrHashMismatch = errors.New("payload hash mismatch")

	// ErrNoTensor matches a lookup of a name that the file does not have.
	ErrNoTensor = errors.New("no such tensor")
)

// A PlaneError locates a bit that a ternary matrix must not have set.
// Goroutines may share one.
type PlaneError struct {
	Tensor  string // empty for a matrix made by Pack
	Row     int
	Beat    int  // within the row
	Column  int  // within the row, not within the beat
	Padding bool // the bit is past the last column (P2); otherwise it is in both planes (P1)
}

// Error names the place and the rule that it breaks.
func (e *PlaneError) Error() string {
	rule := "both planes are set (P1)"
	if e.Padding {
		rule = "a padding bit is set (P2)"
	}
	return fmt.Sprintf("tensor %q: row %d, beat %d, column %d: %s", e.Tensor, e.Row, e.Beat, e.Column, rule)
}

// Unwrap returns [ErrFormat].
func (e *PlaneError) Unwrap() error { return ErrFormat }

// formatError matches ErrFormat without adding to its cause's message.
type formatError struct{ cause error }

func (e formatError) Error() string   { return e.cause.Error() }
func (e formatError) Unwrap() []error { return []error{ErrFormat, e.cause} }

func formatErrorf(format string, args ...any) error {
	return formatError{fmt.Errorf(format, args...)}
}

func inTensor(name string, err error) error { return fmt.Errorf("tensor %q: %w", name, err) }
