package tritfmt

import "github.com/tritfmt/tritfmt/internal/kernel/pool"

func init() {
	pool.Of = func(engine any) *pool.Pool { return engine.(*Engine).pool }
}
