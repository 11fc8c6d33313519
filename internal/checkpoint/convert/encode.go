package convert

import (
	"cmp"
	"context"
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
)

// spanLen is how many values are handled at once: few enough to stay in cache.
const spanLen = 64 << 10

// A span is a run of a tensor's values that encodes on its own: whole rows, or
// whole beats of a very wide row. A dense tensor counts as one row.
type span struct {
	start      int64
	rows, cols int
}

func (s span) len() int { return s.rows * s.cols }

func spans(t *checkpoint.Tensor) iter.Seq[span] {
	return func(yield func(span) bool) {
		total := t.Len()
		cols := total
		if t.Form != checkpoint.Dense {
			cols = int64(t.Shape[1])
		}
		for start := int64(0); start < total; {
			s := span{start: start, rows: 1, cols: int(min(spanLen, cols-start%cols))}
			if cols < spanLen {
				s.rows = int(min(spanLen, total-start) / cols)
			}
			if !yield(s) {
				return
			}
			start += int64(s.len())
		}
	}
}

// An encoder turns tensors into their .trit bytes, on one goroutine.
type encoder struct {
	ctx     context.Context
	scratch checkpoint.Scratch
	values  []float32
	census  *census // made when first needed
}

func newEncoder(ctx context.Context) *encoder { return &encoder{ctx: ctx} }

// plainBF16 reports whether readRaw gives the tensor's values as BF16. Master
// checkpoints are stored so, and are large enough to deserve loops of their own.
func plainBF16(t *checkpoint.Tensor) bool {
	stored, inOrder := t.Values.(*checkpoint.Stored)
	return inOrder && stored.Encoding == checkpoint.BF16
}

func (e *encoder) readRaw(t *checkpoint.Tensor, s span) ([]byte, error) {
	if err := e.ctx.Err(); err != nil {
		return nil, err
	}
	return t.Values.Storage().Blocks(s.start, s.len(), &e.scratch)
}

// read returns a span's values, which are valid until the next read.
func (e *encoder) read(t *checkpoint.Tensor, s span) ([]float32, error) {
	if err := e.ctx.Err(); err != nil {
		return nil, err
	}
	e.values = slices.Grow(e.values[:0], s.len())[:s.len()]
	return e.values, t.Values.Read(e.values, s.start, &e.scratch)
}

func (e *encoder) readFinite(t *checkpoint.Tensor, s span) ([]float32, error) {
	values, err := e.read(t, s)
	if err != nil {
		return nil, err
	}
	return values, checkFinite(t, s.start, values)
}

// checkFinite refuses a NaN or an infinity among a tensor's values from index start on.
func checkFinite(t *checkpoint.Tensor, start int64, values []float32) error {
	for i, v := range values {
		if math.Float32bits(v)&magnitudeMask >= infinityBits {
			return t.Invalid(start+int64(i), v)
		}
	}
	return nil
}

// appendTernary appends the beats of a span. Values of any form but Trits were
// checked when their scales were found.
func (e *encoder) appendTernary(dst []byte, t *checkpoint.Tensor, s span, threshold uint32) ([]byte, error) {
	if storedAsBeats(t) && t.Form == checkpoint.Scaled {
		beats, err := t.Values.Storage().Beats(s.start/beatCols, s.len()/beatCols, &e.scratch)
		for _, b := range beats {
			dst = appendBeat(dst, b.Plus|b.Minus, b.Minus)
		}
		return dst, cmp.Or(err, e.ctx.Err())
	}
	if plainBF16(t) && t.Form != checkpoint.Trits {
		raw, err := e.readRaw(t, s)
		if err != nil {
			return nil, err
		}
		for row := range slices.Chunk(raw, 2*s.cols) {
			dst = appendRowBF16(dst, row, threshold)
		}
		return dst, nil
	}
	values, err := e.read(t, s)
	if err != nil {
		return nil, err
	}
	if t.Form == checkpoint.Trits {
		if err := checkTrits(t, s, values); err != nil {
			return nil, err
		}
	}
	for row := range slices.Chunk(values, s.cols) {
		dst = appendRow(dst, row, threshold)
	}
	return dst, nil
}

func checkTrits(t *checkpoint.Tensor, s span, values []float32) error {
	for i, v := range values {
		switch m := math.Float32bits(v) & magnitudeMask; {
		case min(m, m^oneBits) == 0:
		case m >= infinityBits:
			return t.Invalid(s.start+int64(i), v)
		default:
			return t.Errorf("it has a separate scale, so it must hold -1, 0 and +1, but has %v at %s", v, t.Position(s.start+int64(i)))
		}
	}
	return nil
}

// appendDense appends a span's weights as F32 or BF16.
func (e *encoder) appendDense(dst []byte, t *checkpoint.Tensor, s span, dtype tritfmt.DType) ([]byte, error) {
	values, err := e.readFinite(t, s)
	if err != nil {
		return nil, err
	}
	if t.Scale != 1 {
		for i := range values {
			values[i] *= t.Scale
		}
	}
	if dtype == tritfmt.F32 {
		for _, v := range values {
			dst = binary.LittleEndian.AppendUint32(dst, math.Float32bits(v))
		}
		return dst, nil
	}
	for i, v := range values {
		rounded := bf16.FromFloat32(v)
		if rounded&(magnitudeMask>>16) == infinityBits>>16 {
			return nil, t.Errorf("%v at %s is too large for BF16; use --embed-dtype f32", v, t.Position(s.start+int64(i)))
		}
		dst = binary.LittleEndian.AppendUint16(dst, rounded)
	}
	return dst, nil
}
