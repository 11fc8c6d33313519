package main

import (
	"flag"

	"github.com/tritfmt/tritfmt/cmd/tritc/internal/dump"
)

func dumpCommand() command {
	return command{
		name:     "dump",
		synopsis: "FILE",
		summary:  "Show the header, the records and the first beats as annotated hex",
		example:  "tritc dump --model bitnet.trit",
		define: func(flags *flag.FlagSet) action {
			model := modelFlag(flags)
			return func(c *console, args []string) error {
				path, err := model(args)
				if err != nil {
					return err
				}
				return dump.File(c.stdout, path)
			}
		},
	}
}
