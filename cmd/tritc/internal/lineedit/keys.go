package lineedit

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// A key is a character to insert or, if negative, a command.
type key rune

const (
	keyNone key = -1 - iota
	keyEnter
	keyInterrupt
	keySuspend
	keyClearScreen
	keyLeft
	keyRight
	keyWordLeft
	keyWordRight
	keyHome
	keyEnd
	keyUp
	keyDown
	keyBackspace
	keyDelete
	keyDeleteOrEnd
	keyCutField // back to a space
	keyCutWordLeft
	keyCutWordRight
	keyCutToHome
	keyCutToEnd
	keyPutBack
	keySwap
)

const (
	esc = 0x1b
	del = 0x7f

	pasteStart = "\x1b[200~"
	pasteEnd   = "\x1b[201~"

	// maxSequence is longer than any key's escape sequence.
	maxSequence = 32
)

// bindings has what xterm, rxvt, the Linux console and their imitators send.
var bindings = map[string]key{
	"\r": keyEnter, "\n": keyEnter, "\x1bOM": keyEnter,
	"\t": '\t', "\x1b\r": '\n', "\x1b\n": '\n',
	ctrl('C'): keyInterrupt, ctrl('Z'): keySuspend, ctrl('L'): keyClearScreen,

	ctrl('B'): keyLeft, "\x1b[D": keyLeft, "\x1bOD": keyLeft,
	ctrl('F'): keyRight, "\x1b[C": keyRight, "\x1bOC": keyRight,
	ctrl('P'): keyUp, "\x1b[A": keyUp, "\x1bOA": keyUp,
	ctrl('N'): keyDown, "\x1b[B": keyDown, "\x1bOB": keyDown,
	ctrl('A'): keyHome, "\x1b[H": keyHome, "\x1bOH": keyHome, "\x1b[1~": keyHome, "\x1b[7~": keyHome,
	ctrl('E'): keyEnd, "\x1b[F": keyEnd, "\x1bOF": keyEnd, "\x1b[4~": keyEnd, "\x1b[8~": keyEnd,
	"\x1bb": keyWordLeft, "\x1b[1;5D": keyWordLeft, "\x1b[1;3D": keyWordLeft, "\x1bOd": keyWordLeft,
	"\x1bf": keyWordRight, "\x1b[1;5C": keyWordRight, "\x1b[1;3C": keyWordRight, "\x1bOc": keyWordRight,

	"\x7f": keyBackspace, ctrl('H'): keyBackspace, "\x1b[3~": keyDelete, ctrl('D'): keyDeleteOrEnd,
	ctrl('W'): keyCutField, "\x1b\x7f": keyCutWordLeft, "\x1b\b": keyCutWordLeft,
	"\x1bd": keyCutWordRight, "\x1b[3;5~": keyCutWordRight,
	ctrl('U'): keyCutToHome, ctrl('K'): keyCutToEnd, ctrl('Y'): keyPutBack, ctrl('T'): keySwap,
}

func ctrl(letter rune) string { return string(letter - '@') }

// A decoder turns a terminal's bytes into keys, however reads split them.
type decoder struct {
	pending []byte
	pasting bool
	afterCR bool // so a line feed is the same line break
}

func (d *decoder) feed(b []byte) { d.pending = append(d.pending, b...) }

// next returns the next key, unless that takes more bytes.
func (d *decoder) next() (k key, ok bool) {
	for {
		n := d.tokenLength()
		if n == 0 {
			return keyNone, false
		}
		token := string(d.pending[:n])
		d.pending = d.pending[n:]
		if k := d.interpret(token); k != keyNone {
			return k, true
		}
	}
}

// tokenLength measures the first character or escape sequence, or returns 0 if it is unfinished.
func (d *decoder) tokenLength() int {
	b := d.pending
	switch {
	case !utf8.FullRune(b):
		return 0
	case b[0] == esc && !d.pasting:
		return sequenceLength(b)
	case bytes.HasPrefix(b, []byte(pasteEnd)):
		return len(pasteEnd)
	case bytes.HasPrefix([]byte(pasteEnd), b):
		return 0
	}
	_, n := utf8.DecodeRune(b)
	return n
}

// sequenceLength is tokenLength for bytes that start with an escape. A byte that
// cannot belong to the sequence ends it, and is left for the next token.
func sequenceLength(b []byte) int {
	if len(b) < 2 {
		return 0
	}
	if b[1] != '[' && b[1] != 'O' {
		if _, bound := bindings[string(b[:2])]; bound {
			return 2
		}
		return 1 // the Escape key does nothing, and must not swallow the next one
	}
	for i := 2; i < len(b); i++ {
		switch c := b[i]; {
		case c < ' ' || c >= del || i == maxSequence:
			return i
		case c == '[' && i == 2: // the Linux console's function keys have one more letter
		case c >= '@' || c == '$': // rxvt ends a shifted key with $
			return i + 1
		}
	}
	return 0
}

func (d *decoder) interpret(token string) key {
	afterCR := d.afterCR
	d.afterCR = strings.HasSuffix(token, "\r")
	first, _ := utf8.DecodeRuneInString(token)
	switch {
	case token == pasteStart || token == pasteEnd:
		d.pasting = token == pasteStart
		return keyNone
	case token == "\n" && afterCR:
		return keyNone
	case d.pasting && token == "\r":
		return '\n'
	case d.pasting || first >= ' ' && first != del:
		return key(first)
	}
	if k, bound := bindings[token]; bound {
		return k
	}
	return keyNone
}
