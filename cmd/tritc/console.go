package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf16"

	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

// A console is a command's streams. Results go to stdout and messages to stderr.
// A failed write to stdout fails the command, so actions need not check for one.
type console struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	writing        atomic.Int32 // results and messages that are on their way out
	cleanUps       []func()
}

// atReturn puts something off until the command has printed its last message.
func (c *console) atReturn(cleanUp func()) { c.cleanUps = append(c.cleanUps, cleanUp) }

func (c *console) finish() {
	for _, cleanUp := range c.cleanUps {
		cleanUp()
	}
}

// notef prints a message, which may hold text from an untrusted file.
func (c *console) notef(format string, args ...any) {
	c.writing.Add(1)
	defer c.writing.Add(-1)
	fmt.Fprintf(c.stderr, "tritc: %s\n", printable(fmt.Sprintf(format, args...)))
}

// A warningPrinter is a [slog.Handler] that prints the library's warnings as the command's own.
type warningPrinter struct{ console *console }

func (warningPrinter) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn
}
func (p warningPrinter) WithAttrs([]slog.Attr) slog.Handler { return p }
func (p warningPrinter) WithGroup(string) slog.Handler      { return p }

func (p warningPrinter) Handle(_ context.Context, r slog.Record) error {
	text := r.Message
	for attribute := range r.Attrs {
		text += ": " + attribute.Value.String()
	}
	p.console.notef("warning: %s", text)
	return nil
}

func (c *console) warnZeroMatrices(names []string) {
	for _, name := range names {
		c.notef("warning: matrix %q is all zeros", name)
	}
}

// A checkedWriter remembers its first error.
type checkedWriter struct {
	w       io.Writer
	err     error
	writing *atomic.Int32
}

func (c *checkedWriter) Write(p []byte) (n int, err error) {
	c.writing.Add(1)
	defer c.writing.Add(-1)
	if c.err == nil {
		n, c.err = c.w.Write(p)
	}
	return n, c.err
}

// printable escapes whatever a terminal would act on or hide.
func printable(s string) string {
	return escapeHidden(s, func(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") })
}

// toJSON encodes a value that is known to encode, on one line that is safe on a terminal.
func toJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return escapeHidden(string(text), func(r rune) (escaped string) {
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}

func escapeHidden(s string, escape func(rune) string) string {
	var b strings.Builder
	b.Grow(len(s))
	for _, r := range s {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(escape(r))
		}
	}
	return b.String()
}

// byteCount writes a size in decimal units.
func byteCount(n int64) string { return sysmem.Text(n) }

// shapeText writes a shape as 2560x6912.
func shapeText(shape []int) string {
	dims := make([]string, len(shape))
	for i, d := range shape {
		dims[i] = strconv.Itoa(d)
	}
	return strings.Join(dims, "x")
}
