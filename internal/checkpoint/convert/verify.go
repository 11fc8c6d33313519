package convert

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
	"github.com/tritfmt/tritfmt/internal/sys/progress"
)

// verify checks a written file as a reader would, then compares each of its
// tensors with the source. The comparison applies the rules as they are
// defined, one weight at a time, and shares no arithmetic with the encoder.
func verify(ctx context.Context, written *os.File, config []byte, entries []entry, opts *Options) error {
	opts.begin("verifying")
	var table []tritfmt.Tensor
	err := withWritten(written, func(f *tritfmt.File, mapping []byte) error {
		table = f.Tensors()
		return verifyFormat(ctx, f, mapping, config)
	})
	if err != nil {
		return err
	}
	if len(table) != len(entries) {
		return errors.New("the number of tensors differs from the source")
	}
	opts.begin("comparing")
	file, meter := checkpoint.File{Name: opts.Output, Data: written}, newMeter(ctx, entries)
	return inLanes(ctx, len(table), func(e *encoder, i int) error {
		c := comparer{source: e, file: file, table: table, meter: meter}
		return c.compare(&entries[i], table[i])
	})
}

// verifyFormat runs the library's checks.
func verifyFormat(ctx context.Context, f *tritfmt.File, mapping, config []byte) error {
	if !bytes.Equal(f.Config(), config) {
		return errors.New("the config differs from the source")
	}
	// The check can occupy every processor, and hold up the timer that releases pages.
	const releaseEvery = 4 << 20
	report, released := progress.From(ctx), int64(0)
	_, err := f.Verify(progress.With(ctx, func(done, total int64) {
		if done-released >= releaseEvery {
			releasePages(mapping)
			released = done
		}
		report(done, total)
	}))
	return err
}

type comparer struct {
	source  *encoder
	file    checkpoint.File
	table   []tritfmt.Tensor
	meter   *meter
	scratch checkpoint.Scratch
	stored  []float32
}

func (c *comparer) compare(want *entry, got tritfmt.Tensor) error {
	t := want.source
	switch {
	case got.Name != want.name || got.Type != want.dtype || !slices.Equal(got.Shape, t.Shape):
		return t.Errorf("it was written as %q, %v of shape %v", got.Name, got.Type, got.Shape)
	case want.scales.groupCols > 0:
		return c.compareGrouped(t, got)
	case got.Type == tritfmt.Trit:
		return c.compareTernary(t, got)
	}
	stored := checkpoint.Stored{File: c.file, Offset: got.Offset, Encoding: checkpoint.EncodingOf(got.Type)}
	for s := range spans(t) {
		values, err := c.read(t, s, &stored, s.start, s.len())
		if err != nil {
			return err
		}
		for i, v := range values {
			want := v * t.Scale
			if got.Type == tritfmt.BF16 {
				want = bf16.ToFloat32(bf16.FromFloat32(want))
			}
			if c.stored[i] != want {
				return mismatch(t, s.start+int64(i), c.stored[i], want)
			}
		}
	}
	return nil
}

func (c *comparer) compareTernary(t *checkpoint.Tensor, got tritfmt.Tensor) error {
	var sum float64
	exact := true
	err := c.eachRun(t, got, func(start int64, values, trits []float32) error {
		runSum, runExact := sum, exact // locals stay in registers
		for i, v := range values {
			weight := v * t.Scale
			if want := roundToTrit(weight / got.Scale); trits[i] != want {
				return mismatch(t, start+int64(i), trits[i], want)
			}
			runSum += math.Abs(float64(weight))
			runExact = runExact && trits[i]*got.Scale == weight
		}
		sum, exact = runSum, runExact
		return nil
	})
	follows := exact
	if t.Form == checkpoint.Master {
		follows = got.Scale == float32(sum/float64(t.Len()))+epsilon
	}
	if err != nil || follows {
		return err
	}
	return t.Errorf("the written scale, %v, does not follow from the source", got.Scale)
}

