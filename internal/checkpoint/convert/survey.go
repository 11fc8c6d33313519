package convert

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// markMaster is the advice for floats that may be master weights.
const markMaster = `if they are BitNet master weights, mark them in config.json with "quantization_config": ` +
	`{"quant_method": "bitnet", "linear_class": "autobitlinear", "quantization_mode": "online"}`

var (
	errNotTernary = errors.New("its values are not a scale times -1, 0 and +1, and rounding an ordinary model turns it into noise; " +
		markMaster + "; or pass --force to round them anyway, or --keep-dense '*' to leave them as they are")
	errNarrowGroups = errors.New("the matrix has several scales, in groups that are neither whole rows nor equal multiples of 64 columns; " +
		"pass --keep-dense to store it unquantised")
)

// A scaling says which scales turn a matrix's trits into its values.
type scaling struct {
	single    float32 // the scale of every value, if they share one; 0 if all are zero
	groupCols int     // otherwise, the width of the groups that share one
	fitBF16   bool    // whether BF16 holds every scale exactly
}

// survey settles each entry's form, type and scaling, by reading the tensors
// whose headers leave those open. Ordinary floats show what they are at once.
func survey(ctx context.Context, model *checkpoint.Model, entries []entry, opts *Options) error {
	opts.begin("reading")
	declared := make([]checkpoint.Form, len(entries))
	meter := newMeter(ctx, entries)
	err := inLanes(ctx, len(entries), func(e *encoder, i int) error {
		t := entries[i].source
		declared[i] = t.Form
		defer meter.add(t, t.Len())
		return e.settle(&entries[i], opts)
	})
	if err != nil {
		return err
	}
	unmarked, merged := 0, 0
	for i, e := range entries {
		switch t := e.source; {
		case e.nearlyTernary:
			merged++
		case declared[i] == checkpoint.ScaledOrMaster && t.Form == checkpoint.Master && !opts.Force:
			unmarked++
		case declared[i] == checkpoint.ScaledOrDense && t.Form == checkpoint.Dense && projectionName.MatchString(t.Name):
			model.Warnf("tensor %q is %s and not ternary, so it stays dense", t.Name, t.Values.Storage().Encoding.Name)
		}
	}
	if merged > 0 {
		model.Warnf("%d matrices were rounded to trits, but were %s; %s", merged, nearlyTernary, mergedRemedy)
	}
	if unmarked > 0 {
		model.Warnf("%d float matrices were rounded to trits, which harms a model that was not trained for it; %s; otherwise pass --keep-dense '*'",
			unmarked, markMaster)
	}
	return nil
}

func (e *encoder) settle(out *entry, opts *Options) (err error) {
	t := out.source
	if t.Form == checkpoint.Scaled || t.Form == checkpoint.ScaledOrMaster || t.Form == checkpoint.ScaledOrDense || t.Form == checkpoint.ScaledOrRounded {
		out.scales, err = e.findScaling(t)
		inexact := errors.Is(err, errNotTernary) || errors.Is(err, errNarrowGroups)
		// Zeros are no sign of a ternary model: untrained embeddings may be all zero.
		blank := err == nil && out.scales.single == 0 && out.scales.groupCols == 0 && !projectionName.MatchString(t.Name)
		switch {
		case t.Form == checkpoint.ScaledOrRounded && inexact && t.Shape[1]%beatCols == 0:
			t.Form = checkpoint.Rounded
		case t.Form == checkpoint.ScaledOrRounded && inexact, t.Form == checkpoint.ScaledOrDense && (inexact || blank):
			t.Form = checkpoint.Dense
		case t.Form == checkpoint.ScaledOrMaster && errors.Is(err, errNotTernary):
			t.Form = checkpoint.Master
			out.nearlyTernary = e.isNearlyTernary(t)
		case errors.Is(err, errNotTernary) && e.isNearlyTernary(t):
			return t.Errorf("its values are %s; %s", nearlyTernary, mergedRemedy)
		case err != nil:
			return err
		default:
			t.Form = checkpoint.Scaled
		}
	}
	switch {
	case t.Form != checkpoint.Dense:
	case len(t.Shape) != 2:
		out.dtype = tritfmt.F32
	case opts.EmbedType != tritfmt.BF16 && opts.NarrowIfExact, opts.EmbedType == tritfmt.BF16 && isRouter(t.Name):
		exact, err := e.fitsBF16(t)
		out.dtype = narrowest(exact)
		return err
	default:
		out.dtype = narrowest(opts.EmbedType == tritfmt.BF16)
	}
	return nil
}

