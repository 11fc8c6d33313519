package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"

	"github.com/tritfmt/tritfmt/internal/chat"
	"github.com/tritfmt/tritfmt/internal/generate"
	"github.com/tritfmt/tritfmt/internal/model"
	"github.com/tritfmt/tritfmt/internal/tokenizer"
)

func chatCommand() command {
	return command{
		name:     "chat",
		synopsis: "--model FILE [--system TEXT] [flags]",
		summary:  "Hold a conversation",
		details:  "Each line is a message. Ctrl-C stops an answer, /clear starts over, and Ctrl-D or /quit ends.",
		example:  `tritc chat --model bitnet.trit --system "Answer in one sentence."`,
		define: func(flags *flag.FlagSet) action {
			g := declareGenerateFlags(flags, 1024)
			system := flags.String("system", "", "the system message's `TEXT`")
			return func(c *console, args []string) error {
				return g.withGenerator(c, args, func(gen *generate.Generator, t *tokenizer.Tokenizer) error {
					format, err := chat.New(t)
					if err != nil {
						return err
					}
					if warning := format.Warning(); warning != "" {
						c.notef("warning: %s", warning)
					}
					return converse(c, gen.Converse(format, *system))
				})
			}
		},
	}
}

func converse(c *console, conversation *generate.Conversation) error {
	interactive := isTerminal(c.stdin)
	prompt := func() {
		if interactive {
			fmt.Fprint(c.stderr, "> ")
		}
	}
	interrupts := catchInterrupts(func() {
		if interactive {
			fmt.Fprint(c.stderr, "\nCtrl-D or /quit ends the chat.\n> ")
		}
	})
	defer interrupts.stop()

	lines := bufio.NewScanner(c.stdin)
	lines.Buffer(nil, maxPromptBytes)
	for prompt(); lines.Scan(); prompt() {
		switch strings.TrimSpace(lines.Text()) {
		case "":
			continue
		case "/quit":
			return nil
		case "/clear":
			conversation.Clear()
			continue
		}
		ctx, done := interrupts.during()
		r, err := conversation.Say(ctx, lines.Text(), c.modelText())
		done()
		if interactive && errors.Is(err, model.ErrContextFull) {
			c.notef("%v; /clear starts over", err)
			continue
		} else if err != nil {
			return err
		}
		fmt.Fprintln(c.stdout)
		switch r.Stop {
		case generate.StopMaxTokens:
			c.notef("the answer reached --max-tokens")
		case generate.StopContext:
			c.notef("the answer reached the model's context length; /clear starts over")
		}
	}
	if interactive {
		fmt.Fprintln(c.stderr)
	}
	return lines.Err()
}

// An interrupter turns Ctrl-C into the end of the answer in progress. It stays
// in place between answers, so that a late Ctrl-C does not lose the conversation.
type interrupter struct {
	signals chan os.Signal
	mu      sync.Mutex
	cancel  context.CancelFunc // nil between answers
}

func catchInterrupts(whenIdle func()) *interrupter {
	i := &interrupter{signals: make(chan os.Signal, 1)}
	signal.Notify(i.signals, os.Interrupt)
	go func() {
		for range i.signals {
			i.mu.Lock()
			if i.cancel != nil {
				i.cancel()
			} else {
				whenIdle()
			}
			i.mu.Unlock()
		}
	}()
	return i
}

// during returns a context that Ctrl-C ends, until done is called.
func (i *interrupter) during() (ctx context.Context, done func()) {
	ctx, cancel := context.WithCancel(context.Background())
	set := func(to context.CancelFunc) {
		i.mu.Lock()
		defer i.mu.Unlock()
		i.cancel = to
	}
	set(cancel)
	return ctx, func() { set(nil); cancel() }
}

func (i *interrupter) stop() {
	signal.Stop(i.signals)
	close(i.signals)
}
