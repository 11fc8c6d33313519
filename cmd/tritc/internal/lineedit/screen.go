package lineedit

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"
)

const (
	eraseRestOfRow = "\x1b[K"
	eraseBelow     = "\x1b[J"
	eraseAll       = "\x1b[H\x1b[2J"
)

type size struct{ cols, rows int }

type point struct{ row, col int }

// A row is the text of one row of the screen.
type row struct {
	text  string
	wraps bool // it is full, and the terminal itself moves on to the next
}

// A layout breaks text into rows as a terminal does.
type layout struct {
	cols int
	rows []row
	open []byte // the row being filled
	col  int
}

// put adds a character that the terminal can show, and returns its place.
func (l *layout) put(r rune) point {
	w := width(r)
	if l.col+w > l.cols {
		l.open = append(l.open, strings.Repeat(" ", l.cols-l.col)...)
		l.endRow(true)
	}
	at := point{len(l.rows), min(l.col, l.cols-1)}
	l.open, l.col = utf8.AppendRune(l.open, r), l.col+w
	return at
}

func (l *layout) endRow(wraps bool) {
	l.rows = append(l.rows, row{string(l.open), wraps})
	l.open, l.col = l.open[:0], 0
}

// add is put for any character. A line ends in a space, which gives the cursor a
// place there. So it never rests beyond the last column, where terminals differ.
func (l *layout) add(r rune) point {
	if r == '\n' {
		defer l.endRow(false)
		return l.put(' ')
	}
	text, replaced := shown(r)
	if !replaced {
		return l.put(r)
	}
	at := l.put(rune(text[0]))
	for _, r := range text[1:] {
		l.put(r)
	}
	return at
}

// A screen knows what the terminal shows of one message. Its methods return
// what to send to the terminal.
type screen struct {
	prompt string
	cols   int
	rows   []row // a window on the message, if that is taller than the terminal
	top    int   // the message's row that the window starts with
	cursor point // in the window
}

// show brings the terminal up to date.
func (s *screen) show(text []rune, cursor int, terminal size) string {
	l := layout{cols: terminal.cols}
	for _, r := range s.prompt {
		l.add(r)
	}
	var at point
	for i, r := range append(text[:len(text):len(text)], '\n') {
		if place := l.add(r); i == cursor {
			at = place
		}
	}
	height := min(terminal.rows, len(l.rows))
	s.top = min(max(s.top, at.row-height+1), at.row, len(l.rows)-height)

	var out strings.Builder
	if terminal.cols != s.cols {
		s.cursor.row = s.cursorRowAt(terminal.cols)
		s.cols, s.rows = terminal.cols, nil
	}
	s.paint(&out, l.rows[s.top:][:height])
	s.move(&out, point{at.row - s.top, at.col})
	return out.String()
}

// paint draws the rows from the first that has changed.
func (s *screen) paint(out *strings.Builder, rows []row) {
	same := 0
	for same < min(len(rows), len(s.rows)) && rows[same] == s.rows[same] {
		same++
	}
	if same == len(rows) && same == len(s.rows) {
		return
	}
	// Start on a row that both have: the cursor cannot be moved to a new one.
	first := max(0, min(same, len(rows)-1, len(s.rows)-1))
	s.move(out, point{row: first})
	out.WriteString("\r")
	for i, r := range rows[first:] {
		out.WriteString(r.text)
		switch {
		case r.wraps:
		case first+i == len(rows)-1:
			out.WriteString(eraseBelow)
		default:
			out.WriteString(eraseRestOfRow + "\r\n")
		}
	}
	out.WriteString("\r")
	s.rows, s.cursor = rows, point{row: len(rows) - 1}
}

func (s *screen) move(out *strings.Builder, to point) {
	step := func(by int, forward, back byte) {
		if by > 0 {
			fmt.Fprintf(out, "\x1b[%d%c", by, forward)
		} else if by < 0 {
			fmt.Fprintf(out, "\x1b[%d%c", -by, back)
		}
	}
	step(to.row-s.cursor.row, 'B', 'A')
	step(to.col-s.cursor.col, 'C', 'D')
	s.cursor = to
}

// cursorRowAt returns the row that the cursor has moved to, now that the terminal
// has wrapped the window's text again at a new width, as most do.
func (s *screen) cursorRowAt(cols int) int {
	l := layout{cols: cols}
	for i, old := range s.rows {
		col := 0
		for _, r := range old.text {
			at := l.put(r)
			if col += width(r); i == s.cursor.row && col > s.cursor.col {
				return at.row
			}
		}
		if !old.wraps {
			l.endRow(false)
		}
	}
	return 0
}

// leave shows the whole message, however tall, and moves to a new row below it.
func (s *screen) leave(text []rune, terminal size) string {
	defer s.forget()
	return s.show(text, len(text), size{terminal.cols, math.MaxInt}) + "\r\n"
}

func (s *screen) clear() string {
	s.forget()
	return eraseAll
}

// forget makes the next drawing start afresh, on the cursor's row.
func (s *screen) forget() { *s = screen{prompt: s.prompt} }
