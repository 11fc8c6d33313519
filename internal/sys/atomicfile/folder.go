package atomicfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// A Folder is a temporary folder beside its destination, which it replaces as
// a whole: the destination never holds the files of two writers. Fill it, Swap
// it into place, and finish with Commit or Discard.
//
// If the destination is a link, the link is replaced, and the folder that it
// led to is never touched.
type Folder struct {
	path, temp string
	owned      []string
	old        string // where Swap put what was at path, if anything was
	swapped    bool
	finished   bool
}

// CreateFolder starts a folder for path. It owns the given names: those files of
// the old folder are dropped, and anything else in there moves to the new one.
func CreateFolder(path string, owned []string) (*Folder, error) {
	if info, err := os.Lstat(path); err == nil && !info.IsDir() && info.Mode()&fs.ModeSymlink == 0 {
		return nil, &fs.PathError{Op: "create", Path: path, Err: errors.New("not a folder")}
	}
	for _, name := range owned {
		if info, err := os.Lstat(filepath.Join(path, name)); err == nil && info.IsDir() {
			return nil, &fs.PathError{Op: "create", Path: path, Err: fmt.Errorf("its %s is a folder", name)}
		}
	}
	f := &Folder{path: path, temp: temporaryName(path), owned: owned}
	if err := os.Mkdir(f.temp, 0o777); err != nil {
		return nil, err
	}
	if old, err := os.Lstat(path); err == nil && old.IsDir() {
		_ = os.Chmod(f.temp, old.Mode()) // not every file system has modes
	}
	return f, nil
}

// WriteFile adds a file, with the permissions of the one that it will replace.
func (f *Folder) WriteFile(name string, contents []byte) error {
	old, _ := os.Lstat(filepath.Join(f.path, name))
	file, err := createLike(filepath.Join(f.temp, name), old)
	if err != nil {
		return err
	}
	_, err = file.Write(contents)
	return cmp.Or(err, file.Sync(), file.Close())
}

// Swap puts the new folder in place, and keeps the old one aside so that Discard can restore it.
func (f *Folder) Swap() error {
	syncFolder(f.temp)
	old := temporaryName(f.path)
	if err := os.Rename(f.path, old); err == nil {
		f.old = old
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(f.temp, f.path); errors.Is(err, fs.ErrExist) {
		return errors.New("another program is writing it too")
	} else if err != nil {
		return err
	}
	f.swapped = true
	syncFolder(filepath.Dir(f.path))
	return nil
}

// Commit makes Swap final.
func (f *Folder) Commit() error {
	f.finished = true
	if f.old == "" {
		return nil
	}
	if err := f.retireOld(); err != nil {
		return fmt.Errorf("%s is written, but some of its earlier files are left in %s: %w", f.path, f.old, err)
	}
	return nil
}

func (f *Folder) retireOld() error {
	if info, err := os.Lstat(f.old); err == nil && info.IsDir() {
		entries, err := os.ReadDir(f.old)
		for _, e := range entries {
			if path := filepath.Join(f.old, e.Name()); slices.Contains(f.owned, e.Name()) {
				err = cmp.Or(err, os.Remove(path))
			} else {
				err = cmp.Or(err, os.Rename(path, filepath.Join(f.path, e.Name())))
			}
		}
		if err != nil {
			return err
		}
	}
	return os.Remove(f.old)
}

// Discard removes the new folder and restores the old one.
// It does nothing after Commit, so it can be deferred.
func (f *Folder) Discard() {
	if f.finished {
		return
	}
	f.finished = true
	if f.swapped {
		_ = os.Rename(f.path, f.temp)
	}
	if f.old != "" && os.Rename(f.old, f.path) != nil {
		_ = f.retireOld() // another writer's folder has taken the place
	}
	_ = os.RemoveAll(f.temp)
}
