package regular

import (
	"io/fs"
	"path/filepath"
)

// A Dir is the file system of the regular files in a folder. Unlike os.DirFS,
// it refuses a pipe instead of waiting on it.
type Dir string

func (d Dir) String() string { return string(d) }

// Open implements fs.FS.
func (d Dir) Open(name string) (fs.File, error) {
	local, err := filepath.Localize(name)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	f, _, err := Open(filepath.Join(string(d), local))
	if err != nil {
		return nil, err
	}
	return f, nil
}
