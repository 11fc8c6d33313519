package tritfmt

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/fnv"
	"github.com/tritfmt/tritfmt/internal/kernel/split"
	"github.com/tritfmt/tritfmt/internal/kernel/ternary"
	"github.com/tritfmt/tritfmt/internal/sys/atomicfile"
)

// A Writer streams tensors into a .trit file; its memory does not grow with
// the payload. For each tensor, in the byte order of the names, call Begin and
// then the write methods until the tensor is full. Then call Close.
//
// The same tensors always give the same bytes. A Writer refuses whatever
// [File.Verify] would refuse, and its first error is final. The header goes in
// last, so an unfinished file does not open.
//
// Goroutines may not share a Writer.
type Writer struct {
	dst    io.WriteSeeker
	temp   *atomicfile.File // set by Create
	out    *bufio.Writer
	header header
	hash   *fnv.Hash
	err    error

	begun   int    // how many tensors Begin has started
	written uint64 // payload bytes so far
	partial []byte // the start of a beat that is not yet whole enough to check
	encoded []byte // scratch for WriteTrits and WriteFloats
}

// Create starts a file that appears at path, by rename, when Close succeeds.
// Until then an existing file is untouched. The other arguments are as for [NewWriter].
func Create(path string, config []byte, tensors []Tensor) (*Writer, error) {
	temp, err := atomicfile.Create(path)
	if err != nil {
		return nil, err
	}
	w, err := NewWriter(temp, config, tensors)
	if err != nil {
		temp.Discard()
		return nil, err
	}
	w.temp = temp
	return w, nil
}

// NewWriter starts a file in dst, which must be empty. The tensors may be
// listed in any order; only their Name, Type and Shape are used. Neither slice
// is kept.
func NewWriter(dst io.WriteSeeker, config []byte, tensors []Tensor) (*Writer, error) {
	w := &Writer{dst: dst, out: bufio.NewWriterSize(dst, 256<<10), hash: fnv.New(cpu.Best(), referenceMultiplier)}
	if err := w.header.layOut(config, tensors); err != nil {
		return nil, err
	}
	size, err := dst.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	if size != 0 {
		return nil, fmt.Errorf("the destination already holds %d bytes", size)
	}
	if _, err := w.out.Write(make([]byte, w.header.size)); err != nil {
		return nil, err
	}
	return w, nil
}

// layOut fills in everything but the hash and the scales.
func (h *header) layOut(config []byte, tensors []Tensor) error {
	err := errors.Join(checkConfigSize(uint64(len(config))), checkConfigText(config), checkTensorCount(uint64(len(tensors))))
	if err != nil {
		return err
	}
	h.config = bytes.Clone(config)
	h.records = make([]record, len(tensors))
	for i, t := range tensors {
		if err := checkName(t.Name); err != nil {
			return err
		}
		if err := h.records[i].describe(t); err != nil {
			return inTensor(t.Name, err)
		}
	}
	slices.SortFunc(h.records, func(a, b record) int { return strings.Compare(a.name, b.name) })
	var end uint64
	for i := range h.records {
		r := &h.records[i]
		r.offset = split.RoundUp(end, alignment)
		if r.size > 1<<62-r.offset {
			return inTensor(r.name, formatErrorf("the payload is too large"))
		}
		end = r.offset + r.size
	}
	h.size = len(h.encode())
	return h.indexNames()
}

func (r *record) describe(t Tensor) (err error) {
	if err := checkTypeAndRank(t.Type, len(t.Shape)); err != nil {
		return err
	}
	r.name = t.Name
	r.dtype = t.Type
	r.rank = uint8(len(t.Shape))
	for i, dim := range t.Shape {
		if dim < 0 || uint64(dim) > math.MaxUint32 {
			return formatErrorf("dimension %d is out of range", dim)
		}
		r.dims[i] = uint32(dim)
	}
	r.size, err = r.sizeOfShape()
	return err
}

// Begin starts the next tensor. A ternary tensor's scale must be finite and
// positive. A dense tensor has no use for one: its scale is ignored and stored as 1.
func (w *Writer) Begin(name string, scale float32) error {
	if err := w.checkFull(); err != nil {
		return err
	}
	if w.begun == len(w.header.records) || w.header.byName[name] == nil {
		return w.fail(fmt.Errorf("%w left to write: %q", ErrNoTensor, name))
	}
	r := &w.header.records[w.begun]
	if r.name != name {
		return w.fail(inTensor(name, fmt.Errorf("out of order: %q is next", r.name)))
	}
	if r.dtype != Trit {
		scale = 1
	}
	if err := checkScale(scale); err != nil {
		return w.fail(inTensor(name, err))
	}
	r.scale = scale
	w.begun++
	return w.emit(make([]byte, r.offset-w.written))
}

