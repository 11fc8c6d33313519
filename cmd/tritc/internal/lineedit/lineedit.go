// Package lineedit reads messages from a terminal, with editing and history.
//
//	Enter, Alt-Enter                      send; start a new line
//	Left, Right, Ctrl-B, Ctrl-F           move by a character
//	Ctrl-Left, Ctrl-Right, Alt-B, Alt-F   move by a word
//	Home, End, Ctrl-A, Ctrl-E             move to the line's start or end
//	Up, Down, Ctrl-P, Ctrl-N              move by a line, and then through the history
//	Backspace, Delete, Ctrl-D             delete a character
//	Ctrl-W, Alt-Backspace, Alt-D          cut a word
//	Ctrl-U, Ctrl-K                        cut to the line's start or end
//	Ctrl-Y, Ctrl-T                        put back the last cut; swap two characters
//	Ctrl-L, Ctrl-C, Ctrl-Z                clear the screen; discard the message; suspend
package lineedit

import (
	"cmp"
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"time"
)

// ErrInterrupt is what ReadMessage returns for Ctrl-C.
var ErrInterrupt = errors.New("interrupted")

// A mode is a state of the terminal.
type mode int

const (
	// original is how New found it.
	original mode = iota
	// holding is for the time between messages. Keys wait unseen for the next one,
	// and not in the system's line buffer, which would cut a long line short.
	// Ctrl-C and Ctrl-Z are signals, as ever.
	holding
	// editing is holding, except that those two are keys.
	editing
)

const (
	bracketPastes     = "\x1b[?2004h"
	stopBracketPastes = "\x1b[?2004l"

	// pastePatience ends a paste whose closing bracket was lost. No key would work otherwise.
	pastePatience = 2 * time.Second
)

// An Editor has a terminal from New until Close.
type Editor struct {
	in       io.Reader
	terminal *terminal
	history  []string
	cut      []rune

	keys    decoder
	chunks  chan chunk // the result of the read under way
	reading bool

	resized, resumed chan os.Signal
	redraw           chan struct{} // the program was stopped, and the screen is no longer ours
	closed           chan struct{}

	mu   sync.Mutex // guards the terminal's mode and output against Close
	out  io.Writer
	mode mode // original only once closed
}

type chunk struct {
	bytes []byte
	err   error
}

// New takes over the terminal in, and draws on out. Call it before any slow
// start-up, so that what is typed meanwhile is kept whole.
//
// It fails if in is not a terminal, if out is a file that is not, or if the terminal
// or the system cannot do this. The caller should then read plain lines.
func New(in *os.File, out io.Writer) (*Editor, error) {
	if os.Getenv("TERM") == "dumb" {
		return nil, errors.New("the terminal cannot move its cursor")
	}
	outFile, _ := out.(*os.File)
	t, err := openTerminal(in, outFile)
	if err != nil {
		return nil, err
	}
	e := &Editor{
		in: in, out: out, terminal: t, mode: holding,
		chunks: make(chan chunk, 1), redraw: make(chan struct{}, 1), closed: make(chan struct{}),
		resized: make(chan os.Signal, 1), resumed: make(chan os.Signal, 1),
	}
	if err := e.apply(holding); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	notify(e.resized, e.resumed)
	go e.watchResumes()
	return e, nil
}

// Close puts the terminal back as it was. Any goroutine may call it, such as one
// that handles a signal, and more than once. It makes ReadMessage return [os.ErrClosed].
func (e *Editor) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.mode == original {
		return nil
	}
	if e.mode == editing {
		_, _ = io.WriteString(e.out, "\r\n") // apply reports a broken terminal
	}
	e.mode = original
	signal.Stop(e.resized)
	signal.Stop(e.resumed)
	close(e.closed)
	return e.apply(original)
}

// apply puts the terminal in a mode.
func (e *Editor) apply(m mode) error {
	if m == original {
		_, err := io.WriteString(e.out, stopBracketPastes)
		return errors.Join(err, e.terminal.set(m))
	}
	if err := e.terminal.set(m); err != nil {
		return err
	}
	_, err := io.WriteString(e.out, bracketPastes)
	return err
}

