package bundle

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tritfmt/tritfmt/internal/sys/regular"
)

// Folder returns the path of a model's tokenizer folder: X.tokenizer for X.trit.
func Folder(modelPath string) string {
	return strings.TrimSuffix(modelPath, ".trit") + ".tokenizer"
}

// StampName is the file in a tokenizer folder that says which model it was written for.
const StampName = ".model-hash"

// Stamp returns the contents of that file for a model: a digest of its start, which has the payload's hash and the config.
func Stamp(model io.ReaderAt) ([]byte, error) {
	const configSizeAt, configAt, maxConfigSize = 20, 24, 16 << 20
	var size [4]byte
	if _, err := model.ReadAt(size[:], configSizeAt); err != nil {
		return nil, err
	}
	configSize := min(binary.LittleEndian.Uint32(size[:]), maxConfigSize)
	digest := sha256.New()
	_, err := io.Copy(digest, io.NewSectionReader(model, 0, configAt+int64(configSize)))
	return fmt.Appendf(nil, "%x\n", digest.Sum(nil)), err
}

// Beside returns the files in a model's tokenizer folder. If there is no folder,
// the error matches fs.ErrNotExist. A folder that is stamped for another model
// is refused, and one without a stamp is taken on trust.
func Beside(modelPath string) (fs.FS, error) {
	dir := Folder(modelPath)
	info, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%s: not a folder", dir)
	}
	stamp, err := readStamp(dir)
	if err != nil {
		return nil, err
	}
	if stamp != nil {
		model, _, err := regular.Open(modelPath)
		if err != nil {
			return nil, err
		}
		defer func() { _ = model.Close() }()
		if want, err := Stamp(model); err != nil || !bytes.Equal(bytes.TrimSpace(want), stamp) {
			return nil, fmt.Errorf("the tokenizer in %s was written for another model than %s; convert again, or delete %s if it fits this one too",
				dir, modelPath, filepath.Join(dir, StampName))
		}
	}
	return stampedDir{regular.Dir(dir), stamp}, nil
}

// readStamp returns a folder's stamp without its line end, or nil if it has none.
func readStamp(dir string) ([]byte, error) {
	stamp, err := regular.ReadFile(filepath.Join(dir, StampName), 256)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return append([]byte{}, bytes.TrimSpace(stamp)...), err
}

// A stampedDir notices if a conversion replaces the folder between two of its files.
type stampedDir struct {
	regular.Dir
	stamp []byte
}

func (d stampedDir) Open(name string) (fs.File, error) {
	f, err := d.Dir.Open(name)
	if now, _ := readStamp(string(d.Dir)); bytes.Equal(now, d.stamp) {
		return f, err
	}
	if err == nil {
		_ = f.Close()
	}
	return nil, fmt.Errorf("%s was replaced while it was being read; try again", d)
}
