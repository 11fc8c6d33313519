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

// WithStages returns a context whose progress goes to report, under the name that begin was last given.
func WithStages(ctx context.Context, report func(stage string, done, total int64)) (_ context.Context, begin func(stage string)) {
	var current string
	announced := false
	ctx = With(ctx, func(done, total int64) {
		if !announced && done > 0 {
			report(current, 0, total)
		}
		announced = true
		report(current, done, total)
	})
	return ctx, func(stage string) {
		current = stage
		announced = false
	}
}

// From returns the context's callback, or one that does nothing.
func From(ctx context.Context) Func {
	if report, ok := ctx.Value(key{}).(Func); ok {
		return report
	}
	return func(int64, int64) {}
}
