package main

import (
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

// A hookedWriter calls a function before its first write.
type hookedWriter struct {
	strings.Builder
	first func()
}

func (w *hookedWriter) Write(p []byte) (int, error) {
	if first := w.first; first != nil {
		w.first = nil
		first()
	}
	return w.Builder.Write(p)
}

func TestCtrlCStopsTheAnswerNotTheChat(t *testing.T) {
	const script = "where is the river?\n/clear\nwhere is the river?\n"
	args := []string{"chat", promisedModel, "--temperature", "0", "--max-tokens", "12"}
	twice, _ := piped(t, exitOK, script, args...)
	answer := twice[:len(twice)/2]
	delivered := make(chan os.Signal, 1)
	signal.Notify(delivered, os.Interrupt)
	defer signal.Stop(delivered)
	// The chat sees the signal on another goroutine, so allow it longer until that is inside the first answer.
	for wait := 10 * time.Millisecond; wait < time.Minute; wait *= 4 {
		out := &hookedWriter{first: func() {
			testkit.Check(t, syscall.Kill(os.Getpid(), syscall.SIGINT))
			<-delivered
			time.Sleep(wait)
		}}
		if status := run(args, strings.NewReader(script), out, io.Discard); status != exitOK {
			t.Fatalf("exited with %d", status)
		}
		if cut, ok := strings.CutSuffix(out.String(), answer); ok && len(cut) < len(answer)/2 {
			return
		}
	}
	t.Error("never saw a cut answer and then a whole one")
}

func TestAModelThatShrinksFailsTheRun(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.trit")
	testkit.Check(t, os.WriteFile(path, testkit.Must(os.ReadFile(promisedModel)), 0o666))
	var stderr strings.Builder
	out := &hookedWriter{first: func() { testkit.Check(t, os.Truncate(path, 150_000)) }}
	args := []string{"run", path, "--tokenizer", testdata + "models/packed", "--prompt", "the", "--ignore-eos"}
	if status := run(args, nil, out, &stderr); status != exitFailed {
		t.Errorf("exited with %d", status)
	}
	wantText(t, stderr.String(), path, "truncated")
}