// compareGrouped checks that each written trit, times its written scale, is the source's weight.
func (c *comparer) compareGrouped(t *checkpoint.Tensor, got tritfmt.Tensor) error {
	i, found := slices.BinarySearchFunc(c.table, t.Name+arch.ScalesOf, func(t tritfmt.Tensor, name string) int { return strings.Compare(t.Name, name) })
	if !found || got.Scale != 1 {
		return t.Errorf("it was written without its scales")
	}
	stored := checkpoint.Stored{File: c.file, Offset: c.table[i].Offset, Encoding: checkpoint.EncodingOf(c.table[i].Type)}
	groupCols := int64(t.Shape[1] / c.table[i].Shape[1])
	groups := t.Len() / groupCols
	var scales []float32 // those from the current group on, as far as they have been read
	buffer := make([]float32, min(groups, 4096))
	return c.eachRun(t, got, func(at int64, values, trits []float32) error {
		for len(values) > 0 {
			if len(scales) == 0 {
				scales = buffer[:min(int64(len(buffer)), groups-at/groupCols)]
				if err := stored.Read(scales, at/groupCols, &c.scratch); err != nil {
					return err
				}
			}
			n, scale := min(int64(len(values)), groupCols-at%groupCols), scales[0]
			for i, want := range values[:n] {
				if weight := trits[i] * scale; weight != want {
					return mismatch(t, at+int64(i), weight, want)
				}
			}
			if values, trits, at = values[n:], trits[n:], at+n; at%groupCols == 0 {
				scales = scales[1:]
			}
		}
		return nil
	})
}

// eachRun visits a matrix in order, a row or a part of one at a time, with the
// index of the first value, the source's values and the written trits.
func (c *comparer) eachRun(t *checkpoint.Tensor, got tritfmt.Tensor, visit func(start int64, values, trits []float32) error) error {
	stored := checkpoint.Stored{File: c.file, Offset: got.Offset, Encoding: planes}
	var next int64 // counts the padding, unlike a span's start
	for s := range spans(t) {
		stride := (s.cols + beatCols - 1) / beatCols * beatCols
		values, err := c.read(t, s, &stored, next, s.rows*stride)
		if err != nil {
			return err
		}
		next += int64(s.rows * stride)
		for r := range s.rows {
			if err := visit(s.start+int64(r*s.cols), values[r*s.cols:][:s.cols], c.stored[r*stride:][:s.cols]); err != nil {
				return err
			}
		}
	}
	return nil
}

// read returns a span of the source, and leaves in c.stored the n values that
// were written from index start on.
func (c *comparer) read(t *checkpoint.Tensor, s span, stored *checkpoint.Stored, start int64, n int) ([]float32, error) {
	c.meter.add(t, int64(s.len()))
	c.stored = slices.Grow(c.stored[:0], n)[:n]
	if err := stored.Read(c.stored, start, &c.scratch); err != nil {
		return nil, err
	}
	return c.source.read(t, s)
}

func mismatch(t *checkpoint.Tensor, index int64, got, want float32) error {
	return t.Errorf("%s was written as %v, but the source gives %v", t.Position(index), got, want)
}

// roundToTrit rounds half away from zero and clamps. It is written so that it
// compiles without branches, which random weights would defeat.
func roundToTrit(v float32) float32 {
	var plus, minus int32
	if v >= 0.5 {
		plus = 1
	}
	if v <= -0.5 {
		minus = 1
	}
	return float32(plus - minus)
}

// planes decodes the beats of a .trit file.
var planes = &checkpoint.Encoding{Name: "trit", BlockLen: beatCols, BlockSize: beatBytes, Decode: func(dst []float32, src []byte) {
	trits := [4]float32{0, 1, -1, float32(math.NaN())}
	for ; len(src) > 0; dst, src = dst[beatCols:], src[beatBytes:] {
		pos, neg := binary.LittleEndian.Uint64(src), binary.LittleEndian.Uint64(src[8:])
		for k := range dst[:beatCols] {
			dst[k] = trits[pos&1|neg&1<<1]
			pos, neg = pos>>1, neg>>1
		}
	}
}}
