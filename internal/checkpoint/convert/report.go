package convert

import (
	"fmt"

	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

// Report tells a person of a conversion, a line at a time: first the warnings and notes,
// and then what was written. The lines may hold text from the checkpoint.
func (r Result) Report(opts Options, note, summary func(line string)) {
	for _, line := range r.remarks(opts) {
		note(line)
	}
	for _, line := range r.summary(opts) {
		summary(line)
	}
}

func (r Result) remarks(opts Options) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	for _, warning := range r.Warnings {
		add("warning: %s", warning)
	}
	if r.Matrices == 0 && len(opts.KeepDense) == 0 {
		add("warning: the model has no ternary projections, so every tensor is dense")
	}
	for _, name := range r.ZeroMatrices {
		add("warning: matrix %q is all zeros", name)
	}
	for _, note := range r.Notes {
		add("note: %s", note)
	}
	if r.DraftMatrices > 0 {
		add("note: %d matrices of the draft block were rounded to nine levels, which changes no token; --keep-dense 'mtp.*' keeps them exact", r.DraftMatrices)
	}
	if r.Widened > 0 {
		add("note: BF16 embeddings were widened to F32; --embed-dtype bf16 would halve them without loss, saving %s", sysmem.Text(r.Widened))
	}
	return lines
}

func (r Result) summary(opts Options) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	add("wrote %s: %d tensors, %s, %s", opts.Output, r.Tensors, TernaryCount(r.Matrices, r.Grouped), sysmem.Text(r.Size))
	if r.Bundled > 0 {
		add("bundled the tokenizer's %d files", r.Bundled)
	}
	if r.TokenizerDir != "" {
		add("wrote %s", r.TokenizerDir)
	}
	if r.Rounding.Matrices > 0 {
		total, worst := r.Rounding.Errors()
		add("rounded %d matrices: relative RMS error %.1f%%, at worst %.1f%% in %s", r.Rounding.Matrices, 100*total, 100*worst, r.Rounding.Worst)
	}
	switch rounded := r.Rounding.Matrices+r.DraftMatrices > 0; {
	case opts.Verify && rounded:
		add("verified: every tensor matches the source, once that is rounded")
	case opts.Verify:
		add("verified: every tensor matches the source")
	}
	return lines
}

// TernaryCount says how many matrices are ternary, and how many of those have scale groups.
func TernaryCount(matrices, grouped int) string {
	if grouped == 0 {
		return fmt.Sprintf("%d ternary", matrices)
	}
	return fmt.Sprintf("%d ternary (%d with scale groups)", matrices, grouped)
}
