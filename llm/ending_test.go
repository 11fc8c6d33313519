package llm_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

var errEnough = errors.New("enough")

// endless goes on to the end of the context.
func endless() llm.Request { return llm.Request{Prompt: "She", IgnoreEnd: true, Temperature: 1} }

func TestAnEndedCallReturnsWhatItHas(t *testing.T) {
	m := trained(t, llm.Options{})
	all := generate(t, m, endless())
	for _, want := range []error{context.Canceled, errEnough} {
		ctx, cancel := context.WithCancel(t.Context())
		left := 3
		got, err := m.Generate(ctx, endless(), func(llm.Token) error {
			if left--; left > 0 {
				return nil
			}
			if cancel(); errors.Is(want, errEnough) {
				return errEnough // it must not be taken for the context's
			}
			return nil
		})
		if wantIs(t, err, want); !slices.Equal(got.IDs, all.IDs[:3]) || got.Text == "" || got.Stop != "" {
			t.Errorf("%v: got %v, %q, %q", want, got.IDs, got.Text, got.Stop)
		}
		_, err = m.Embed(ctx, "x")
		wantIs(t, err, context.Canceled)
	}
	await(m, func(s llm.Stats) bool { return s.Running+s.Waiting == 0 })
}

func TestAPanicReachesOnlyItsCaller(t *testing.T) {
	m := trained(t, llm.Options{})
	want := generate(t, m, endless())
	together(4, func(i int) {
		defer func() {
			if r := recover(); (r == "boom") != (i < 2) {
				t.Errorf("caller %d recovered %v", i, r)
			}
		}()
		switch i {
		case 0:
			_, _ = m.Generate(t.Context(), endless(), func(llm.Token) error { panic("boom") })
		case 1:
			_ = m.Logits(t.Context(), want.IDs, func(int, []float32) error { panic("boom") })
		case 2:
			_, _ = m.Generate(t.Context(), endless(), func(llm.Token) error { runtime.Goexit(); return nil })
		default:
			if got := generate(t, m, endless()); got.Text != want.Text {
				t.Errorf("beside them, got %q", got.Text)
			}
		}
	})
	await(m, func(s llm.Stats) bool { return s.Running+s.Waiting == 0 })
}

func TestCloseDuringUse(t *testing.T) {
	const callers = 6
	m := testkit.Must(llm.Open(modeltest.Saved(t, demo.Model), llm.Options{}))
	var begun sync.WaitGroup
	begun.Add(callers)
	together(callers, func(i int) {
		closeOnce := sync.OnceValue(func() error {
			begun.Done()
			begun.Wait()
			return m.Close()
		})
		var err error
		if i%2 == 0 {
			_, err = m.Generate(t.Context(), endless(), func(llm.Token) error { return closeOnce() })
		} else {
			err = m.Logits(t.Context(), counting(0, 200), func(int, []float32) error { return closeOnce() })
		}
		wantIs(t, err, llm.ErrClosed)
	})
	_, err := m.Embed(t.Context(), "x")
	wantIs(t, err, llm.ErrClosed)
}

func TestABorrowedFileStaysOpen(t *testing.T) {
	f := testkit.Must(tritfmt.Open(modeltest.Saved(t, demo.Model)))
	testkit.Check(t, testkit.Must(llm.New(f, nil, llm.Options{})).Close())
	testkit.Must(f.Verify(t.Context()))
	testkit.Check(t, f.Close())
}

func TestAFileThatChangesIsAnError(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be changed here")
	}
	testkit.NeedFaultAddresses(t)
	other := modeltest.Edited(t, demo.Model, func(p modeltest.Parts) { p.Tensors["model.norm.weight"].Data[0] ^= 1 })
	overwrite := func(contents []byte, at int64) func(path string) error {
		return func(path string) error {
			before, f := testkit.Must(os.Stat(path)), testkit.Must(os.OpenFile(path, os.O_WRONLY, 0))
			time.Sleep(20 * time.Millisecond) // a tick of the file system's clock
			_, err := f.WriteAt(contents, at)
			return errors.Join(err, f.Close(), os.Chtimes(path, before.ModTime(), before.ModTime()))
		}
	}
	changes := map[string]func(path string) error{
		"cut to nothing": func(path string) error { return os.Truncate(path, 0) },
		"cut by a byte":  func(path string) error { return os.Truncate(path, int64(len(demo.Model)-1)) },
		"moved, then cut": func(path string) error {
			return errors.Join(os.Rename(path, path+".old"), os.Truncate(path+".old", 5000))
		},
		"overwritten, with its old time": overwrite(other[:min(len(other), len(demo.Model))], 0),
	}
	if runtime.GOOS == "linux" {
		changes["patched, with its old time"] = overwrite([]byte("oops"), 100_000)
	}
	for name, change := range changes {
		path := modeltest.Saved(t, demo.Model)
		m := testkit.Must(llm.Open(path, llm.Options{}))
		got, err := m.Generate(t.Context(), endless(), func(llm.Token) error {
			passes := m.Stats().Passes
			defer await(m, func(s llm.Stats) bool { return s.Passes > passes+2 || s.Running == 0 || s.Tokens > 30 }) // so that a pass meets it
			return change(path)
		})
		if testkit.WantError(t, err, path); !errors.Is(err, llm.ErrFileChanged) || len(got.IDs) != 1 {
			t.Errorf("%s: %v after %d tokens", name, err, len(got.IDs))
		}
		_, err = m.Embed(t.Context(), "x")
		wantIs(t, err, llm.ErrFileChanged)
		testkit.Check(t, m.Close())
	}
}

func TestAFileMayBeReplacedByRename(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be replaced here")
	}
	path := modeltest.Saved(t, demo.Model)
	m := testkit.Must(llm.Open(path, llm.Options{}))
	want := generate(t, m, endless())
	testkit.Check(t, os.Rename(modeltest.Saved(t, bundled(t, packed)), path))
	if got := generate(t, m, endless()); got.Text != want.Text {
		t.Errorf("got %q, want %q", got.Text, want.Text)
	}
	testkit.Check(t, m.Close())
}

func TestALinkFindsItsTargetsTokenizer(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link.trit")
	if err := os.Symlink(testkit.Must(filepath.Abs("../testdata/promised/v1/packed.trit")), link); err != nil {
		t.Skip(err)
	}
	testkit.Check(t, testkit.Must(llm.Open(link, llm.Options{})).Close())
}

func TestOpenFailures(t *testing.T) {
	bare := modeltest.Converted(t, convert.Options{Input: packed})
	_, err := llm.New(testkit.Must(tritfmt.Parse(bare)), nil, llm.Options{})
	testkit.WantError(t, err, "--bundle")
	for _, path := range []string{modeltest.Saved(t, bare), filepath.Join(t.TempDir(), "absent.trit")} {
		_, err = llm.Open(path, llm.Options{})
		wantIs(t, err, fs.ErrNotExist)
	}
	for words, o := range map[string]llm.Options{"workers": {Workers: -1}, "kernel": {Kernel: "abacus"}, "budget": {CacheBytes: -1}} {
		_, err = llm.Open(modeltest.Saved(t, demo.Model), o)
		testkit.WantError(t, err, words)
	}
}
