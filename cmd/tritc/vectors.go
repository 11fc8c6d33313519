package main

import (
	"flag"
	"fmt"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/cmd/tritc/internal/vectors"
)

func vectorsCommand() command {
	return command{
		name:     "vectors",
		synopsis: "--model FILE --tensor NAME --output DIR [--seed N]",
		summary:  "Write one matrix as test vectors for the tritcore RTL, with a testbench",
		details: "x.hex is a random vector, w.hex the matrix and y.hex their sums, a stream word a line for $readmemh.\n" +
			"The module tb, in tb.sv, runs them through tritcore with stalls and prints PASS or FAIL. In DIR:\n" +
			"  iverilog -g2012 -s tb tb.sv path/to/hdl/rtl/*.sv && vvp -n a.out",
		example: "tritc vectors --model bitnet.trit --tensor model.layers.0.self_attn.k_proj.weight --output k_proj",
		define: func(flags *flag.FlagSet) action {
			tensor := flags.String("tensor", "", "the `NAME` of a ternary tensor, as tritc info lists it")
			output := flags.String("output", "", "the `DIR` to write into")
			seed := flags.Uint64("seed", 1, "the vector's seed `N`")
			write := modelAction(flags, func(c *console, _ string, f *tritfmt.File) error {
				set, err := vectors.New(f, *tensor, *seed)
				if err != nil {
					return err
				}
				ctx, stop := c.interruptible()
				defer stop()
				if err := set.Write(ctx, *output); err != nil {
					return err
				}
				fmt.Fprintf(c.stdout, "wrote x.hex, w.hex, y.hex and tb.sv for a %s matrix to %s\n", shapeText([]int{set.Rows, set.Cols}), printable(*output))
				return nil
			})
			return func(c *console, args []string) error {
				if *tensor == "" || *output == "" {
					return usagef("both --tensor and --output are required")
				}
				return write(c, args)
			}
		},
	}
}
