package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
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
			model, sampling := declareWriterFlags(flags), declareSamplingFlags(flags, 1024)
			system := flags.String("system", "", "the system message's `TEXT`")
			return func(c *console, args []string) error {
				r, err := sampling.request()
				if err != nil {
					return err
				}
				withConversation := func(use func(*conversation) error) error {
					return model.with(c, args, func(m *llm.Model) error {
						talk, err := c.newConversation(m, sampling.model.apply(c, m, r), *system)
						if err != nil {
							return err
						}
						return use(talk)
					})
				}
				if isTerminal(c.stdin) {
					return chatOnTerminal(c, withConversation)
				}
				ctx := c.abortable()
				return withConversation(func(talk *conversation) error { return chatFromPipe(ctx, c, talk) })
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

func chatFromPipe(ctx context.Context, c *console, talk *conversation) error {
	read := plainLines(c.stdin, io.Discard)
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
	result, err := talk.say(ctx, message, c.modelText())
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
