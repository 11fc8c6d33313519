// Package stats measures the trits and scales of a file's matrices, and draws them.
package stats

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/sys/progress"
)

// A Matrix is what one ternary matrix holds, or the same matrix of all of a layer's experts.
type Matrix struct {
	Name  string `json:"name"`
	Minus int64  `json:"minus"`
	Zero  int64  `json:"zero"`
	Plus  int64  `json:"plus"`

	// The groups of zeros, whose scale is 0, are left out of these three.
	MinScale  float32 `json:"min_scale"`
	MeanScale float32 `json:"mean_scale"`
	MaxScale  float32 `json:"max_scale"`
	GroupCols int     `json:"group_cols"` // 0 if the matrix has one scale

	Experts int `json:"experts,omitempty"`
}

// Shares returns the fractions of the weights that are -1, 0 and +1.
func (m Matrix) Shares() (minus, zero, plus float64) {
	total := float64(max(1, m.Minus+m.Zero+m.Plus))
	return float64(m.Minus) / total, float64(m.Zero) / total, float64(m.Plus) / total
}

// ScaleText describes the scales in words.
func (m Matrix) ScaleText() string {
	spread := fmt.Sprintf("%.4g, from %.4g to %.4g", m.MeanScale, m.MinScale, m.MaxScale)
	switch {
	case m.GroupCols > 0:
		return fmt.Sprintf("%s, one per %d", spread, m.GroupCols)
	case m.Experts > 0:
		return spread + ", one per expert"
	}
	return fmt.Sprintf("%.4g", m.MeanScale)
}

// Measure reads and checks every ternary matrix. The result is in order of
// layer and then name, with the matrices outside the layers first.
func Measure(ctx context.Context, f *tritfmt.File) ([]Matrix, error) {
	tensors, pairs := f.Tensors(), make(map[string]*tritfmt.Grouped)
	for _, name := range arch.GroupedNames(tensors) {
		var err error
		if pairs[name+arch.TritsOf], err = f.Grouped(name); err != nil {
			return nil, err
		}
	}
	tensors = slices.DeleteFunc(tensors, func(t tritfmt.Tensor) bool { return t.Type != tritfmt.Trit })
	var done, total int64
	for _, t := range tensors {
		total += t.Size
	}
	matrices := make([]Matrix, len(tensors))
	for i, t := range tensors {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		m := &matrices[i]
		m.Name, m.MinScale, m.MeanScale, m.MaxScale = t.Name, t.Scale, t.Scale, t.Scale
		if pair := pairs[t.Name]; pair != nil {
			m.Name, m.GroupCols = strings.TrimSuffix(t.Name, arch.TritsOf), pair.GroupCols()
			m.measureScales(pair.Scales())
		}
		trits, err := f.Matrix(t.Name)
		if err == nil {
			err = m.countTrits(trits)
		}
		if err != nil {
			return nil, err
		}
		done += t.Size
		progress.From(ctx)(done, total)
	}
	matrices = mergeExperts(matrices)
	slices.SortStableFunc(matrices, byPlace)
	return matrices, nil
}

// mergeExperts replaces the matrices of experts with one for each layer and module.
func mergeExperts(matrices []Matrix) []Matrix {
	stacks := make(map[string][]Matrix)
	matrices = slices.DeleteFunc(matrices, func(m Matrix) bool {
		name, isExpert := arch.AnyExpert(m.Name)
		if isExpert {
			stacks[name] = append(stacks[name], m)
		}
		return isExpert
	})
	for _, name := range slices.Sorted(maps.Keys(stacks)) {
		matrices = append(matrices, merged(name, stacks[name]))
	}
	return matrices
}

// merged has the mean of the experts' mean scales, and the narrowest of their groups.
func merged(name string, experts []Matrix) Matrix {
	all := Matrix{Name: name, Experts: len(experts)}
	var sum, count float64
	for _, m := range experts {
		all.Minus += m.Minus
		all.Zero += m.Zero
		all.Plus += m.Plus
		if m.Minus+m.Plus == 0 { // its scale means nothing
			continue
		}
		all.MinScale = min(cmp.Or(all.MinScale, m.MinScale), m.MinScale)
		all.MaxScale = max(all.MaxScale, m.MaxScale)
		if m.GroupCols > 0 {
			all.GroupCols = min(cmp.Or(all.GroupCols, m.GroupCols), m.GroupCols)
		}
		sum += float64(m.MeanScale)
		count++
	}
	all.MeanScale = float32(sum / max(count, 1))
	return all
}

func (m *Matrix) countTrits(trits *tritfmt.Matrix) error {
	if err := trits.Verify(); err != nil {
		return err
	}
	for beats := trits.Bytes(); len(beats) > 0; beats = beats[16:] {
		m.Plus += int64(bits.OnesCount64(binary.LittleEndian.Uint64(beats)))
		m.Minus += int64(bits.OnesCount64(binary.LittleEndian.Uint64(beats[8:])))
	}
	m.Zero = int64(trits.Rows())*int64(trits.Cols()) - m.Plus - m.Minus
	return nil
}

func (m *Matrix) measureScales(scales *tritfmt.Dense) {
	m.MinScale, m.MaxScale = 0, 0
	var sum, count float64
	row := make([]float32, scales.Cols()) // a matrix's width is bounded
	for r := range scales.Rows() {
		scales.Row(row, r)
		for _, scale := range row {
			if scale == 0 {
				continue
			}
			if count == 0 || scale < m.MinScale {
				m.MinScale = scale
			}
			m.MaxScale, sum, count = max(m.MaxScale, scale), sum+float64(scale), count+1
		}
	}
	m.MeanScale = float32(sum / max(count, 1))
}

// place returns the layer that a matrix is in, or -1, and the rest of its module's name.
func place(name string) (layer int, module string) {
	module = strings.TrimSuffix(name, ".weight")
	for part, rest, more := strings.Cut(module, "."); more; part, rest, more = strings.Cut(rest, ".") {
		if part != "" && len(part) < 10 && strings.Trim(part, "0123456789") == "" {
			layer, _ = strconv.Atoi(part) // nine digits always fit
			return layer, rest
		}
	}
	return -1, module
}

func byPlace(a, b Matrix) int {
	layerA, moduleA := place(a.Name)
	layerB, moduleB := place(b.Name)
	return cmp.Or(cmp.Compare(layerA, layerB), strings.Compare(moduleA, moduleB))
}
