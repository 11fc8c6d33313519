package bundle

import (
	"bytes"
	"io/fs"
	"time"
)

// InMemory returns files, by name, as a file system that errors call by label.
// It opens the files, and does not list them.
func InMemory(label string, files map[string][]byte) fs.FS { return memoryFS{label, files} }

type memoryFS struct {
	label string
	files map[string][]byte
}

func (m memoryFS) String() string { return m.label }

func (m memoryFS) Open(name string) (fs.File, error) {
	contents, ok := m.files[name]
	if !ok {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return memoryFile{bytes.NewReader(contents), name}, nil
}

// A memoryFile is an fs.File and its own fs.FileInfo.
type memoryFile struct {
	*bytes.Reader
	name string
}

func (f memoryFile) Stat() (fs.FileInfo, error) { return f, nil }
func (f memoryFile) Name() string               { return f.name }
func (memoryFile) Close() error                 { return nil }
func (memoryFile) Mode() fs.FileMode            { return 0o444 }
func (memoryFile) ModTime() time.Time           { return time.Time{} }
func (memoryFile) IsDir() bool                  { return false }
func (memoryFile) Sys() any                     { return nil }
