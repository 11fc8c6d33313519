package convert

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/bf16"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/mmap"
	"github.com/tritfmt/tritfmt/internal/progress"
)

// verify checks a written file as a reader would, then compares each of its
// tensors with the source. The comparison applies the rules as they are
// defined, one weight at a time, and shares no arithmetic with the encoder.
func verify(ctx context.Context, written *os.File, model *checkpoint.Model, opts *Options) error {
	opts.begin("verifying")
	table, err := verifyFormat(ctx, written.Name(), model.Config)
	if err != nil {
		return err
	}
	if len(table) != len(model.Tensors) {
		return errors.New("the number of tensors differs from the source")
	}
	opts.begin("comparing")
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	file, meter := checkpoint.File{Name: opts.Output, Data: written}, newMeter(ctx, model.Tensors)
	var running sync.WaitGroup
	for first := range laneCount {
		running.Add(1)
		go func() {
			defer running.Done()
			c := comparer{source: newEncoder(ctx), file: file, meter: meter}
			for i := first; i < len(table) && ctx.Err() == nil; i += laneCount {
				if err := c.compare(&model.Tensors[i], table[i]); err != nil {
					stop(err)
				}
			}
		}()
	}
	running.Wait()
	return context.Cause(ctx)
}

// verifyFormat runs the library's checks and returns the tensor table.
func verifyFormat(ctx context.Context, path string, config []byte) ([]tritfmt.Tensor, error) {
	data, err := mmap.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = mmap.Close(data) }()
	f, err := tritfmt.Parse(data)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(f.Config(), config) {
		return nil, errors.New("the config differs from the source")
	}
	// Mapped pages count as resident memory, so give them back as the check goes.
	const releaseEvery = 4 << 20
	report, released := progress.From(ctx), int64(0)
	_, err = f.Verify(progress.With(ctx, func(done, total int64) {
		if done-released >= releaseEvery {
			releasePages(data)
			released = done
		}
		report(done, total)
	}))
	return f.Tensors(), err
}

type comparer struct {
	source  *encoder
	file    checkpoint.File
	meter   *meter
	scratch checkpoint.Scratch
	stored  []float32
}

func (c *comparer) compare(t *checkpoint.Tensor, got tritfmt.Tensor) error {
	if got.Name != t.Name || !slices.Equal(got.Shape, t.Shape) || (got.Type == tritfmt.Trit) != (t.Form != checkpoint.Dense) {
		return t.Errorf("it was written as %q, %v of shape %v", got.Name, got.Type, got.Shape)
	}
	if got.Type == tritfmt.Trit {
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
	stored := checkpoint.Stored{File: c.file, Offset: got.Offset, Encoding: planes}
	var sum float64
	var next int64 // counts the padding, unlike a span's start
	exact := true
	for s := range spans(t) {
		stride := (s.cols + beatCols - 1) / beatCols * beatCols
		values, err := c.read(t, s, &stored, next, s.rows*stride)
		if err != nil {
			return err
		}
		next += int64(s.rows * stride)
		for r := range s.rows {
			trits := c.stored[r*stride:][:s.cols]
			for col, v := range values[r*s.cols:][:s.cols] {
				weight := v * t.Scale
				if want := roundToTrit(weight / got.Scale); trits[col] != want {
					return mismatch(t, s.start+int64(r*s.cols+col), trits[col], want)
				}
				sum += math.Abs(float64(weight))
				exact = exact && trits[col]*got.Scale == weight
			}
		}
	}
	isAbsmean := got.Scale == float32(sum/float64(t.Len()))+epsilon
	mayBeAbsmean := t.Form == checkpoint.Master || t.Form == checkpoint.ScaledOrMaster
	if isAbsmean && mayBeAbsmean || exact && t.Form != checkpoint.Master {
		return nil
	}
	return t.Errorf("the written scale, %v, does not follow from the source", got.Scale)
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
