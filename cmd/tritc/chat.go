package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/tritfmt/tritfmt/llm"
)

const chatHelp = `Each line is a message. So is a paste, and so are the lines between two """.
  /clear   forget the conversation
  /help    show this
  /quit    end the chat, as Ctrl-D does
Ctrl-C stops an answer. To send a word that starts with a slash, put it between """.`

func chatCommand() command {
	return command{
		name:     "chat",
		synopsis: "--model FILE [--system TEXT] [flags]",
		summary:  "Hold a conversation",
		details:  "On a terminal: " + chatHelp + "\nFrom a pipe, each line is a message, and any error ends the chat.",
		example:  `tritc chat --model bitnet.trit --system "Answer in one sentence."`,
		define: func(flags *flag.FlagSet) action {
			model, sampling := declareModelFlags(flags), declareSamplingFlags(flags, 1024)
			system := flags.String("system", "", "the system message's `TEXT`")
			return func(c *console, args []string) error {
				r, err := sampling.request()
				if err != nil {
					return err
				}
				r.Messages = opening(*system)
				return model.with(c, args, func(m *llm.Model) error {
					talk := &conversation{model: m, request: r, opening: len(r.Messages)}
					if err := c.checkTemplate(m, talk.asking("Hello", 0)); err != nil {
						return err
					}
					if isTerminal(c.stdin) {
						return chatOnTerminal(c, talk)
					}
					return chatFromPipe(c, talk)
				})
			}
		},
	}
}

// A lineReader returns the next line without its ending, or io.EOF.
type lineReader func(prompt string) (string, error)

func plainLines(in io.Reader, prompts io.Writer) lineReader {
	lines, first := bufio.NewScanner(in), true
	lines.Buffer(nil, maxTextBytes)
	return func(prompt string) (string, error) {
		fmt.Fprint(prompts, prompt)
		switch more := lines.Scan(); {
		case errors.Is(lines.Err(), bufio.ErrTooLong):
			return "", fmt.Errorf("a line is over the limit of %s", byteCount(maxTextBytes))
		case lines.Err() != nil:
			return "", lines.Err()
		case !more:
			return "", io.EOF
		case first:
			first = false
			return withoutMark(lines.Text()), nil
		}
		return lines.Text(), nil
	}
}

func chatFromPipe(c *console, talk *conversation) error {
	ctx, read := c.abortable(), plainLines(c.stdin, io.Discard)
	for {
		line, err := unblocked(ctx, func() (string, error) { return read("") })
		switch command := strings.TrimSpace(line); {
		case errors.Is(err, io.EOF), command == "/quit":
			return nil
		case err != nil:
			return err
		case command == "/clear":
			talk.clear()
		case command != "":
			if err := checkUTF8(line); err != nil {
				return err
			}
			if err := answer(ctx, c, talk, line); err != nil {
				return err
			}
		}
	}
}

func answer(ctx context.Context, c *console, talk *conversation, message string) error {
	result, err := talk.say(ctx, message, streamTo(c.modelText()))
	if err == nil || len(result.IDs) > 0 {
		fmt.Fprintln(c.stdout)
	}
	switch result.Stop {
	case llm.StopMaxTokens:
		c.notef("the answer reached --max-tokens")
	case llm.StopContext:
		c.notef("the answer reached the model's context length")
	}
	return err
}

func chatOnTerminal(c *console, talk *conversation) error {
	read, restore := c.terminalLines()
	defer restore()
	ctx, interrupts := c.abortOn(terminations(), restore), catchInterrupts()
	defer interrupts.stop()
	for {
		line, err := unblocked(ctx, func() (string, error) { return read("> ") })
		command := strings.TrimSpace(line)
		if strings.HasPrefix(command, fence) && err == nil {
			line, err = unblocked(ctx, func() (string, error) { return readBlock(read, line) })
		}
		switch {
		case errors.Is(err, errLineDropped):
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
		c.notef("%v; the message is left out", err)
		return nil
	}
	return err
}

const fence = `"""`

// readBlock returns the text from the fence that first starts with, up to the next line that ends with one.
func readBlock(read lineReader, first string) (string, error) {
	_, text, _ := strings.Cut(first, fence)
	for len(text) <= maxTextBytes {
		if body, closed := strings.CutSuffix(strings.TrimRight(text, " \t\n"), fence); closed {
			return strings.Trim(body, "\n"), nil
		}
		line, err := read(". ")
		if errors.Is(err, io.EOF) {
			return "", errLineDropped
		} else if err != nil {
			return "", err
		}
		text += "\n" + line
	}
	return text, nil
}

var errLineDropped = errors.New("the line was dropped")

func (c *console) terminalLines() (read lineReader, restore func()) {
	return plainLines(c.stdin, c.stderr), func() {}
}
