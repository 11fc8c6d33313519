package main

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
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

// A seat is a chat in a process of its own, seen from its terminal.
type seat struct {
	*testing.T
	process *exec.Cmd
	keys    *os.File
	screen  *bufio.Reader
}

func sitDown(t *testing.T, args ...string) seat {
	keys, terminal := testkit.Terminal(t)
	cmd := childCommand(t, append([]string{"chat", "--temperature", "0"}, args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	launch(t, cmd)
	s := seat{t, cmd, keys, bufio.NewReader(keys)}
	s.enter("", "> ")
	return s
}

// enter types keys, and returns what is then shown, up to some words.
func (s seat) enter(keys, words string) string {
	s.Helper()
	go func() { _, _ = s.keys.WriteString(keys) }() // a long text is echoed while it is typed
	giveUp := time.AfterFunc(30*time.Second, func() { _ = s.process.Process.Kill(); _, _ = s.process.Stdout.Write([]byte{0xff}) })
	defer giveUp.Stop()
	var shown []byte
	for !bytes.HasSuffix(shown, []byte(words)) {
		b, err := s.screen.ReadByte()
		if err != nil || b == 0xff {
			s.Fatalf("never saw %q, only %q", words, shown)
		}
		shown = append(shown, b)
	}
	return string(shown)
}

// roomyModel has a long context. If it is endless, its head is zeros, and it says "!" for ever.
func roomyModel(t *testing.T, endless bool) string {
	file := modeltest.Converted(t, convert.Options{Input: testdata + "models/llama-packed", Bundle: true})
	return modeltest.Saved(t, modeltest.Edited(t, file, func(p modeltest.Parts) {
		if p.Config["max_position_embeddings"] = 1 << 16; endless {
			clear(p.Tensors["lm_head.weight"].Data)
		}
	}))
}

func TestATerminalGivesWholeMessages(t *testing.T) {
	model, lines := roomyModel(t, false), "the river\nthe stone"
	const docstring = `"""Stones.""" import os`
	long := strings.Repeat("the river carries the stone ", 150) + "to the garden"
	s := sitDown(t, model, "--max-tokens", "6")
	for keys, message := range map[string]string{
		long: long, "\x1b[200~the river\rthe stone\x1b[201~": lines, `"""` + "\rthe river\rthe stone" + `"""`: lines, "river\x01the ": "the river",
		"\x1b[200~" + docstring + "\x1b[201~": docstring,
	} {
		var want strings.Builder
		testkit.Must(controlEscaper{&want}.Write([]byte(decode[runOutput](t, "run", model, "--chat", "--prompt", message, "--temperature", "0", "--max-tokens", "6").Text)))
		wantText(t, strings.ReplaceAll(s.enter("/clear\r"+keys+"\r", "--max-tokens"), "\r", ""), want.String()+"\n")
	}
	s.enter("/quit\r", "VmHWM")
	testkit.Check(t, s.process.Wait())
}

func TestATerminalChatGoesOn(t *testing.T) {
	s := sitDown(t, promisedModel, "--max-tokens", "20", "--system", "Keep it small.")
	s.enter("/help\r", "/clear")
	s.enter("/exit\r", `unknown command "/exit"`)
	s.enter(strings.Repeat("x ", 300)+"\r", "the message is left out")
	s.enter(strings.Repeat(strings.Repeat("x ", 30)+"\r", 4), "the oldest turns are forgotten")
	s.enter("/quit\r", "VmHWM")
	testkit.Check(t, s.process.Wait())
}

func TestASmallCacheDropsTurnsToo(t *testing.T) {
	s := sitDown(t, roomyModel(t, true), "--max-tokens", "10", "--cache-size", "300kB")
	if shown := s.enter(strings.Repeat("the river\r", 30)+"/quit\r", "VmHWM"); !strings.Contains(shown, "forgotten") || strings.Contains(shown, "left out") {
		t.Errorf("the screen has %q", shown)
	}
	testkit.Check(t, s.process.Wait())
}

func TestCtrlCEndsAChatWhoseOutputIsStuck(t *testing.T) {
	keys, terminal := testkit.Terminal(t)
	cmd := childCommand(t, "chat", roomyModel(t, true), "--temperature", "0", "--max-tokens", "60000")
	cmd.Stdin, cmd.Stderr = terminal, terminal
	out := smallPipe(cmd)
	launch(t, cmd)
	testkit.Must(keys.WriteString("the river\n"))
	for unread := int32(0); unread < pipeBytes; time.Sleep(10 * time.Millisecond) {
		_, _, _ = syscall.Syscall(syscall.SYS_IOCTL, out.Fd(), syscall.TIOCINQ, uintptr(unsafe.Pointer(&unread)))
	}
	testkit.Check(t, cmd.Process.Signal(os.Interrupt))
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != exitFailed {
		t.Error(err)
	}
}

func TestASignalEndsAConversionThatCannotReport(t *testing.T) {
	output := filepath.Join(t.TempDir(), "m.trit")
	cmd := childCommand(t, "convert", "--input", testdata+"models/packed", "--output", output, "--bundle")
	smallPipe(cmd)
	testkit.Must(cmd.Stdout.Write(make([]byte, pipeBytes)))
	launch(t, cmd)
	for _, err := os.Stat(output); err != nil; _, err = os.Stat(output) {
		time.Sleep(10 * time.Millisecond)
	}
	testkit.Check(t, cmd.Process.Signal(syscall.SIGTERM))
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != exitFailed {
		t.Error(err)
	}
}

const pipeBytes = 4096

// smallPipe gives a command a standard output that is soon full.
func smallPipe(cmd *exec.Cmd) *os.File {
	const setPipeSize = 1031
	out := testkit.Must(cmd.StdoutPipe()).(*os.File)
	_, _, _ = syscall.Syscall(syscall.SYS_FCNTL, out.Fd(), setPipeSize, pipeBytes)
	return out
}

func TestCtrlCStopsTheAnswerNotTheChat(t *testing.T) {
	s := sitDown(t, roomyModel(t, true), "--max-tokens", "60000")
	s.enter("the river\r", "!!!")
	if shown := s.enter("\x03", "> "); strings.Contains(shown, "--max-tokens") {
		t.Error("the answer went on")
	}
	s.enter("/help\r", "/clear")
	testkit.Check(t, s.process.Process.Signal(syscall.SIGTERM))
	s.enter("", "\x1b[?2004l") // the terminal is put back
	if err := s.process.Wait(); s.process.ProcessState.ExitCode() != exitFailed {
		t.Errorf("after SIGTERM: %v", err)
	}
}

func TestSignalsEndAStuckCommand(t *testing.T) {
	model := roomyModel(t, true)
	for name, c := range map[string]struct {
		signal os.Signal
		args   []string
	}{
		"a chat that waits for input": {os.Interrupt, []string{"chat", model, "--max-tokens", "2"}},
		"a chat that is answering":    {os.Interrupt, []string{"chat", model, "--max-tokens", "60000", "--temperature", "0"}},
		"a run that nobody reads":     {syscall.SIGTERM, []string{"run", model, "--prompt", "x", "--max-tokens", "3000", "--ignore-eos", "--json"}},
	} {
		cmd := childCommand(t, c.args...)
		in, out := testkit.Must(cmd.StdinPipe()), smallPipe(cmd)
		launch(t, cmd)
		testkit.Must(io.WriteString(in, "the river\n"))
		testkit.Must(out.Read(make([]byte, 1)))
		testkit.Check(t, cmd.Process.Signal(c.signal))
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != exitFailed {
			t.Errorf("%s: %v", name, err)
		}
	}
}
