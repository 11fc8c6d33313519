package convert

import (
	"context"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
)

// An entry is one tensor of the output.
type entry struct {
	name   string
	dtype  tritfmt.DType
	source *checkpoint.Tensor
	scales scaling // of a source that is Scaled

	nearlyTernary bool // of a source that was not marked as Master, and is rounded as one
}

// plan returns the output's tensors, in the order that they are written.
func plan(ctx context.Context, model *checkpoint.Model, opts *Options) ([]entry, error) {
	// Nearly every tensor of a mixture gets a second entry, and growing so long a list would double it.
	entries := make([]entry, len(model.Tensors), 2*len(model.Tensors))
	for i := range model.Tensors {
		t := &model.Tensors[i]
		entries[i] = entry{name: t.Name, dtype: tritfmt.Trit, source: t}
		if _, isPart := arch.MatrixOf(t.Name); isPart || strings.HasPrefix(t.Name, bundle.Prefix) {
			return nil, t.Errorf("in a .trit file, that name stands for a part of a matrix or of the tokenizer; rename the tensor")
		}
	}
	if err := survey(ctx, model, entries, opts); err != nil {
		return nil, err
	}
	for i := range entries {
		if t := entries[i].source; t.Form == checkpoint.Rounded {
			coarse, fine := roundedEntries(t)
			entries[i] = coarse
			entries = append(entries, fine)
		}
	}
	for i := range entries {
		if e := entries[i]; e.scales.groupCols > 0 {
			entries[i].name = e.name + arch.TritsOf
			entries = append(entries, scalesEntry(e))
		}
	}
	if opts.Bundle {
		for name, contents := range model.Tokenizer {
			entries = append(entries, bundledEntry(name, contents))
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	return entries, nil
}

// scalesEntry returns the dense tensor that goes with the trits of a matrix with scale groups.
func scalesEntry(matrix entry) entry {
	t, groupCols := matrix.source, matrix.scales.groupCols
	magnitudes, stride := magnitudesOf(t)
	return entry{name: t.Name + arch.ScalesOf, dtype: narrowest(matrix.scales.fitBF16), source: &checkpoint.Tensor{
		Name: t.Name, Shape: []int{t.Shape[0], t.Shape[1] / groupCols}, Scale: 1,
		Values: groupScales{magnitudes, int64(groupCols / stride)},
	}}
}

func narrowest(fitsBF16 bool) tritfmt.DType {
	if fitsBF16 {
		return tritfmt.BF16
	}
	return tritfmt.F32
}

// groupScales are the scales of Scaled values, one for every groupLen of them:
// the magnitude of the first that is not zero, or else zero.
type groupScales struct {
	checkpoint.Values
	groupLen int64
}

func (g groupScales) Read(dst []float32, start int64, scratch *checkpoint.Scratch) error {
	clear(dst)
	total := int64(len(dst)) * g.groupLen
	buffer := make([]float32, min(total, spanLen))
	for done := int64(0); done < total; done += int64(len(buffer)) {
		values := buffer[:min(int64(len(buffer)), total-done)]
		if err := g.Values.Read(values, start*g.groupLen+done, scratch); err != nil {
			return err
		}
		for at := done; len(values) > 0; {
			n := min(int64(len(values)), g.groupLen-at%g.groupLen)
			for scale, i := &dst[at/g.groupLen], int64(0); *scale == 0 && i < n; i++ {
				*scale = magnitude(values[i])
			}
			values, at = values[n:], at+n
		}
	}
	return nil
}

func bundledEntry(name string, contents []byte) entry {
	elements := bundle.Pack(contents)
	return entry{name: bundle.Prefix + name, dtype: tritfmt.BF16, source: &checkpoint.Tensor{
		Name: bundle.Prefix + name, Shape: []int{len(elements) / 2}, Scale: 1,
		Values: &checkpoint.Stored{File: checkpoint.FromBytes(name, elements), Encoding: checkpoint.BF16},
	}}
}