// whileOpen runs f, unless Close has been called.
func (e *Editor) whileOpen(f func() error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.mode == original {
		return os.ErrClosed
	}
	return f()
}

func (e *Editor) enter(m mode) error {
	return e.whileOpen(func() error {
		e.mode = m
		return e.apply(m)
	})
}

func (e *Editor) write(text string) error {
	return e.whileOpen(func() error {
		_, err := io.WriteString(e.out, text)
		return err
	})
}

// watchResumes takes the terminal back from the shell that had it while the program was stopped.
func (e *Editor) watchResumes() {
	for {
		select {
		case <-e.closed:
			return
		case <-e.resumed:
			_ = e.whileOpen(func() error { return e.apply(e.mode) }) // the next read or write reports a broken terminal
			select {
			case e.redraw <- struct{}{}:
			default:
			}
		}
	}
}

// ReadMessage shows the prompt at the start of the cursor's row, and returns what
// the user has written on Enter. A paste is part of the message, line breaks and all.
// Control characters in it are kept, but shown in escaped form.
//
// It returns [io.EOF] for Ctrl-D on an empty message, and [ErrInterrupt] for
// Ctrl-C. The cursor is then on a new row too. One goroutine may call it at a time.
func (e *Editor) ReadMessage(prompt string) (message string, err error) {
	select {
	case <-e.redraw: // from before this message
	default:
	}
	if err := e.enter(editing); err != nil {
		return "", err
	}
	message, err = e.edit(newDraft(e.history, &e.cut), &screen{prompt: prompt})
	if holdErr := e.enter(holding); err == nil {
		err = holdErr
	}
	if err != nil {
		return "", err
	}
	if strings.TrimSpace(message) != "" {
		e.history = slices.Compact(append(e.history, message))
	}
	return message, nil
}

func (e *Editor) edit(d *draft, s *screen) (string, error) {
	leave := func() error { return e.write(s.leave(d.text, e.size())) }
	for {
		var err error
		switch k, ok := e.keys.next(); {
		case !ok:
			err = e.await(d, s)
		case k == keyEnter:
			return string(d.text), leave()
		case k == keyInterrupt:
			return "", cmp.Or(leave(), ErrInterrupt)
		case k == keyDeleteOrEnd && len(d.text) == 0:
			return "", cmp.Or(leave(), io.EOF)
		case k == keySuspend:
			err = cmp.Or(leave(), e.suspend())
		case k == keyClearScreen:
			err = e.write(s.clear())
		default:
			d.press(k)
		}
		if err != nil {
			return "", err
		}
	}
}

// await draws the draft, and waits for input or for a reason to draw it again.
func (e *Editor) await(d *draft, s *screen) error {
	var pasteLost <-chan time.Time
	if e.keys.pasting {
		pasteLost = time.After(pastePatience)
	} else if err := e.write(s.show(d.text, d.cursor, e.size())); err != nil {
		return err
	}
	if !e.reading {
		e.reading = true
		go func() {
			buffer := make([]byte, 4096)
			n, err := e.in.Read(buffer)
			e.chunks <- chunk{buffer[:n], err}
		}()
	}
	select {
	case c := <-e.chunks:
		e.reading = false
		e.keys.feed(c.bytes)
		return c.err
	case <-pasteLost:
		e.keys.pasting = false
	case <-e.resized:
	case <-e.redraw:
		s.forget()
	case <-e.closed:
		return os.ErrClosed
	}
	return nil
}

// suspend gives the terminal back to the shell, until that resumes the program.
func (e *Editor) suspend() error {
	if err := e.whileOpen(func() error { return cmp.Or(e.apply(original), stopJob()) }); err != nil {
		return err
	}
	select {
	case <-e.redraw:
	case <-time.After(200 * time.Millisecond): // without a shell to resume it, the system does not stop a job
	}
	return e.enter(editing)
}

// size returns the terminal's size, or the customary one if it does not say.
func (e *Editor) size() size {
	s := e.terminal.size()
	return size{cols: max(2, cmp.Or(s.cols, 80)), rows: cmp.Or(s.rows, 24)}
}
