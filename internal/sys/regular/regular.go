// Package regular opens regular files and nothing else, so that a path naming
// a directory, a pipe or a device gets a plain error instead of a hang.
package regular

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

var (
	errDirectory = errors.New("is a directory")
	errIrregular = errors.New("not a regular file")
)

// Check returns nil for a regular file's mode, and otherwise says what is wrong.
func Check(mode fs.FileMode) error {
	switch {
	case mode.IsRegular():
		return nil
	case mode.IsDir():
		return errDirectory
	default:
		return errIrregular
	}
}

// Open opens path for reading, following links, and returns its size.
// Every error is an *fs.PathError.
func Open(path string) (*os.File, int64, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|noBlock, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err == nil {
		if cause := Check(info.Mode()); cause != nil {
			err = &fs.PathError{Op: "open", Path: path, Err: cause}
		}
	}
	if err != nil {
		_ = f.Close()
		return nil, 0, err
	}
	return f, info.Size(), nil
}

// ReadFile returns the contents of a regular file of at most limit bytes.
func ReadFile(path string, limit int) ([]byte, error) {
	f, size, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	if size > int64(limit) {
		return nil, &fs.PathError{Op: "read", Path: path, Err: fmt.Errorf("%d bytes is over the limit of %d", size, limit)}
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(f, data); err != nil {
		return nil, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return data, nil
}

// InFile puts path, if there is one, before an error that does not name it yet.
func InFile(path string, err error) error {
	if err == nil || path == "" || strings.HasPrefix(err.Error(), path+": ") {
		return err
	}
	return fmt.Errorf("%s: %w", path, err)
}
