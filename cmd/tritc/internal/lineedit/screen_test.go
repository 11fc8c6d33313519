package lineedit

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// An emulator is as much of a VT100 as a screen may use. Anything else fails the test.
type emulator struct {
	t *testing.T
	size
	cells    [][]string // the rows that have scrolled away, and then the visible ones
	top      int
	row, col int // col is cols once the last column is written
}

func newEmulator(t *testing.T, s size) *emulator {
	return &emulator{t: t, size: s, cells: [][]string{make([]string, s.cols)}}
}

var sequence = regexp.MustCompile(`^\x1b\[(\d*)([A-DJK])`)

func (e *emulator) write(text string) {
	for text != "" {
		r, n := utf8.DecodeRuneInString(text)
		switch m := sequence.FindStringSubmatch(text); {
		case m != nil:
			count, _ := strconv.Atoi(m[1])
			e.obey(m[2], count)
			n = len(m[0])
		case r == '\r':
			e.col = 0
		case r == '\n':
			e.lineFeed()
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			e.t.Fatalf("the terminal was sent %q", text)
		case width(r) == 0:
			if e.col > 0 {
				e.cells[e.row][e.col-1] += string(r)
			}
		default:
			if e.col+width(r) > e.cols {
				e.col = 0
				e.lineFeed()
			}
			e.col += copy(e.cells[e.row][e.col:], []string{string(r), ""}[:width(r)])
		}
		text = text[n:]
	}
}

func (e *emulator) lineFeed() {
	if e.row++; e.row == len(e.cells) {
		e.cells = append(e.cells, make([]string, e.cols))
	}
	e.top = max(e.top, e.row-e.rows+1)
}

func (e *emulator) obey(command string, count int) {
	e.col = min(e.col, e.cols-1)
	switch command {
	case "A":
		e.row -= count
	case "B":
		e.row += count
	case "C":
		e.col += count
	case "D":
		e.col -= count
	case "J":
		for _, row := range e.cells[e.row+1:] {
			clear(row)
		}
		fallthrough
	case "K":
		clear(e.cells[e.row][e.col:])
	}
	if e.row < e.top || e.row >= len(e.cells) || e.col < 0 || e.col >= e.cols {
		e.t.Fatalf("%d%s moves the cursor off the screen", count, command)
	}
}

// String has a slash after each row, and a bar before the cursor.
func (e *emulator) String() string {
	var rows []string
	for i, cells := range e.cells {
		text := strings.Join(cells, "")
		if i == e.row {
			text = strings.Join(cells[:e.col], "") + "|" + strings.Join(cells[e.col:], "")
		}
		rows = append(rows, strings.TrimRight(text, " "))
	}
	return strings.TrimRight(strings.Join(rows, "/"), "/")
}

func TestDrawing(t *testing.T) {
	window := size{cols: 6, rows: 3}
	for _, c := range []struct{ keys, editing, left string }{
		{"", "> |", ">/|"},
		{"abcd", "> abcd/|", "> abcd//|"},
		{"abcdef" + left + left + left, "> abc|d/ef", "> abcd/ef/|"},
		{"abcdef\x17", "> |", ">/|"},
		{"abc日本" + left, "> abc/日|本", "> abc/日本/|"},
		{"abcd\u0301e", "> abcd\u0301/e|", "> abcd\u0301/e/|"},
		{paste("a\rb") + up, "> a|/b", "> a/b/|"},
		{paste("\x1b[2J\u009b"), "> ^[[2/J<U+00/9B>|", "> ^[[2/J<U+00/9B>/|"},
		{paste("1\r2\r3\r4\r5"), "3/4/5|", "> 1/2/3/4/5/|"},
		{paste("1\r2\r3\r4\r5") + up + up + up, "2|/3/4", "> 1/2/3/4/5/|"},
	} {
		d, s, e := newDraft(nil, new([]rune)), &screen{prompt: "> "}, newEmulator(t, window)
		e.write(s.show(nil, 0, window))
		for _, k := range decode(c.keys, 1) {
			d.press(k)
			e.write(s.show(d.text, d.cursor, window))
		}
		editing := e.String()
		if e.write(s.leave(d.text, window)); editing != c.editing || e.String() != c.left {
			t.Errorf("%q shows %q and leaves %q, want %q and %q", c.keys, editing, e, c.editing, c.left)
		}
	}
}

func TestWidths(t *testing.T) {
	for want, text := range []string{"\u0301\u20dd\u200d\ufe0f\u1161", "aé…ｱЖ→", "日あ한Ａ\u3000😀⌚\U00020000"} {
		for _, r := range text {
			if width(r) != want {
				t.Errorf("%U is %d wide, want %d", r, width(r), want)
			}
		}
	}
}

// The terminal has made three rows of what were two.
func TestResize(t *testing.T) {
	text, s := []rune("abcdefghijk"), &screen{prompt: "> "}
	s.show(text, len(text), size{10, 24})
	e := newEmulator(t, size{5, 24})
	e.write("above\r\n> abcdefghijk")
	if e.write(s.show(text[:4], 4, size{5, 24})); e.String() != "above/> abc/d|" {
		t.Errorf("the screen is %q", e)
	}
}
