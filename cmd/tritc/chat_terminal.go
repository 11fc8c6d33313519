package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/tritfmt/tritfmt/cmd/tritc/internal/lineedit"
	"github.com/tritfmt/tritfmt/llm"
)

// chatOnTerminal takes the terminal before the model loads, so that what is typed meanwhile stays whole.
func chatOnTerminal(c *console, withConversation func(use func(*conversation) error) error) error {
	read, restore := c.terminalLines()
	defer restore()
	ctx, interrupts := c.abortOn(terminations(), restore), catchInterrupts(restore)
	defer interrupts.stop()
	interrupts.set(interrupts.exit)
	return withConversation(func(talk *conversation) error {
		interrupts.set(nil)
		return takeTurns(ctx, c, talk, read, interrupts)
	})
}

func takeTurns(ctx context.Context, c *console, talk *conversation, read lineReader, interrupts *interrupter) error {
	for {
		line, err := unblocked(ctx, func() (string, error) { return read("> ") })
		command := strings.TrimSpace(line)
		if opensBlock(command) && err == nil {
			line, err = unblocked(ctx, func() (string, error) { return readBlock(read, line) })
		}
		switch {
		case errors.Is(err, lineedit.ErrInterrupt):
			fmt.Fprintln(c.stderr, "Ctrl-D or /quit ends the chat.")
		case errors.Is(err, io.EOF), command == "/quit":
			return nil
		case err != nil:
			return err
		case command == "/clear":
			talk.clear()
		case command == "/help", command == "/?":
			fmt.Fprintln(c.stderr, chatHelp)
		case commandLike.MatchString(command):
			c.notef("unknown command %q; /help lists them", command)
		case strings.TrimSpace(line) != "":
			turn, done := interrupts.during(ctx)
			err = answerOnTerminal(turn, c, talk, line)
			if done(); err != nil && (ctx.Err() != nil || !errors.Is(err, context.Canceled)) {
				return err
			}
		}
	}
}

// commandLike matches a word after a slash, but not a path such as /etc/hosts.
var commandLike = regexp.MustCompile(`^/[A-Za-z]+( [^\n]*)?$`)

// answerOnTerminal refuses a bad message with a note, so that the chat goes on.
func answerOnTerminal(ctx context.Context, c *console, talk *conversation, message string) error {
	forgotten, err := talk.makeRoom(message)
	if forgotten > 0 {
		c.notef("the context is full, so the oldest turns are forgotten: %d", forgotten)
	}
	if err == nil {
		err = answer(ctx, c, talk, message)
	}
	if errors.Is(err, llm.ErrRequest) || errors.Is(err, llm.ErrCacheFull) {
		c.notef("%v; the message is left out, and /clear starts over", err)
		return nil
	}
	return err
}

const fence = `"""`

// opensBlock is false of a pasted text that merely starts with a quoted part, as a Python file may.
func opensBlock(text string) bool {
	rest, fenced := strings.CutPrefix(text, fence)
	return fenced && !strings.Contains(strings.TrimSuffix(rest, fence), fence)
}

// readBlock returns the text from the fence that first starts with, up to the next line that ends with one.
func readBlock(read lineReader, first string) (string, error) {
	_, text, _ := strings.Cut(first, fence)
	for len(text) <= maxTextBytes {
		if body, closed := strings.CutSuffix(strings.TrimRight(text, " \t\n"), fence); closed {
			return strings.Trim(body, "\n"), nil
		}
		line, err := read(". ")
		if errors.Is(err, io.EOF) {
			return "", lineedit.ErrInterrupt
		} else if err != nil {
			return "", err
		}
		text += "\n" + line
	}
	return text, nil
}

// terminalLines edits lines where the terminal allows that, and otherwise reads them as they come.
func (c *console) terminalLines() (read lineReader, restore func()) {
	in, _ := c.stdin.(*os.File) // a terminal is a file
	editor, err := lineedit.New(in, c.stderr)
	if err != nil {
		return plainLines(c.stdin, c.stderr), func() {}
	}
	return editor.ReadMessage, func() { _ = editor.Close() }
}
