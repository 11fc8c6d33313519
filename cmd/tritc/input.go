package main

import (
	"context"
	"errors"
	"fmt"
	"github.com/tritfmt/tritfmt/internal/sys/regular"
	"io"
	"os"
	"strings"
	"unicode/utf8"
)

// maxTextBytes is far more text than any context holds.
const maxTextBytes = 16 << 20

// unblocked returns what read does, or gives up on it when ctx ends.
func unblocked(ctx context.Context, read func() (string, error)) (string, error) {
	type result struct {
		text string
		err  error
	}
	done := make(chan result, 1)
	go func() {
		text, err := read()
		done <- result{text, err}
	}()
	select {
	case r := <-done:
		return r.text, r.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// readText returns all of a file, or of standard input if the path is "-".
func (c *console) readText(ctx context.Context, path string, limit int64) (string, error) {
	name := path
	if path == "-" {
		if name = "standard input"; isTerminal(c.stdin) {
			c.notef("type the text, then Ctrl-D")
		}
	}
	return unblocked(ctx, func() (string, error) {
		in := c.stdin
		if path != "-" {
			f, err := os.Open(path) // it may be a pipe, as from a shell's <(...)
			if err != nil {
				return "", err
			}
			defer func() { _ = f.Close() }()
			in = f
		}
		text, err := io.ReadAll(io.LimitReader(in, limit+1))
		switch {
		case err != nil:
			return "", err
		case int64(len(text)) > limit:
			return "", fmt.Errorf("%s: the text is over the limit of %s", name, byteCount(limit))
		}
		return withoutMark(string(text)), regular.InFile(name, checkUTF8(string(text)))
	})
}

// withoutMark drops the byte order mark that some editors and shells put before a text.
func withoutMark(text string) string { return strings.TrimPrefix(text, "\ufeff") }

// withPlainLineEnds reads a document as Python reads a text file, whichever system it was saved on.
func withPlainLineEnds(text string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
}

func checkUTF8(text string) error {
	switch {
	case utf8.ValidString(text):
		return nil
	case strings.HasPrefix(text, "\xff\xfe"), strings.HasPrefix(text, "\xfe\xff"):
		return errors.New("the text is UTF-16; save it as UTF-8")
	}
	return errors.New("the text is not valid UTF-8")
}
