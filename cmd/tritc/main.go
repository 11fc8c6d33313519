// Tritc converts, checks and runs .trit files. Run "tritc help" for the commands.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/tritfmt/tritfmt/internal/sys/mmap"
)

const (
	exitOK     = 0
	exitFailed = 1
	exitUsage  = 2
)

// commands lists every command, in the order of the help.
func commands() []command {
	return []command{
		pullCommand(),
		listCommand(),
		removeCommand(),
		convertCommand(),
		exportCommand(),
		upgradeCommand(),
		verifyCommand(),
		infoCommand(),
		dumpCommand(),
		diffCommand(),
		runCommand(),
		chatCommand(),
		serveCommand(),
		embedCommand(),
		tokenizeCommand(),
		evalCommand(),
		benchCommand(),
		vectorsCommand(),
		versionCommand(),
		helpCommand(),
	}
}

// A command is one subcommand and its help.
type command struct {
	name     string
	synopsis string // what follows the name
	summary  string // one line, for the list of commands
	details  string // optional paragraphs
	example  string
	// define declares the command's flags, and returns what to do once they are parsed.
	define func(flags *flag.FlagSet) action
}

// An action does a command's job. args are the arguments that are not flags.
type action func(c *console, args []string) error

// A usageError is a mistake on the command line, as opposed to a failed job.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run executes a command line and returns its exit status.
func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if len(args) == 0 {
		printOverview(stderr)
		return exitUsage
	}
	c := &console{stdin: stdin, stderr: stderr}
	results := &checkedWriter{w: stdout, writing: &c.writing}
	c.stdout = results
	defer c.finish()
	cmd, err := findCommand(args[0])
	if err == nil {
		// A mapped file that shrinks is a failed job, not a crash.
		err = mmap.Guard(func() error { return cmd.execute(c, args[1:]) })
	}
	switch err = cmp.Or(err, results.err); {
	case err == nil:
		return exitOK
	case errors.As(err, new(usageError)):
		c.notef("%v", err)
		fmt.Fprintf(stderr, "Run '%s' for usage.\n", cmd.helpLine())
		return exitUsage
	case errors.Is(err, context.Canceled):
		c.notef("interrupted")
	default:
		c.notef("%v", err)
	}
	return exitFailed
}

func findCommand(name string) (command, error) {
	switch name {
	case "-h", "-help", "--help":
		name = "help"
	case "-version", "--version":
		name = "version"
	}
	for _, cmd := range commands() {
		if cmd.name == name {
			return cmd, nil
		}
	}
	return command{}, usagef("unknown command %q", name)
}

func (cmd command) execute(c *console, args []string) error {
	flags := flag.NewFlagSet(cmd.name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	act := cmd.define(flags)
	plain, err := parseAnywhere(flags, args)
	if errors.Is(err, flag.ErrHelp) {
		cmd.printHelp(c.stdout)
		return nil
	} else if err != nil {
		return usageError{err}
	}
	return act(c, plain)
}
