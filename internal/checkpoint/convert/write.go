package convert

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
)

// Each of a few lanes encodes one tensor at a time, ahead of the writer. These
// figures bound the memory, and none depends on the model or the machine.
const (
	lanePieces  = 12
	pieceTarget = 256 << 10 // a piece is sent once it has this many bytes
)

// A piece is the next part of a tensor, or the error that ended it.
type piece struct {
	data   []byte
	values int64 // how many of the tensor's values data holds
	rounding
	last bool
	err  error
}

// A lane carries pieces to the writer and their buffers back.
type lane struct {
	pieces chan piece
	free   chan []byte
}

// write encodes the entries into dst.
func write(ctx context.Context, dst io.WriteSeeker, config []byte, entries []entry, opts *Options) (Result, error) {
	table, result := describe(entries)
	w, err := tritfmt.NewWriter(dst, config, table)
	if err != nil {
		return result, fmt.Errorf("%s: %w", opts.Input, err)
	}

	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var lanes [laneCount]lane
	for first := range lanes {
		lanes[first] = lane{pieces: make(chan piece, lanePieces), free: emptyBuffers(lanePieces)}
		running.Add(1)
		go func() {
			defer running.Done()
			e := newEncoder(ctx)
			for i := first; i < len(entries) && ctx.Err() == nil; i += laneCount {
				lanes[first].encode(e, &entries[i])
			}
		}()
	}

	meter := newMeter(ctx, entries)
	for i, e := range entries {
		lost, allZero, err := lanes[i%laneCount].drain(ctx, w, &e, meter)
		if err != nil {
			return result, err
		}
		if allZero && e.dtype == tritfmt.Trit && e.source.Len() > 0 {
			result.ZeroMatrices = append(result.ZeroMatrices, e.name)
		}
		if e.source.Form == checkpoint.Master {
			result.Rounding.add(e.name, lost)
		}
	}
	if err := w.Close(); err != nil {
		return result, err
	}
	result.Size, err = dst.Seek(0, io.SeekEnd)
	return result, err
}

// describe returns the output's tensor table, and what that says of the result.
func describe(entries []entry) ([]tritfmt.Tensor, Result) {
	table := make([]tritfmt.Tensor, len(entries))
	result := Result{Tensors: len(entries)}
	for i, e := range entries {
		t := e.source
		table[i] = tritfmt.Tensor{Name: e.name, Type: e.dtype, Shape: t.Shape}
		switch {
		case e.dtype == tritfmt.Trit:
			result.Matrices++
			result.Grouped += min(e.scales.groupCols, 1)
			if term, isTerm := t.Values.(roundedTerm); isTerm && term.isFine {
				result.DraftMatrices++
			}
		case strings.HasPrefix(e.name, bundle.Prefix):
			result.Bundled++
		case e.dtype == tritfmt.F32 && len(t.Shape) == 2 && t.Values.Storage().Encoding == checkpoint.BF16:
			result.Widened += t.StoredSize()
		}
	}
	return table, result
}

// encode sends one tensor down the lane. It waits only for a free buffer,
// since there is room in the lane for all of them.
func (l lane) encode(e *encoder, out *entry) {
	t, dtype := out.source, out.dtype
	r, err := e.findRounding(out)
	p := piece{rounding: r, err: err}
	takeBuffer := func() bool {
		select {
		case buffer := <-l.free:
			p.data, p.values = buffer[:0], 0
			return true
		case <-e.ctx.Done():
			return false
		}
	}
	if !takeBuffer() {
		return
	}
	for s := range spans(t) {
		if p.err != nil {
			break
		}
		if len(p.data) >= pieceTarget {
			if l.pieces <- p; !takeBuffer() {
				return
			}
		}
		if dtype == tritfmt.Trit {
			p.data, p.err = e.appendTernary(p.data, t, s, r.threshold)
		} else {
			p.data, p.err = e.appendDense(p.data, t, s, dtype)
		}
		p.values += int64(s.len())
	}
	p.last = true
	l.pieces <- p
}

// drain writes the lane's next tensor, and reports what rounding it lost and whether all its bytes are zero.
func (l lane) drain(ctx context.Context, w *tritfmt.Writer, e *entry, meter *meter) (lost loss, allZero bool, err error) {
	allZero = true
	for first := true; ; first = false {
		var p piece
		select {
		case p = <-l.pieces:
		case <-ctx.Done():
			return lost, false, ctx.Err()
		}
		if p.err != nil {
			return lost, false, p.err
		}
		if first {
			if err := w.Begin(e.name, p.scale); err != nil {
				return lost, false, err
			}
		}
		if _, err := w.Write(p.data); err != nil {
			return lost, false, err
		}
		allZero = allZero && !slices.ContainsFunc(p.data, func(b byte) bool { return b != 0 })
		meter.add(e.source, p.values)
		l.free <- p.data
		if p.last {
			return p.loss, allZero, nil
		}
	}
}
