package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/sys/regular"
	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// The two files that can hold a vocabulary.
const (
	jsonName  = "tokenizer.json"
	modelName = "tokenizer.model"
)

const (
	maxTokenizerBytes = 64 << 20
	maxConfigBytes    = 8 << 20
)

// FS returns the regular files of a tokenizer on disk. path is their folder, or the vocabulary's file under any name,
// which then appears as tokenizer.json, or as tokenizer.model if its name ends in .model.
func FS(path string) (fs.FS, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return regular.Dir(path), nil
	}
	return chosenFile{regular.Dir(filepath.Dir(path)), filepath.Base(path)}, nil
}

// A chosenFile is a folder in which one file stands for the vocabulary, whatever others it has.
type chosenFile struct {
	regular.Dir
	vocabulary string
}

func holdsVocabulary(name string) bool { return name == jsonName || name == modelName }

func (f chosenFile) Open(name string) (fs.File, error) {
	if !holdsVocabulary(name) {
		return f.Dir.Open(name)
	}
	appearsAs := jsonName
	if filepath.Ext(f.vocabulary) == ".model" {
		appearsAs = modelName
	}
	if name != appearsAs {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	file, _, err := regular.Open(pathOf(f, name)) // Dir would refuse a name that is not UTF-8
	if err != nil {
		return nil, err
	}
	return file, nil
}

// pathOf is what messages call a file.
func pathOf(fsys fs.FS, name string) string {
	if f, ok := fsys.(chosenFile); ok && holdsVocabulary(name) {
		name = f.vocabulary
	}
	if dir, ok := fsys.(fmt.Stringer); ok {
		return filepath.Join(dir.String(), name)
	}
	return name
}

func readFile(fsys fs.FS, name string, limit int) (data []byte, err error) {
	defer func() {
		if inner := new(fs.PathError); errors.As(err, &inner) {
			err = inner.Err
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", pathOf(fsys, name), err)
		}
	}()
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if err := regular.Check(info.Mode()); err != nil {
		return nil, err
	}
	if info.Size() > int64(limit) {
		return nil, overLimit("%d bytes is over the limit of %d", info.Size(), limit)
	}
	data = make([]byte, info.Size())
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, err
	}
	if bytes.HasPrefix(data, []byte("version https://git-lfs")) {
		return nil, errors.New("a Git LFS pointer, not the file itself")
	}
	return data, nil
}

// readText returns a UTF-8 file without its byte order mark.
func readText(fsys fs.FS, name string, limit int) ([]byte, error) {
	data, err := readFile(fsys, name, limit)
	if err == nil && !utf8.Valid(data) {
		return nil, fmt.Errorf("%s: not UTF-8 text", pathOf(fsys, name))
	}
	return bytes.TrimPrefix(data, []byte("\uFEFF")), err
}

// readOptionalJSON reads a file into each target, which is a pointer or a keyReader. The file need not exist.
func readOptionalJSON(fsys fs.FS, name string, targets ...any) error {
	data, err := readText(fsys, name, maxConfigBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, target := range targets {
		if read, ok := target.(keyReader); ok {
			err = read.readAll(data)
		} else {
			err = pyjson.Unmarshal(data, target)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", pathOf(fsys, name), err)
		}
	}
	return nil
}
