package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
)

func verifyCommand() command {
	return command{
		name:     "verify",
		synopsis: "[--json] FILE",
		summary:  "Check a file's header, its bit planes, its scales and its hash",
		example:  "tritc verify --model bitnet.trit",
		define: func(flags *flag.FlagSet) action {
			asJSON := jsonFlag(flags)
			return modelAction(flags, func(c *console, path string, f *tritfmt.File) error {
				report, err := c.verify(f)
				if err != nil {
					return err
				}
				grouped := arch.GroupedNames(f.Tensors())
				for _, name := range grouped {
					if _, err := f.Grouped(name); err != nil {
						return err
					}
				}
				if _, err := bundle.Inside(f); err != nil {
					return fmt.Errorf("%s: %w", path, err)
				}
				c.warnZeroMatrices(report.ZeroMatrices)
				printReport(c, path, report, len(grouped), *asJSON)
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

func printReport(c *console, path string, r tritfmt.Report, grouped int, asJSON bool) {
	weights := r.Plus + r.Zero + r.Minus
	if asJSON {
		fields := map[string]any{
			"file": path, "tensors": r.Tensors, "matrices": r.Matrices, "weights": weights,
			"plus": r.Plus, "zero": r.Zero, "minus": r.Minus, "zero_share": r.ZeroShare(),
			"zero_matrices": append([]string{}, r.ZeroMatrices...), "hash": r.Hash,
		}
		if grouped > 0 {
			fields["grouped"] = grouped
		}
		fmt.Fprintln(c.stdout, toJSON(fields))
		return
	}
	fmt.Fprintf(c.stdout, "%s: ok\n", printable(path))
	fmt.Fprintf(c.stdout, "tensors  %d, %s\n", r.Tensors, convert.TernaryCount(r.Matrices, grouped))
	fmt.Fprintf(c.stdout, "weights  %d: %d plus, %d zero, %d minus\n", weights, r.Plus, r.Zero, r.Minus)
	fmt.Fprintf(c.stdout, "zeros    %.2f%%\n", 100*r.ZeroShare())
	fmt.Fprintf(c.stdout, "hash     %s\n", r.Hash)
}
