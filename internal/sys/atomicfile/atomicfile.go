// Package atomicfile writes a file or a folder under a temporary name and renames
// it into place, so that the destination is either untouched or complete.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/tritfmt/tritfmt/internal/sys/regular"
)

const createFlags = os.O_RDWR | os.O_CREATE | os.O_EXCL

// A File is an open temporary file beside its destination.
// Finish it with Commit or Discard.
type File struct {
	*os.File
	path     string
	lock     *os.File // nil where there are no locks
	finished bool
}

// Create starts a file that Commit will put at path. If path is a link, the
// link is replaced and its target kept. A file that is replaced passes on its
// permissions.
func Create(path string) (*File, error) {
	old, err := os.Stat(path)
	if err == nil {
		// A rename would replace a device or a pipe without complaint.
		if err := regular.Check(old.Mode()); err != nil {
			return nil, &fs.PathError{Op: "create", Path: path, Err: err}
		}
	}
	f, err := createLike(temporaryName(path), old)
	return started(f, path, err)
}

// CreatePrivate starts a file for path that only its owner can ever open.
func CreatePrivate(path string) (*File, error) {
	f, err := os.OpenFile(temporaryName(path), createFlags, 0o600)
	return started(f, path, err)
}

// started finishes the creation of a temporary file.
func started(f *os.File, path string, err error) (*File, error) {
	if err != nil {
		return nil, &fs.PathError{Op: "create", Path: path, Err: errors.Unwrap(err)}
	}
	return &File{File: f, path: path, lock: own(f.Name())}, nil
}

// WriteFile replaces a small file, and makes its folder.
func WriteFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	f, err := Create(path)
	if err != nil {
		return err
	}
	defer f.Discard()
	if _, err := f.WriteString(text); err != nil {
		return err
	}
	return f.Commit()
}

func temporaryName(beside string) string {
	return filepath.Join(filepath.Dir(beside), fmt.Sprintf(".trit-%016x.tmp", rand.Uint64()))
}

// createLike creates a file with the permissions of old, which may be nil.
func createLike(path string, old fs.FileInfo) (*os.File, error) {
	if old == nil || !old.Mode().IsRegular() {
		return os.OpenFile(path, createFlags, 0o666)
	}
	f, err := os.OpenFile(path, createFlags, old.Mode().Perm())
	if err == nil {
		_ = f.Chmod(old.Mode().Perm()) // restores what the umask took, where the file system has modes
	}
	return f, err
}

// syncFolder makes renames durable where the system can sync a folder.
func syncFolder(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}

// Commit syncs the file and renames it into place, or discards it on failure.
func (f *File) Commit() error {
	defer f.Discard()
	if err := f.Sync(); err != nil {
		return err
	}
	if err := f.CommitUnsynced(); err != nil {
		return err
	}
	syncFolder(filepath.Dir(f.path))
	return nil
}

// CommitUnsynced is Commit for a file that has a checksum, and may be lost or damaged if the power fails.
func (f *File) CommitUnsynced() error {
	defer f.Discard()
	if err := f.Close(); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), f.path); err != nil {
		return err
	}
	f.finished = true
	return nil
}

// Discard removes the temporary file. It does nothing after Commit, so it can be deferred.
func (f *File) Discard() {
	if !f.finished {
		f.finished = true
		_ = f.Close()
		_ = os.Remove(f.Name())
	}
	_ = f.lock.Close() // nil, or closed before, is no harm
}