// Write adds bytes in their stored form to the current tensor: beats, or
// little-endian floats. They may be split anywhere between calls.
// A bad beat gives a [*PlaneError].
func (w *Writer) Write(p []byte) (int, error) {
	r, err := w.current(uint64(len(p)))
	if err != nil {
		return 0, err
	}
	if r.dtype == Trit {
		if err := w.checkPlanes(r, p); err != nil {
			return 0, w.fail(err)
		}
	}
	if err := w.emit(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w *Writer) checkPlanes(r *record, p []byte) error {
	cols := int(r.dims[1])
	beat := (w.written - r.offset) / beatBytes
	if len(w.partial) > 0 {
		n := min(len(p), beatBytes-len(w.partial))
		w.partial = append(w.partial, p[:n]...)
		p = p[n:]
		if len(w.partial) < beatBytes {
			return nil
		}
		if err := checkBeats(r.name, cols, beat, w.partial); err != nil {
			return err
		}
		beat++
	}
	whole := len(p) - len(p)%beatBytes
	w.partial = append(w.partial[:0], p[whole:]...)
	return checkBeats(r.name, cols, beat, p[:whole])
}

// WriteTrits adds whole rows of -1, 0 and +1 to the current tensor, which must be ternary.
func (w *Writer) WriteTrits(trits []int8) error {
	r, err := w.current(0)
	if err != nil {
		return err
	}
	cols := int(r.dims[1])
	if r.dtype != Trit {
		return w.fail(inTensor(r.name, fmt.Errorf("is %v, so it takes no trits", r.dtype)))
	}
	stride := uint64(ternary.RowBytes(cols))
	if len(trits)%cols != 0 || (w.written-r.offset)%stride != 0 {
		return w.fail(inTensor(r.name, fmt.Errorf("trits must be written as whole rows of %d", cols)))
	}
	for row := range slices.Chunk(trits, cols) {
		index := int((w.written - r.offset) / stride)
		w.encoded, err = appendRow(w.encoded[:0], row, index)
		if err != nil {
			return w.fail(inTensor(r.name, err))
		}
		if _, err := w.Write(w.encoded); err != nil {
			return err
		}
	}
	return nil
}

// WriteFloats adds values to the current tensor, which must be dense.
// For BF16 they are rounded to nearest, ties to even.
func (w *Writer) WriteFloats(values []float32) error {
	r, err := w.current(0)
	if err != nil {
		return err
	}
	if r.dtype == Trit {
		return w.fail(inTensor(r.name, errors.New("is ternary, so it takes no floats")))
	}
	for chunk := range slices.Chunk(values, 4096) {
		w.encoded = w.encoded[:0]
		for _, v := range chunk {
			if r.dtype == BF16 {
				w.encoded = binary.LittleEndian.AppendUint16(w.encoded, bf16.FromFloat32(v))
			} else {
				w.encoded = binary.LittleEndian.AppendUint32(w.encoded, math.Float32bits(v))
			}
		}
		if _, err := w.Write(w.encoded); err != nil {
			return err
		}
	}
	return nil
}

// Close finishes the file. If a tensor is incomplete or an earlier call
// failed, it returns that error instead and removes what [Create] started, so
// a deferred Close also cleans up. It does not close NewWriter's destination.
// Closing again returns an error.
func (w *Writer) Close() error {
	err := w.finish()
	if w.temp != nil {
		if err == nil {
			err = w.temp.Commit()
		}
		w.temp.Discard()
	}
	w.err = fs.ErrClosed
	return err
}

func (w *Writer) finish() error {
	if err := w.checkFull(); err != nil {
		return err
	}
	if w.begun < len(w.header.records) {
		return inTensor(w.header.records[w.begun].name, errors.New("was never written"))
	}
	if err := w.out.Flush(); err != nil {
		return err
	}
	w.header.hash = w.hash.Sum()
	header := w.header.encode()
	// The magic comes after the rest, so that a torn header is not taken for a whole one.
	if err := w.writeAt(header[len(magic):], len(magic)); err != nil {
		return err
	}
	if err := w.writeAt(header[:len(magic)], 0); err != nil {
		return err
	}
	end, err := w.dst.Seek(0, io.SeekEnd)
	if err == nil && uint64(end) != uint64(len(header))+w.written {
		return errors.New("the destination appends instead of seeking")
	}
	return err
}

func (w *Writer) writeAt(p []byte, offset int) error {
	if _, err := w.dst.Seek(int64(offset), io.SeekStart); err != nil {
		return err
	}
	_, err := w.dst.Write(p)
	return err
}

// current returns the tensor being written, if it has room for n more bytes.
func (w *Writer) current(n uint64) (*record, error) {
	if w.err != nil {
		return nil, w.err
	}
	if w.begun == 0 {
		return nil, w.fail(errors.New("write before Begin"))
	}
	r := &w.header.records[w.begun-1]
	if n > r.offset+r.size-w.written {
		return nil, w.fail(inTensor(r.name, fmt.Errorf("more data than its %d bytes", r.size)))
	}
	return r, nil
}

// checkFull fails unless the tensor being written, if any, has all its bytes.
func (w *Writer) checkFull() error {
	if w.err != nil || w.begun == 0 {
		return w.err
	}
	r := &w.header.records[w.begun-1]
	if w.written < r.offset+r.size {
		return w.fail(inTensor(r.name, fmt.Errorf("only %d of its %d bytes were written", w.written-r.offset, r.size)))
	}
	return nil
}

func (w *Writer) emit(p []byte) error {
	w.hash.Add(p)
	w.written += uint64(len(p))
	_, w.err = w.out.Write(p)
	return w.err
}

func (w *Writer) fail(err error) error {
	w.err = err
	return err
}
