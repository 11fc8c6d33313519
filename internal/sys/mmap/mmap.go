// Package mmap maps whole files read-only on Unix and Windows, and reads them
// into memory elsewhere.
package mmap

import (
	"errors"
	"io/fs"
	"math"
	"runtime/debug"

	"github.com/tritfmt/tritfmt/internal/sys/regular"
)

// ErrFault reports an access to a mapped page that no longer has a file behind it.
var ErrFault = errors.New("the file was truncated or became unreadable while in use")

var errTooLarge = errors.New("file is too large for this platform's address space")

// Open maps the regular file at path. No descriptor stays open. The bytes are
// valid until they are passed to Close; there is no finalizer, because callers
// lend slices of them.
func Open(path string) ([]byte, error) {
	data, _, err := OpenInfo(path)
	return data, err
}

// OpenInfo is Open that also describes the file as it was when it was mapped.
func OpenInfo(path string) (data []byte, info fs.FileInfo, err error) {
	f, _, err := regular.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = f.Close() }()
	switch info, err = f.Stat(); {
	case err != nil, info.Size() == 0: // no system maps an empty file
		return nil, info, err
	case info.Size() > math.MaxInt:
		err = errTooLarge
	default:
		data, err = mapFile(f, int(info.Size()))
	}
	if err != nil {
		return nil, nil, &fs.PathError{Op: "map", Path: path, Err: err}
	}
	return data, info, nil
}

// Close releases bytes that Open returned.
func Close(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	return unmap(data)
}

// Guard runs f and returns ErrFault if f faults on mapped memory. It covers
// the calling goroutine only. Other panics pass through.
func Guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch r := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = ErrFault
		default:
			panic(r)
		}
	}()
	return f()
}
