package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/tritfmt/tritfmt/internal/sys/regular"
)

// ErrTruncated is the cause given for a file that ends too early.
var ErrTruncated = errors.New("the file is truncated; download it again")

// File is one file of a checkpoint. It is read, not mapped, so that resident
// memory does not grow with it.
type File struct {
	Name string
	Size int64
	Data io.ReaderAt
}

// FromBytes returns a File that holds b.
func FromBytes(name string, b []byte) File {
	return File{Name: name, Size: int64(len(b)), Data: bytes.NewReader(b)}
}

// Errorf returns an error that names the file.
func (f File) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", f.Name, fmt.Errorf(format, args...))
}

// Fill reads len(p) bytes at offset.
func (f File) Fill(p []byte, offset int64) error {
	n, err := f.Data.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return f.Errorf("%w", ErrTruncated)
	}
	return err
}

// HasPrefix reports whether the file starts with prefix.
func (f File) HasPrefix(prefix string) bool {
	start := make([]byte, len(prefix))
	return f.Fill(start, 0) == nil && string(start) == prefix
}

// Files opens the files of one checkpoint and closes them together.
// The zero value is ready to use.
type Files struct {
	open []*os.File
}

// Open opens a regular file. It refuses the stand-ins that Git LFS leaves.
func (s *Files) Open(path string) (File, error) {
	handle, size, err := regular.Open(path)
	if err != nil {
		return File{}, err
	}
	s.open = append(s.open, handle)
	f := File{Name: path, Size: size, Data: handle}
	if f.HasPrefix("version https://git-lfs") {
		return File{}, f.Errorf("this is a Git LFS pointer, not the file itself; run 'git lfs pull' in the clone")
	}
	return f, nil
}

// ReadFile returns the contents of a file of at most limit bytes.
func (s *Files) ReadFile(path string, limit int64) ([]byte, error) {
	f, err := s.Open(path)
	if err != nil {
		return nil, err
	}
	if f.Size > limit {
		return nil, f.Errorf("the file has %d bytes, over the limit of %d", f.Size, limit)
	}
	b := make([]byte, f.Size)
	return b, f.Fill(b, 0)
}

// Contains reports whether path leads to one of the open files.
func (s *Files) Contains(path string) bool {
	target, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(s.open, func(f *os.File) bool {
		info, err := f.Stat()
		return err == nil && os.SameFile(info, target)
	})
}

// Close closes every open file. It may be called again.
func (s *Files) Close() {
	for _, f := range s.open {
		_ = f.Close() // only read from, so nothing can be lost
	}
	s.open = nil
}
