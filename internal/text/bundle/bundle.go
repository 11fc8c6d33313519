// Package bundle keeps a model's tokenizer files with the model: inside the
// .trit file, or in a folder beside it.
//
// Version 1 of the format holds only tensors. So a bundled file is gzipped,
// and stored as the one-dimensional BF16 tensor tokenizer/NAME with one byte
// to an element; BF16 holds the numbers 0 to 255 exactly.
package bundle

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
)

// Prefix starts the name of every tensor that holds a bundled file.
const Prefix = "tokenizer/"

// MaxSize bounds the bytes in all of a model's bundled files, once inflated.
const MaxSize = 128 << 20

// FileNames returns the names of the files that go with a model, in its folder or its bundle.
func FileNames() []string {
	return []string{
		"tokenizer.json", "tokenizer.model", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
		"generation_config.json", "chat_template.jinja", "chat_template.json",
	}
}

// Inside returns the files bundled in f, or nil if there are none.
// They are copies, which stay valid after f is closed.
func Inside(f *tritfmt.File) (fs.FS, error) { return inside(f, MaxSize) }

func inside(f *tritfmt.File, room int) (fs.FS, error) {
	files := make(map[string][]byte)
	for _, t := range f.Tensors() {
		name, bundled := strings.CutPrefix(t.Name, Prefix)
		if !bundled {
			continue
		}
		err := mmap.Guard(func() (err error) {
			files[name], err = unpack(f, t, room)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("bundled file %q: %w", t.Name, err)
		}
		room -= len(files[name])
	}
	if len(files) == 0 {
		return nil, nil
	}
	return InMemory("the bundled tokenizer", files), nil
}

// Pack returns the little-endian elements of the tensor that holds a file.
func Pack(contents []byte) []byte {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	_, _ = zipper.Write(contents) // a Buffer takes every write
	_ = zipper.Close()
	elements := make([]byte, 0, 2*packed.Len())
	for _, b := range packed.Bytes() {
		elements = binary.LittleEndian.AppendUint16(elements, bf16.FromFloat32(float32(b)))
	}
	return elements
}

// unpack returns the file in a tensor, if it has at most limit bytes.
func unpack(f *tritfmt.File, t tritfmt.Tensor, limit int) ([]byte, error) {
	if t.Type != tritfmt.BF16 || len(t.Shape) != 1 {
		return nil, fmt.Errorf("it is %v of shape %v, want one-dimensional %v", t.Type, t.Shape, tritfmt.BF16)
	}
	dense, err := f.Dense(t.Name)
	if err != nil {
		return nil, err
	}
	// The first pass only counts, so a file that inflates without end costs no memory.
	inflate := func(dst io.Writer) (int64, error) {
		unzipper, err := gzip.NewReader(&elementReader{dense.Bytes()})
		if err != nil {
			return 0, err
		}
		return io.Copy(dst, io.LimitReader(unzipper, int64(limit)+1))
	}
	size, err := inflate(io.Discard)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("its gzip stream is cut short")
	case err != nil:
		return nil, err
	case size > int64(limit):
		return nil, fmt.Errorf("the bundled files inflate to more than the limit of %d MiB", MaxSize>>20)
	}
	contents := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = inflate(contents)
	return contents.Bytes(), err
}

// An elementReader reads BF16 elements as the bytes that they stand for.
type elementReader struct{ elements []byte }

func (r *elementReader) Read(p []byte) (int, error) {
	if len(r.elements) == 0 {
		return 0, io.EOF
	}
	p = p[:min(len(p), len(r.elements)/2)]
	for i := range p {
		value := bf16.ToFloat32(binary.LittleEndian.Uint16(r.elements))
		if isByte := value >= 0 && value <= 255 && value == float32(byte(value)); !isByte {
			return i, fmt.Errorf("an element is %v, want a whole number from 0 to 255", value)
		}
		p[i], r.elements = byte(value), r.elements[2:]
	}
	return len(p), nil
}
