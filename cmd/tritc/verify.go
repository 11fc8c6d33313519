package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/tritfmt/tritfmt"
)

func verifyCommand() command {
	return command{
		name:     "verify",
		synopsis: "[--json] FILE",
		summary:  "Check a file's header, its bit planes and its hash",
		example:  "tritc verify --model bitnet.trit",
		define: func(flags *flag.FlagSet) action {
			asJSON := jsonFlag(flags)
			return modelAction(flags, func(c *console, path string, f *tritfmt.File) error {
				report, err := c.verify(f)
				if err != nil {
					return err
				}
				c.warnZeroMatrices(report.ZeroMatrices)
				printReport(c, path, report, *asJSON)
				return nil
			})
		},
	}
}

// verify runs File.Verify under a progress bar.
func (c *console) verify(f *tritfmt.File) (tritfmt.Report, error) {
	ctx, bar := c.withBar(context.Background())
	bar.begin("verifying")
	defer bar.clear()
	return f.Verify(ctx)
}

func printReport(c *console, path string, r tritfmt.Report, asJSON bool) {
	weights := r.Plus + r.Zero + r.Minus
	if asJSON {
		fmt.Fprintln(c.stdout, toJSON(map[string]any{
			"file": path, "tensors": r.Tensors, "matrices": r.Matrices, "weights": weights,
			"plus": r.Plus, "zero": r.Zero, "minus": r.Minus, "zero_share": r.ZeroShare(),
			"zero_matrices": append([]string{}, r.ZeroMatrices...), "hash": r.Hash,
		}))
		return
	}
	fmt.Fprintf(c.stdout, "%s: ok\n", printable(path))
	fmt.Fprintf(c.stdout, "tensors  %d, %d ternary\n", r.Tensors, r.Matrices)
	fmt.Fprintf(c.stdout, "weights  %d: %d plus, %d zero, %d minus\n", weights, r.Plus, r.Zero, r.Minus)
	fmt.Fprintf(c.stdout, "zeros    %.2f%%\n", 100*r.ZeroShare())
	fmt.Fprintf(c.stdout, "hash     %s\n", r.Hash)
}
