package llm

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// tick lets the file system's clock move on.
func tick() { time.Sleep(20 * time.Millisecond) }

// The hash here lasts until the model is closed, so a call that waited for it would never return.
func TestCallsDoNotWaitForTheHashAfterARenameOrChmod(t *testing.T) {
	path := modeltest.Saved(t, demo.Model)
	m := testkit.Must(Open(path, Options{}))
	m.source.rehash.verify = func(ctx context.Context) { <-ctx.Done() }
	for _, change := range []func() error{
		func() error { return os.Chmod(path, 0o400) },
		func() error { return os.Rename(path, path+"1") },
		func() error { return os.Rename(path+"1", path+"2") },
		func() error { return os.Link(path+"2", path) },
	} {
		tick()
		testkit.Check(t, change())
		_, err := m.Generate(t.Context(), Request{Prompt: "She", MaxTokens: 2}, nil)
		testkit.Check(t, errors.Join(err, m.Err()))
	}
	testkit.Check(t, m.Close())
	if err := m.Err(); !errors.Is(err, ErrClosed) {
		t.Errorf("a closed model reports %v", err)
	}
}

func TestAWriteBehindAChmodIsStillFound(t *testing.T) {
	path := modeltest.Saved(t, demo.Model)
	m := testkit.Must(Open(path, Options{}))
	defer func() { testkit.Check(t, m.Close()) }()
	modified := testkit.Must(os.Stat(path)).ModTime()
	tick()
	f := testkit.Must(os.OpenFile(path, os.O_WRONLY, 0))
	_, err := f.WriteAt([]byte("oops"), 100_000)
	testkit.Check(t, errors.Join(err, f.Close(), os.Chtimes(path, modified, modified), os.Chmod(path, 0o400)))

	_ = m.Err() // starts the hash
	m.source.rehash.hashes.Wait()
	if err := m.Err(); !errors.Is(err, ErrFileChanged) {
		t.Errorf("got %v", err)
	}
}
