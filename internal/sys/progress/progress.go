// Package progress carries a progress callback in a context, so that tritc can
// draw a bar for library calls without widening their signatures.
package progress

import "context"

// A Func is told how many of a job's bytes are done.
type Func func(done, total int64)

type key struct{}

// With returns a context that carries report.
func With(ctx context.Context, report Func) context.Context {
	return context.WithValue(ctx, key{}, report)
}

// From returns the context's callback, or one that does nothing.
func From(ctx context.Context) Func {
	if report, ok := ctx.Value(key{}).(Func); ok {
		return report
	}
	return func(int64, int64) {}
}
