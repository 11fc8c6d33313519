// Package atomicfile writes a file under a temporary name and renames it into
// place, so that the destination is either untouched or complete.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/tritfmt/tritfmt/internal/regular"
)

// A File is an open temporary file beside its destination.
// Finish it with Commit or Discard.
type File struct {
	*os.File
	path     string
	finished bool
}

// Create starts a file that Commit will put at path. If path is a link, the
// link is replaced and its target kept. A file that is replaced passes on its
// permissions.
func Create(path string) (*File, error) {
	perm := fs.FileMode(0o666)
	if old, err := os.Stat(path); err == nil {
		// A rename would replace a device or a pipe without complaint.
		if err := regular.Check(old.Mode()); err != nil {
			return nil, &fs.PathError{Op: "create", Path: path, Err: err}
		}
		perm = old.Mode().Perm()
	}
	temp := filepath.Join(filepath.Dir(path), fmt.Sprintf(".trit-%016x.tmp", rand.Uint64()))
	f, err := os.OpenFile(temp, os.O_RDWR|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return nil, &fs.PathError{Op: "create", Path: path, Err: errors.Unwrap(err)}
	}
	return &File{File: f, path: path}, nil
}

// Commit syncs the file and renames it into place, or discards it on failure.
func (f *File) Commit() error {
	defer f.Discard()
	if err := f.Sync(); err != nil {
		return err
	}
	if err := f.Close(); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), f.path); err != nil {
		return err
	}
	f.finished = true
	// Make the rename durable where the system can sync a directory.
	if dir, err := os.Open(filepath.Dir(f.path)); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}

// Discard removes the temporary file. It does nothing after Commit, so it can be deferred.
func (f *File) Discard() {
	if !f.finished {
		f.finished = true
		_ = f.Close()
		_ = os.Remove(f.Name())
	}
}
