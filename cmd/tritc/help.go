package main

import (
	"flag"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"strings"
	"text/tabwriter"

	"github.com/tritfmt/tritfmt"
)

func helpCommand() command {
	return command{
		name:     "help",
		synopsis: "[COMMAND]",
		summary:  "Show the commands, or the flags of one",
		example:  "tritc help convert",
		define: func(*flag.FlagSet) action {
			return func(c *console, args []string) error {
				if len(args) == 0 {
					printOverview(c.stdout)
					return nil
				}
				cmd, err := findCommand(args[0])
				if err != nil {
					return err
				}
				cmd.printHelp(c.stdout)
				return nil
			}
		},
	}
}

func versionCommand() command {
	return command{
		name:    "version",
		summary: "Show the version, and the kernels that this CPU can run",
		example: "tritc version",
		define: func(*flag.FlagSet) action {
			return func(c *console, args []string) error {
				if err := noArguments(args); err != nil {
					return err
				}
				version := "(devel)"
				if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
					version = build.Main.Version
				}
				fmt.Fprintf(c.stdout, "tritc %s, .trit format 1, %s %s/%s\nkernels: %s\n",
					version, runtime.Version(), runtime.GOOS, runtime.GOARCH, strings.Join(tritfmt.Kernels(), " "))
				return nil
			}
		},
	}
}

func printOverview(w io.Writer) {
	fmt.Fprint(w, "tritc works with .trit files, the container for ternary language models.\n\nUsage: tritc COMMAND [flags]\n\nCommands:\n")
	for _, cmd := range commands() {
		fmt.Fprintf(w, "  %-9s%s\n", cmd.name, cmd.summary)
	}
	fmt.Fprintf(w, "\nExample:\n  %s\n\nRun 'tritc COMMAND --help' for its flags.\n", convertCommand().example)
}

func (cmd command) printHelp(w io.Writer) {
	fmt.Fprintf(w, "Usage: %s\n\n%s.\n", strings.TrimSpace("tritc "+cmd.name+" "+cmd.synopsis), cmd.summary)
	if cmd.details != "" {
		fmt.Fprintf(w, "\n%s\n", cmd.details)
	}
	flags := flag.NewFlagSet(cmd.name, flag.ContinueOnError)
	cmd.define(flags)
	table, heading := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0), "\nFlags:\n"
	flags.VisitAll(func(f *flag.Flag) {
		value, usage := flag.UnquoteUsage(f)
		if f.DefValue != "" && f.DefValue != "false" && f.DefValue != "0" {
			usage += " (default " + f.DefValue + ")"
		}
		fmt.Fprintf(table, "%s  --%s %s\t%s\n", heading, f.Name, value, usage)
		heading = ""
	})
	_ = table.Flush() // run reports a failed write
	fmt.Fprintf(w, "\nExample:\n  %s\n", cmd.example)
}

// helpLine returns the command line that explains cmd, or all commands if cmd is zero.
func (cmd command) helpLine() string {
	if cmd.name == "" || cmd.name == "help" {
		return "tritc help"
	}
	return "tritc " + cmd.name + " --help"
}
