package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/cmd/tritc/internal/diff"
)

func diffCommand() command {
	return command{
		name:     "diff",
		synopsis: "[--json] A B",
		summary:  "Compare two files tensor by tensor",
		details:  "The exit status is 0 only if both are valid and have the same config and weights.",
		example:  "tritc diff from-master.trit from-packed.trit",
		define: func(flags *flag.FlagSet) action {
			asJSON := jsonFlag(flags)
			return func(c *console, args []string) error {
				if len(args) != 2 {
					return usagef("name two .trit files")
				}
				// Two tables of a million tensors fit 1 GiB only if the heap may not double.
				defer debug.SetGCPercent(debug.SetGCPercent(25))
				p := diffPrinter{out: bufio.NewWriter(c.stdout), pathA: args[0], pathB: args[1], asJSON: *asJSON}
				return withFile(modelPath(p.pathA), func(a *tritfmt.File) error {
					return withFile(modelPath(p.pathB), func(b *tritfmt.File) error { return p.compare(a, b) })
				})
			}
		},
	}
}

// A diffPrinter prints differences as they are found, since there may be millions.
type diffPrinter struct {
	out          *bufio.Writer
	pathA, pathB string
	asJSON       bool
	differing    int
}

func (p *diffPrinter) compare(a, b *tritfmt.File) error {
	if p.asJSON {
		fmt.Fprint(p.out, `{"differences":[`)
	}
	sameTensors, err := diff.Tensors(context.Background(), a, b, p.print)
	if err != nil {
		return err
	}
	sameConfig, keys := diff.Configs(a.Config(), b.Config())
	same := sameConfig && p.differing == 0
	if p.asJSON {
		summary := toJSON(map[string]any{"same": same, "same_tensors": sameTensors, "same_config": sameConfig, "config_keys": append([]string{}, keys...)})
		fmt.Fprintf(p.out, "],\n%s\n", strings.TrimPrefix(summary, "{"))
	} else {
		if !sameConfig {
			fmt.Fprintf(p.out, "config differs: %s\n", cmp.Or(printable(strings.Join(keys, ", ")), "not the same bytes"))
		}
		fmt.Fprintf(p.out, "tensors: %d identical, %d different\n", sameTensors, p.differing)
	}
	if err := p.out.Flush(); err != nil || same {
		return err
	}
	return errors.New("the files do not hold the same model")
}

func (p *diffPrinter) print(d diff.Difference) {
	p.differing++
	if !p.asJSON {
		fmt.Fprintln(p.out, printable(d.Name+": "+p.describe(d)))
		return
	}
	if p.differing > 1 {
		fmt.Fprint(p.out, ",")
	}
	fmt.Fprint(p.out, "\n", toJSON(struct {
		Name     string      `json:"name"`
		Kind     diff.Kind   `json:"kind"`
		A        *tensorJSON `json:"a"`
		B        *tensorJSON `json:"b"`
		Changed  int64       `json:"changed"`
		Values   int64       `json:"values"`
		MaxError float64     `json:"max_error"`
	}{d.Name, d.Kind, newTensorJSON(d.A), newTensorJSON(d.B), d.Changed, d.Values, d.MaxError}))
}

func (p *diffPrinter) describe(d diff.Difference) string {
	switch d.Kind {
	case diff.OnlyInA:
		return "missing from " + p.pathB
	case diff.OnlyInB:
		return "missing from " + p.pathA
	case diff.Shape:
		return fmt.Sprintf("shape %s vs %s", shapeText(d.A.Shape), shapeText(d.B.Shape))
	case diff.Type:
		return fmt.Sprintf("type %v vs %v", d.A.Type, d.B.Type)
	case diff.Bundled:
		return "the contents differ"
	case diff.Dense, diff.Grouped:
		return fmt.Sprintf("%d of %d values differ, largest error %.6g", d.Changed, d.Values, d.MaxError)
	}
	text := fmt.Sprintf("%d of %d trits differ (%.3g%%)", d.Changed, d.Values, 100*float64(d.Changed)/float64(d.Values))
	if d.A.Scale != d.B.Scale {
		text += fmt.Sprintf(", scale %v vs %v", d.A.Scale, d.B.Scale)
	}
	return text
}
