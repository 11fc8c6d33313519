package bundle

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tritfmt/tritfmt/internal/regular"
)

// Folder returns the path of a model's tokenizer folder: X.tokenizer for X.trit.
func Folder(modelPath string) string {
	return strings.TrimSuffix(modelPath, ".trit") + ".tokenizer"
}

// Beside returns the files in a model's tokenizer folder.
// If there is no folder, the error matches fs.ErrNotExist.
func Beside(modelPath string) (fs.FS, error) {
	dir := Folder(modelPath)
	if info, err := os.Stat(dir); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s: not a folder", dir)
	}
	return Dir(dir), nil
}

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
	f, _, err := regular.Open(filepath.Join(string(d), local))
	if err != nil {
		return nil, err
	}
	return f, nil
}
