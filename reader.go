package tritfmt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"sync/atomic"

	"github.com/tritfmt/tritfmt/internal/sys/mmap"
)

// A File is an open .trit file whose header has passed every check.
// Goroutines may share it, but Close must not overlap any use of the file or
// of a view.
//
// A mapped file must not shrink while it is open, so replace models by rename.
// If it does shrink, the Verify methods return an error. Anything else that
// touches a lost page takes a memory fault, which ends the program unless the
// goroutine has called [runtime/debug.SetPanicOnFault].
type File struct {
	header header
	data   []byte
	path   string // empty if data is the caller's
	info   fs.FileInfo
	closed atomic.Bool
}

// Open maps the file at path and checks its header. It reads no payload, so
// its cost follows the size of the header; see [File.Verify] for the rest.
// Systems other than Unix and Windows read the file into memory.
func Open(path string) (*File, error) {
	data, info, err := mmap.OpenInfo(path)
	if err != nil {
		return nil, err
	}
	f, err := newFile(data, path)
	if err != nil {
		_ = mmap.Close(data)
		return nil, err
	}
	f.info = info
	return f, nil
}

// OpenVerified is [Open] followed by [File.Verify].
func OpenVerified(path string) (*File, error) {
	f, err := Open(path)
	if err != nil {
		return nil, err
	}
	if _, err := f.Verify(context.Background()); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// Parse is [Open] for a file that is already in memory, at any alignment.
// It borrows b, which must not change while the File is in use.
func Parse(b []byte) (*File, error) { return newFile(b, "") }

func newFile(data []byte, path string) (*File, error) {
	f := &File{data: data, path: path}
	if err := mmap.Guard(func() error { return f.header.decode(data) }); err != nil {
		return nil, f.named(err)
	}
	return f, nil
}

// Close releases the mapping. It ends the life of every [Matrix], [Grouped] and
// [Dense] from the file, and of the slices that they lent. Closing again does nothing.
func (f *File) Close() error {
	if f.closed.Swap(true) || f.path == "" {
		return nil
	}
	return f.named(mmap.Close(f.data))
}

// Source returns the path that was given to [Open], and the file's description at that
// time, by which a later change can be noticed. After [Parse] they are "" and nil.
func (f *File) Source() (path string, info fs.FileInfo) { return f.path, f.info }

// Config returns the source model's config.json, byte for byte. It is valid
// UTF-8 but need not be JSON. The slice stays valid after Close; do not change it.
func (f *File) Config() []byte { return f.header.config }

// Tensors describes the tensors in the order of the file's table.
// The result is a copy that belongs to the caller.
func (f *File) Tensors() []Tensor {
	tensors := make([]Tensor, len(f.header.records))
	for i := range tensors {
		r := &f.header.records[i]
		tensors[i] = Tensor{
			Name: r.name, Type: r.dtype, Shape: r.shape(), Scale: r.scale,
			Offset: int64(f.header.size) + int64(r.offset), Size: int64(r.size),
		}
	}
	return tensors
}

// Matrix returns a view of a ternary tensor, valid until Close. It refuses a
// dense tensor, and one of 2^24 columns or more, whose sums could overflow.
func (f *File) Matrix(name string) (*Matrix, error) {
	r, err := f.lookup(name)
	switch {
	case err != nil:
		return nil, err
	case r.dtype != Trit:
		return nil, f.named(inTensor(name, fmt.Errorf("is %v, not ternary", r.dtype)))
	case r.dims[1] > maxCols:
		return nil, f.named(inTensor(name, errTooWide(int(r.dims[1]))))
	}
	m := f.matrix(r)
	return &m, nil
}

func (f *File) matrix(r *record) Matrix {
	return Matrix{view: f.view(r, int(r.dims[0])), scale: r.scale}
}

// Dense returns a view of an F32 or BF16 tensor, valid until Close.
func (f *File) Dense(name string) (*Dense, error) {
	r, err := f.lookup(name)
	if err != nil {
		return nil, err
	}
	if r.dtype == Trit {
		return nil, f.named(inTensor(name, errors.New("is ternary, not dense")))
	}
	rows := uint64(1)
	for _, dim := range r.dims[:r.rank-1] {
		rows *= uint64(dim) // the header's checks rule out overflow
	}
	if rows > math.MaxInt { // only a tensor without columns gets this far
		return nil, f.named(inTensor(name, fmt.Errorf("%d rows are too many", rows)))
	}
	return &Dense{view: f.view(r, int(rows)), dtype: r.dtype}, nil
}

func (f *File) lookup(name string) (*record, error) {
	if f.closed.Load() {
		return nil, f.named(fs.ErrClosed)
	}
	r := f.header.byName[name]
	if r == nil {
		return nil, f.named(fmt.Errorf("%w: %q", ErrNoTensor, name))
	}
	return r, nil
}

func (f *File) payload() []byte { return f.data[f.header.size:] }

// named puts the file's path, if there is a file and it has one, before err.
func (f *File) named(err error) error {
	if err == nil || f == nil || f.path == "" {
		return err
	}
	return fmt.Errorf("%s: %w", f.path, err)
}
