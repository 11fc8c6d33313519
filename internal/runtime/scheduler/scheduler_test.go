package scheduler

import (
	"errors"
	"os"
	"runtime"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// Package llm tests the rest. It notices a changed file by itself, and has no client that panics.

func TestAFaultInAForwardPassIsFinal(t *testing.T) {
	testkit.NeedFaultAddresses(t)
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot shrink here")
	}
	path := modeltest.Saved(t, demo.Model)
	f := testkit.Must(tritfmt.Open(path))
	defer func() { testkit.Check(t, f.Close()) }()
	r := newRig(t, testkit.Must(model.Load(f, model.Options{})), plenty, Options{})
	testkit.Check(t, r.Err())

	job := r.start(plan{prompt: []int{0}, outputs: 2, each: func(int) { _ = os.Truncate(path, 0) }})
	<-job.Done()
	_, next := r.Submit(Request{Tokens: []int{0}, Outputs: 1, Client: clientFunc(func() {})})
	for _, err := range []error{job.Err(), next, r.Err()} {
		if !errors.Is(err, mmap.ErrFault) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAPanicInAClientFailsItsJobAlone(t *testing.T) {
	r := demoRig(t, plenty)
	explode := func(outputs int) {
		if outputs == 3 {
			panic("boom")
		}
	}
	runners := r.race(plan{prompt: []int{1}, outputs: 9}, plan{prompt: []int{2}, outputs: 9, each: explode}, plan{prompt: []int{3}, outputs: 9})
	testkit.WantError(t, runners[1].Err(), "internal error: boom")
	testkit.Check(t, errors.Join(runners[0].Err(), runners[2].Err(), r.Err()))
	if runners[0].last() != 9 || runners[2].last() != 9 {
		t.Errorf("the others had passes %v and %v", runners[0].passes, runners[2].passes)
	}
}
