package main

import (
	"bytes"
	"io"
	"strings"
	"unicode"
)

// modelText returns where to stream what a model says. The words come from a
// file, so on a terminal their control characters are escaped.
func (c *console) modelText() io.Writer {
	if results, ok := c.stdout.(*checkedWriter); ok && isTerminal(results.w) {
		return controlEscaper{c.stdout}
	}
	return c.stdout
}

// A controlEscaper must be given whole characters.
type controlEscaper struct{ w io.Writer }

func (e controlEscaper) Write(p []byte) (int, error) {
	isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
	if !bytes.ContainsFunc(p, isControl) {
		return e.w.Write(p)
	}
	var text strings.Builder
	for _, r := range string(p) {
		if isControl(r) {
			text.WriteString(printable(string(r)))
		} else {
			text.WriteRune(r)
		}
	}
	_, err := io.WriteString(e.w, text.String())
	return len(p), err
}
