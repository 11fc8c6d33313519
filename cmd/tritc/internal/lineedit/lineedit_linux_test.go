package lineedit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

// A pty is a pseudo-terminal, and what has been sent to its screen.
type pty struct {
	t              *testing.T
	keyboard, line *os.File

	mu    sync.Mutex
	shown []byte
}

func openPTY(t *testing.T) *pty {
	t.Setenv("TERM", "xterm")
	p := &pty{t: t}
	p.keyboard, p.line = testkit.Terminal(t)
	go func() { _, _ = io.Copy(p, p.keyboard) }()
	return p
}

func (p *pty) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shown = append(p.shown, b...)
	return len(b), nil
}

func (p *pty) shows(text string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Contains(string(p.shown), text)
}

func (p *pty) eventually(what string, happened func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatal("waited in vain for", what)
		}
	}
}

func (p *pty) awaitText(text string) {
	p.t.Helper()
	p.eventually(fmt.Sprintf("%q", text), func() bool { return p.shows(text) })
}

func (p *pty) settings() (s syscall.Termios) {
	testkit.Check(p.t, ioctl(p.line, syscall.TCGETS, unsafe.Pointer(&s)))
	return s
}

func (p *pty) editor() *Editor {
	e := testkit.Must(New(p.line, p.line))
	p.t.Cleanup(func() { _ = e.Close() })
	return e
}

type result struct {
	message string
	err     error
}

// prompt starts ReadMessage, and returns once its prompt is there.
func (p *pty) prompt(e *Editor, prompt string) <-chan result {
	done := make(chan result, 1)
	go func() {
		message, err := e.ReadMessage(prompt)
		done <- result{message, err}
	}()
	p.awaitText(prompt)
	return done
}

func (p *pty) press(keys string) { testkit.Must(p.keyboard.WriteString(keys)) }

func TestMessages(t *testing.T) {
	p := openPTY(t)
	e := p.editor()
	p.awaitText("\x1b[?2004h")
	long := strings.Repeat("a long line ", 2000)
	for i, c := range []struct {
		keys string
		want result
	}{
		{"helo" + left + "l\r\n", result{message: "hello"}},
		{"again\n", result{message: "again"}},
		{up + "\r", result{message: "again"}},
		{" \r", result{message: " "}},
		{"discarded\x03", result{err: ErrInterrupt}},
		{up + up + "\r", result{message: "hello"}},
		{long + "\r", result{message: long}},
		{"see " + paste("one\rtwo\x03\x1a\x13\x1b]0;title\a") + "\r", result{message: "see one\ntwo\x03\x1a\x13\x1b]0;title\a"}},
		{"ab" + home + "\x04\r", result{message: "b"}},
		{"\x04", result{err: io.EOF}},
	} {
		done := p.prompt(e, fmt.Sprint(i, "> "))
		if p.press(c.keys); <-done != c.want {
			t.Errorf("%.40q does not give %.40q, %v", c.keys, c.want.message, c.want.err)
		}
	}
	if p.awaitText("^[]0;title^G"); p.shows("\x1b]") {
		t.Error("a pasted escape sequence was echoed")
	}
}

func TestTypingAhead(t *testing.T) {
	p := openPTY(t)
	e := p.editor()
	long := strings.Repeat("x", 6000)
	p.press(long + "\r" + paste("a\rb") + "\r")
	for _, want := range []string{long, "a\nb"} {
		if s := p.settings(); s.Lflag&(syscall.ISIG|syscall.ECHO) != syscall.ISIG {
			t.Errorf("between messages the flags are %#x, want signals and no echo", s.Lflag)
		}
		if got := <-p.prompt(e, "> "); got != (result{message: want}) {
			t.Errorf("got %d bytes and %v, want %d", len(got.message), got.err, len(want))
		}
	}
}

func TestCloseRestoresTheTerminal(t *testing.T) {
	p := openPTY(t)
	before := p.settings()
	e := p.editor()
	done := p.prompt(e, "> ")
	testkit.Check(t, errors.Join(e.Close(), e.Close()))
	if got := <-done; !errors.Is(got.err, os.ErrClosed) {
		t.Errorf("got %v", got)
	}
	if _, err := e.ReadMessage("> "); !errors.Is(err, os.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
	if p.awaitText("\x1b[?2004l"); p.settings() != before {
		t.Errorf("the settings are %+v, want %+v", p.settings(), before)
	}
}

func TestSignals(t *testing.T) {
	p := openPTY(t)
	shells := p.settings()
	done := p.prompt(p.editor(), "> ")
	editing := p.settings()
	p.press("one" + altEnter + "abcdefgh")
	p.awaitText("abcdefgh")

	testkit.Check(t, ioctl(p.keyboard, syscall.TIOCSWINSZ, unsafe.Pointer(&[4]uint16{24, 6})))
	testkit.Check(t, syscall.Kill(os.Getpid(), syscall.SIGWINCH))
	p.awaitText("\x1b[2A") // to the prompt, which is now two rows up

	testkit.Check(t, ioctl(p.line, syscall.TCSETS, unsafe.Pointer(&shells)))
	testkit.Check(t, syscall.Kill(os.Getpid(), syscall.SIGCONT))
	p.eventually("the editor to take the terminal back", func() bool { return p.settings() == editing })
	if p.press("\r"); (<-done).message != "one\nabcdefgh" {
		t.Error("the message has changed")
	}
}

func TestALostPasteEnds(t *testing.T) {
	if testing.Short() {
		t.Skip("waits two seconds")
	}
	p := openPTY(t)
	done := p.prompt(p.editor(), "> ")
	p.press("\x1b[200~half")
	p.awaitText("half")
	if p.press("\r"); (<-done).message != "half" {
		t.Error("the text is lost too")
	}
}

func TestHangUp(t *testing.T) {
	p := openPTY(t)
	done := p.prompt(p.editor(), "> ")
	p.press("unsent")
	testkit.Check(t, p.keyboard.Close())
	_, _ = p.line.WriteString(" ") // a read that is under way keeps the terminal open until it returns
	if got := <-done; got.err == nil || got.message != "" {
		t.Errorf("got %v", got)
	}
}

func TestNewRefuses(t *testing.T) {
	p := openPTY(t)
	file := testkit.Must(os.Open(os.DevNull))
	defer func() { _ = file.Close() }()
	_, err := New(file, p.line)
	testkit.WantError(t, err, os.DevNull, "not a terminal")
	_, err = New(p.line, file)
	testkit.WantError(t, err, os.DevNull, "not a terminal")
	t.Setenv("TERM", "dumb")
	_, err = New(p.line, p.line)
	testkit.WantError(t, err, "cursor")
}
