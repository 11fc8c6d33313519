package convert

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/progress"
)

// Each of a few lanes encodes one tensor at a time, ahead of the writer. These
// figures bound the memory, and none depends on the model or the machine.
const (
	laneCount   = 8
	lanePieces  = 12
	pieceTarget = 256 << 10 // a piece is sent once it has this many bytes
)

// A piece is the next part of a tensor, or the error that ended it.
type piece struct {
	data   []byte
	values int64 // how many of the tensor's values data holds
	scale  float32
	last   bool
	err    error
}

// A lane carries pieces to the writer and their buffers back.
type lane struct {
	pieces chan piece
	free   chan []byte
}

// write encodes a model, whose tensors are sorted, into dst.
func write(ctx context.Context, dst io.WriteSeeker, model *checkpoint.Model, opts *Options) (Result, error) {
	table, result := describe(model.Tensors, opts.EmbedType)
	w, err := tritfmt.NewWriter(dst, model.Config, table)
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
			for i := first; i < len(table) && ctx.Err() == nil; i += laneCount {
				lanes[first].encode(e, &model.Tensors[i], table[i].Type)
			}
		}()
	}

	meter := newMeter(ctx, model.Tensors)
	for i := range table {
		allZero, err := lanes[i%laneCount].drain(ctx, w, &model.Tensors[i], meter)
		if err != nil {
			return result, err
		}
		if allZero && table[i].Type == tritfmt.Trit && model.Tensors[i].Len() > 0 {
			result.ZeroMatrices = append(result.ZeroMatrices, table[i].Name)
		}
	}
	if err := w.Close(); err != nil {
		return result, err
	}
	result.Size, err = dst.Seek(0, io.SeekEnd)
	return result, err
}

// describe returns the output's tensor table, and what that says of the result.
func describe(tensors []checkpoint.Tensor, embedType tritfmt.DType) ([]tritfmt.Tensor, Result) {
	table := make([]tritfmt.Tensor, len(tensors))
	result := Result{Tensors: len(tensors)}
	for i, t := range tensors {
		table[i] = tritfmt.Tensor{Name: t.Name, Type: tritfmt.F32, Shape: t.Shape}
		switch {
		case t.Form != checkpoint.Dense:
			table[i].Type = tritfmt.Trit
			result.Matrices++
		case len(t.Shape) != 2:
		case embedType == tritfmt.BF16:
			table[i].Type = tritfmt.BF16
		case t.Values.Storage().Encoding == checkpoint.BF16:
			result.Widened += t.StoredSize()
		}
	}
	return table, result
}

// encode sends one tensor down the lane. It waits only for a free buffer,
// since there is room in the lane for all of them.
func (l lane) encode(e *encoder, t *checkpoint.Tensor, dtype tritfmt.DType) {
	r, err := e.findRounding(t)
	p := piece{scale: r.scale, err: err}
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

// drain writes the lane's next tensor, and reports whether all its bytes are zero.
func (l lane) drain(ctx context.Context, w *tritfmt.Writer, t *checkpoint.Tensor, meter *meter) (allZero bool, err error) {
	allZero = true
	for first := true; ; first = false {
		var p piece
		select {
		case p = <-l.pieces:
		case <-ctx.Done():
			return false, ctx.Err()
		}
		if p.err != nil {
			return false, p.err
		}
		if first {
			if err := w.Begin(t.Name, p.scale); err != nil {
				return false, err
			}
		}
		if _, err := w.Write(p.data); err != nil {
			return false, err
		}
		allZero = allZero && !slices.ContainsFunc(p.data, func(b byte) bool { return b != 0 })
		meter.add(t, p.values)
		l.free <- p.data
		if p.last {
			return allZero, nil
		}
	}
}

// A meter reports progress through a model in bytes of its source.
// Goroutines may share it.
type meter struct {
	mu          sync.Mutex
	report      progress.Func
	done, total int64
}

func newMeter(ctx context.Context, tensors []checkpoint.Tensor) *meter {
	m := &meter{report: progress.From(ctx)}
	for i := range tensors {
		m.total += tensors[i].StoredSize()
	}
	return m
}

func (m *meter) add(t *checkpoint.Tensor, values int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done = min(m.done+t.Values.Storage().Encoding.Size(values), m.total)
	m.report(m.done, m.total)
}
