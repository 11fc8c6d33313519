package pyjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxDepth bounds the nesting. Real files stay under ten levels.
const maxDepth = 64

// check returns the one value in text, without the white space around it.
func check(text []byte) ([]byte, error) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if !utf8.Valid(text) {
		return nil, errors.New("the JSON is not UTF-8; save it in that encoding")
	}
	c := checker{text: text}
	if err := c.value(0); err != nil {
		return nil, err
	}
	if c.skipSpace(); c.at < len(text) {
		return nil, c.expected("nothing more")
	}
	return bytes.TrimSpace(text), nil
}

type checker struct {
	text []byte
	at   int
}

func (c *checker) expected(what string) error {
	if c.at >= len(c.text) {
		return fmt.Errorf("the JSON ends early: %w", io.ErrUnexpectedEOF)
	}
	found, _ := utf8.DecodeRune(c.text[c.at:])
	before := c.text[:c.at]
	line, column := 1+bytes.Count(before, []byte("\n")), 1+utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	return fmt.Errorf("invalid JSON at line %d, column %d: found %q, expected %s", line, column, found, what)
}

func (c *checker) skipSpace() {
	at := c.at
	for at < len(c.text) && (c.text[at] == ' ' || c.text[at] == '\n' || c.text[at] == '\r' || c.text[at] == '\t') {
		at++
	}
	c.at = at
}

// take steps over the next byte if it is b.
func (c *checker) take(b byte) bool {
	if c.at == len(c.text) || c.text[c.at] != b {
		return false
	}
	c.at++
	return true
}

func (c *checker) takeAny(set string) bool {
	return c.at < len(c.text) && strings.IndexByte(set, c.text[c.at]) >= 0 && c.take(c.text[c.at])
}

func (c *checker) value(depth int) error {
	c.skipSpace()
	switch {
	case c.take('"'):
		return c.restOfString()
	case c.take('{'):
		return c.restOfContainer('}', depth+1)
	case c.take('['):
		return c.restOfContainer(']', depth+1)
	}
	for _, word := range [...]string{"true", "false", "null", "NaN", "Infinity", "-Infinity"} {
		if rest := c.text[c.at:]; len(rest) >= len(word) && rest[0] == word[0] && string(rest[:len(word)]) == word {
			c.at += len(word)
			return nil
		}
	}
	return c.number()
}

func (c *checker) restOfContainer(closer byte, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("the JSON nesting is over the limit of %d levels", maxDepth)
	}
	if c.skipSpace(); c.take(closer) {
		return nil
	}
	for {
		if closer == '}' {
			if err := c.key(); err != nil {
				return err
			}
		}
		if err := c.value(depth); err != nil {
			return err
		}
		if c.skipSpace(); c.take(closer) {
			return nil
		}
		if !c.take(',') {
			return c.expected("a comma or " + string(closer))
		}
	}
}

func (c *checker) key() error {
	if c.skipSpace(); !c.take('"') {
		return c.expected("a key in double quotes")
	}
	if err := c.restOfString(); err != nil {
		return err
	}
	if c.skipSpace(); !c.take(':') {
		return c.expected("a colon")
	}
	return nil
}

func (c *checker) restOfString() error {
	for !c.take('"') {
		switch {
		case c.at == len(c.text) || c.text[c.at] < ' ':
			return c.expected("a closing quote")
		case !c.take('\\'):
			c.at++
		case c.take('u'):
			for range 4 {
				if !c.takeAny("0123456789abcdefABCDEF") {
					return c.expected("a hexadecimal digit")
				}
			}
		case !c.takeAny(escapeLetters):
			return c.expected(`an escape such as \\ or \n`)
		}
	}
	return nil
}

func (c *checker) number() error {
	c.take('-')
	if !c.take('0') && !c.digits() {
		return c.expected("a value")
	}
	if c.take('.') && !c.digits() {
		return c.expected("a digit")
	}
	if c.take('e') || c.take('E') {
		if c.takeAny("+-"); !c.digits() {
			return c.expected("a digit")
		}
	}
	return nil
}

func (c *checker) digits() bool {
	start := c.at
	for c.at < len(c.text) && c.text[c.at]-'0' <= 9 {
		c.at++
	}
	return c.at > start
}

// The rest of this file walks JSON that check has passed.

// Items yields the text of each element of a list, or of each key and value in turn of an object. With Unquote, it
// lets an UnmarshalJSON method read a large value without reflection. The JSON must be valid, as that method's is.
func Items(container []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for at := 1; at < len(container)-1; {
			if isSeparator(container[at]) {
				at++
				continue
			}
			end := valueEnd(container, at)
			if !yield(container[at:end:end]) {
				return
			}
			at = end
		}
	}
}

// Members yields the unquoted key and the value's text of each member of a valid object, duplicates included.
func Members(object []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		var key []byte
		for item := range Items(object) {
			if key == nil {
				key = item
				continue
			}
			if !yield(string(Unquote(key)), item) {
				return
			}
			key = nil
		}
	}
}

func isSeparator(b byte) bool { return b <= ' ' || b == ',' || b == ':' }

func valueEnd(text []byte, at int) int {
	for depth := 0; ; at++ {
		switch b := text[at]; b {
		case '"':
			for at++; text[at] != '"'; at++ {
				if text[at] == '\\' {
					at++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		default:
			if depth > 0 {
				continue
			}
			for !isSeparator(text[at]) && text[at] != '}' && text[at] != ']' {
				at++
			}
			return at
		}
		if depth == 0 {
			return at + 1
		}
	}
}

const escapeLetters, escapedBytes = `"\/bfnrt`, "\"\\/\b\f\n\r\t"

// Unquote returns the contents of a valid JSON string, possibly as a part of quoted. A lone surrogate becomes U+FFFD.
func Unquote(quoted []byte) []byte {
	rest := quoted[1 : len(quoted)-1]
	var text []byte
	for {
		plain, escape, found := bytes.Cut(rest, []byte(`\`))
		switch {
		case !found && text == nil:
			return plain
		case !found:
			return append(text, plain...)
		case escape[0] != 'u':
			text = append(append(text, plain...), escapedBytes[strings.IndexByte(escapeLetters, escape[0])])
			rest = escape[1:]
			continue
		}
		r := hex4(escape[1:])
		if rest = escape[5:]; bytes.HasPrefix(rest, []byte(`\u`)) {
			if both := utf16.DecodeRune(r, hex4(rest[2:])); both != utf8.RuneError {
				r, rest = both, rest[6:]
			}
		}
		text = utf8.AppendRune(append(text, plain...), r)
	}
}

func hex4(digits []byte) rune {
	n, _ := strconv.ParseUint(string(digits[:4]), 16, 16) // check has seen the digits
	return rune(n)
}