// belowBF16 covers the bits of a float32 that BF16 drops.
const belowBF16 = 1<<16 - 1

func (e *encoder) fitsBF16(t *checkpoint.Tensor) (bool, error) {
	if t.Values.Storage().Encoding == checkpoint.BF16 && t.Scale == 1 {
		return true, nil
	}
	for s := range spans(t) {
		values, err := e.read(t, s)
		if err != nil || slices.ContainsFunc(values, func(v float32) bool { return math.Float32bits(v*t.Scale)&belowBF16 != 0 }) {
			return false, err
		}
	}
	return true, nil
}

// findScaling returns the widest groups in which a matrix's non-zero values
// share a magnitude. A zero fits any scale, so the result depends on the values
// alone, and not on the blocks that some file kept them in.
//
// If no groups fit, the error tells a matrix with scales of another layout,
// whose magnitude seldom changes, from ordinary floats.
func (e *encoder) findScaling(t *checkpoint.Tensor) (scaling, error) {
	const minMeanRun = 8
	widths := groupWidths(t.Shape[1])
	if t.Shape[1] < minMeanRun && !storedAsTrits(t) {
		widths = nil // any floats fit a scale for each row, if the rows are short enough
	}
	var current, seen uint32   // the latest magnitude, and the bits of all so far
	var nonZero, changes int64 // values, and changes of magnitude between them
	var latest int64           // the index of the last non-zero value before this span
	magnitudes := *t
	var stride int
	magnitudes.Values, stride = magnitudesOf(t)
	magnitudes.Shape = []int{t.Shape[0], t.Shape[1] / stride}
	for span := range spans(&magnitudes) {
		values, err := e.read(&magnitudes, span)
		if err != nil {
			return scaling{}, err
		}
		lastNonZero := func(before int) int64 {
			for i := before - 1; i >= 0; i-- {
				if values[i] != 0 {
					return (span.start + int64(i)) * int64(stride)
				}
			}
			return latest
		}
		for i := 0; ; i++ {
			run, count := runOf(current, values[i:])
			nonZero += int64(count)
			if i += run; i == len(values) {
				break
			}
			m, index := math.Float32bits(values[i])&magnitudeMask, (span.start+int64(i))*int64(stride)
			if m >= infinityBits {
				return scaling{}, e.findInvalid(t, index, stride)
			}
			if current != 0 {
				previous := lastNonZero(i)
				widths = slices.DeleteFunc(widths, func(width int64) bool { return index-index%width <= previous })
				changes++
			}
			current, seen, nonZero = m, seen|m, nonZero+1
		}
		latest = lastNonZero(len(values))
		if len(widths) == 0 && changes*minMeanRun > nonZero && !storedAsTrits(t) {
			return scaling{}, t.Errorf("%w", errNotTernary)
		}
	}
	switch {
	case changes == 0:
		return scaling{single: math.Float32frombits(current)}, nil
	case len(widths) == 0:
		return scaling{}, t.Errorf("%w", errNarrowGroups)
	}
	return scaling{groupCols: int(slices.Max(widths)), fitBF16: seen&belowBF16 == 0}, nil
}

// findInvalid returns the error for the first of n values that is not finite.
func (e *encoder) findInvalid(t *checkpoint.Tensor, start int64, n int) error {
	_, err := e.readFinite(t, span{start: start, rows: 1, cols: n})
	return cmp.Or(err, t.Errorf("the file changed while it was being read"))
}

// runOf returns how many leading values are zero or have a magnitude, and how many have it.
func runOf(magnitude uint32, values []float32) (length, nonZero int) {
	for i, v := range values {
		m := math.Float32bits(v) & magnitudeMask
		if min(m, m^magnitude) != 0 {
			return i, nonZero
		}
		nonZero += int((m + magnitudeMask) >> 31)
	}
	return len(values), nonZero
}

// groupWidths returns the widths that a group may have: a row, or whole beats that divide it.
func groupWidths(cols int) []int64 {
	if cols%beatCols != 0 {
		return []int64{int64(cols)}
	}
	var widths []int64
	for beats, n := cols/beatCols, 1; n*n <= beats; n++ {
		if beats%n == 0 {
			widths = append(widths, int64(n*beatCols), int64(cols/n))
		}
	}
	return widths
}
