// Package vectors writes one product as test vectors for tritcore, with a testbench that checks them.
package vectors

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/hdl"
	"github.com/tritfmt/tritfmt/internal/sys/atomicfile"
)

//go:embed tb.sv
var testbench string

// The bytes in a word of each stream.
const xWordBytes, wWordBytes, yWordBytes = 8, 16, 4

// A Set is what goes into tritcore for one matrix, and what must come out.
type Set struct {
	Rows, Cols int

	tensor  string
	seed    uint64
	x, w, y []byte // little-endian words
}

// New multiplies a matrix by a vector made from the seed. Of a matrix with scale
// groups it takes the trits. The Set is valid until f is closed.
func New(f *tritfmt.File, tensor string, seed uint64) (*Set, error) {
	g, err := f.Grouped(tensor)
	if err != nil {
		return nil, err
	}
	m := g.Trits()
	if _, err := hdl.NewCore(m.Cols()); err != nil || m.Rows() == 0 {
		return nil, fmt.Errorf("tensor %q: tritcore cannot take a %dx%d matrix", tensor, m.Rows(), m.Cols())
	}
	if err := m.Verify(); err != nil {
		return nil, err
	}
	s := &Set{Rows: m.Rows(), Cols: m.Cols(), tensor: tensor, seed: seed, w: m.Bytes()}

	const beatCols = 64
	s.x = make([]byte, len(s.w)/wWordBytes/m.Rows()*beatCols)
	x, y, random := make([]int8, m.Cols()), make([]int32, m.Rows()), rand.NewPCG(seed, 0)
	for i := range x {
		s.x[i] = byte(random.Uint64())
		x[i] = int8(s.x[i])
	}
	m.MatVec(y, x)
	s.y, err = binary.Append(nil, binary.LittleEndian, y)
	return s, err
}

// Write puts x.hex, w.hex, y.hex and tb.sv into a folder, which it makes if need be.
// It replaces none of them until all four are written.
func (s *Set) Write(ctx context.Context, dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	var files []*atomicfile.File
	for _, part := range []struct {
		name  string
		write func(io.Writer) error
	}{
		{"x.hex", hexLines(ctx, s.x, xWordBytes)},
		{"w.hex", hexLines(ctx, s.w, wWordBytes)},
		{"y.hex", hexLines(ctx, s.y, yWordBytes)},
		{"tb.sv", s.writeTestbench},
	} {
		f, err := atomicfile.Create(filepath.Join(dir, part.name))
		if err != nil {
			return err
		}
		defer f.Discard()
		buffered := bufio.NewWriter(f)
		if err := cmp.Or(part.write(buffered), buffered.Flush()); err != nil {
			return err
		}
		files = append(files, f)
	}
	for _, f := range files {
		if err := f.Commit(); err != nil {
			return err
		}
	}
	return nil
}

// hexLines writes a word a line, highest digit first, as $readmemh reads it.
func hexLines(ctx context.Context, data []byte, wordBytes int) func(io.Writer) error {
	return func(w io.Writer) error {
		var line []byte
		for word := range slices.Chunk(data, wordBytes) {
			line = line[:0]
			for i := range slices.Backward(word) {
				line = hex.AppendEncode(line, word[i:i+1])
			}
			line = append(line, '\n')
			if _, err := w.Write(line); err != nil || ctx.Err() != nil {
				return cmp.Or(err, ctx.Err())
			}
		}
		return nil
	}
}

func (s *Set) writeTestbench(w io.Writer) error {
	_, err := strings.NewReplacer(
		"{{tensor}}", strconv.QuoteToASCII(s.tensor), // so that no name can leave its comment
		"{{seed}}", fmt.Sprint(s.seed),
		"{{rows}}", fmt.Sprint(s.Rows),
		"{{cols}}", fmt.Sprint(s.Cols),
	).WriteString(w, testbench)
	return err
}
