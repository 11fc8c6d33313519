package scheduler

import (
	"errors"
	"os"
	"runtime"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// Package llm tests the rest. It notices a changed file by itself, and has no client that panics.

type clientFunc func()

func (clientFunc) Room() int                    { return 1 }
func (f clientFunc) Take([]float32) (int, bool) { f(); return 0, true }

// failure returns the error that ends a job whose client does something after each pass.
func failure(t *testing.T, do func(path string)) error {
	path := modeltest.Saved(t, demo.Model)
	f := testkit.Must(tritfmt.Open(path))
	defer func() { testkit.Check(t, f.Close()) }()
	m := testkit.Must(model.Load(f, model.Options{}))
	s := New(m, testkit.Must(model.NewRunner(m, model.RunnerOptions{})), kv.New(m.CacheLayout(false), 1<<30, m.Context), Options{})
	defer s.Close()
	r := Request{Tokens: []int{0}, Outputs: 2, Client: clientFunc(func() { do(path) })}
	job := testkit.Must(s.Submit(r))
	<-job.Done()
	if _, err := s.Submit(r); !errors.Is(err, job.Err()) {
		t.Errorf("the next job got %v", err)
	}
	return job.Err()
}

func TestAFaultInAPassIsAnError(t *testing.T) {
	if testkit.NeedFaultAddresses(t); runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot shrink here")
	}
	if err := failure(t, func(path string) { _ = os.Truncate(path, 0) }); !errors.Is(err, mmap.ErrFault) {
		t.Errorf("got %v", err)
	}
}

func TestAPanicInAPassIsAnError(t *testing.T) {
	testkit.WantError(t, failure(t, func(string) { panic("boom") }), "internal error: boom")
}
