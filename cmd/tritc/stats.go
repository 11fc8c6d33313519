package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/cmd/tritc/internal/stats"
	"github.com/tritfmt/tritfmt/internal/sys/atomicfile"
)

// measure reads every matrix under a progress bar, and draws the result into plotPath unless that is empty.
func (c *console) measure(f *tritfmt.File, path, plotPath string) ([]stats.Matrix, error) {
	model, _ := os.Stat(path)
	if plot, err := os.Stat(plotPath); err == nil && os.SameFile(model, plot) {
		return nil, fmt.Errorf("%s: the plot would replace the model; choose another name", plotPath)
	}
	ctx, bar := c.withBar(context.Background())
	bar.begin("counting")
	matrices, err := stats.Measure(ctx, f)
	bar.clear()
	if err != nil || plotPath == "" {
		return matrices, err
	}
	picture, err := stats.Plot(filepath.Base(path), matrices)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	file, err := atomicfile.Create(plotPath)
	if err != nil {
		return nil, err
	}
	defer file.Discard()
	if _, err := file.Write(picture); err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", plotPath, err)
	}
	return matrices, file.Commit()
}

func printStats(w io.Writer, matrices []stats.Matrix, width int) {
	fmt.Fprintf(w, "\n%-*s  %6s  %6s  %6s  %s\n", width, "matrix", "-1", "0", "+1", "scale")
	printShares := func(m stats.Matrix) {
		minus, zero, plus := m.Shares()
		fmt.Fprintf(w, "%-*s  %5.1f%%  %5.1f%%  %5.1f%%", width, printable(m.Name), 100*minus, 100*zero, 100*plus)
	}
	all := stats.Matrix{Name: "all"}
	for _, m := range matrices {
		printShares(m)
		fmt.Fprintf(w, "  %s\n", m.ScaleText())
		all.Minus, all.Zero, all.Plus = all.Minus+m.Minus, all.Zero+m.Zero, all.Plus+m.Plus
	}
	printShares(all)
	fmt.Fprintln(w)
}
