// Package dump writes an annotated hex dump of a .trit file.
package dump

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
)

const (
	lineBytes   = 16 // which is also one beat
	beatCols    = 64
	alignment   = 64
	configLines = 16
	tensorLines = 2
)

// File dumps the header of the file at path, every record, and the start of
// each tensor. If a beat that it shows or a matrix's scales are invalid, it goes on and then fails.
func File(w io.Writer, path string) error {
	data, err := mmap.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = mmap.Close(data) }()
	f, err := tritfmt.Parse(data)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	d := dumper{out: bufio.NewWriter(w), data: data, file: f}
	tensors := f.Tensors()
	d.header(len(f.Config()))
	for i, t := range tensors {
		d.record(i, t)
	}
	d.padding()
	for _, t := range tensors {
		d.payload(t)
	}
	if d.problem != nil {
		d.problem = fmt.Errorf("%s: %w", path, d.problem)
	}
	return cmp.Or(d.out.Flush(), d.problem)
}

type dumper struct {
	out     *bufio.Writer
	data    []byte
	file    *tritfmt.File
	pos     int
	problem error // the first one
}

// line prints the next n bytes, at most lineBytes, with a note.
func (d *dumper) line(n int, note string) {
	fmt.Fprintf(d.out, "%08x  % -47x  %s\n", d.pos, d.data[d.pos:d.pos+n], note)
	d.pos += n
}

// number prints an integer field.
func (d *dumper) number(size int, name string) {
	var wide [8]byte
	copy(wide[:], d.data[d.pos:d.pos+size])
	d.line(size, name+" = "+strconv.FormatUint(binary.LittleEndian.Uint64(wide[:]), 10))
}

// text prints the next n bytes, or the first maxLines of them, as a named string.
func (d *dumper) text(n int, name string, maxLines int) {
	end := d.pos + n
	for shown := 0; d.pos < end && shown < maxLines; shown++ {
		part := d.data[d.pos:min(d.pos+lineBytes, end)]
		d.line(len(part), name+" "+strconv.QuoteToASCII(string(part)))
	}
	d.skipTo(end)
}

func (d *dumper) skipTo(end int) {
	if d.pos < end {
		fmt.Fprintf(d.out, "%08x  ... %d more bytes\n", d.pos, end-d.pos)
	}
	d.pos = end
}

func (d *dumper) header(configSize int) {
	fmt.Fprintln(d.out, "header")
	d.text(4, "magic", 1)
	d.number(4, "version")
	d.number(4, "header_flags")
	d.line(8, fmt.Sprintf("payload_hash = 0x%016x", binary.LittleEndian.Uint64(d.data[d.pos:])))
	d.number(4, "config_len")
	d.text(configSize, "config", configLines)
	d.number(4, "tensor_count")
}

func (d *dumper) record(index int, t tritfmt.Tensor) {
	fmt.Fprintf(d.out, "\nrecord %d: %q\n", index, t.Name)
	d.number(2, "name_len")
	d.text(len(t.Name), "name", len(t.Name))
	d.line(4, fmt.Sprintf("dtype = %d (%v), ndim = %d, reserved = 0, 0", t.Type, t.Type, len(t.Shape)))
	d.line(4*len(t.Shape), fmt.Sprint("dims = ", t.Shape))
	d.line(4, fmt.Sprint("scale = ", t.Scale))
	d.number(4, "flags")
	d.number(8, "offset")
	d.number(8, "byte_len")
}

func (d *dumper) padding() {
	if d.pos%alignment != 0 {
		fmt.Fprintln(d.out)
	}
	for d.pos%alignment != 0 {
		d.line(lineBytes-d.pos%lineBytes, "padding")
	}
}

func (d *dumper) payload(t tritfmt.Tensor) {
	fmt.Fprintf(d.out, "\npayload of %q%s\n", t.Name, d.role(t))
	d.pos = int(t.Offset)
	end := d.pos + int(t.Size)
	for i := 0; i < tensorLines && d.pos < end; i++ {
		part := d.data[d.pos:min(d.pos+lineBytes, end)]
		if t.Type == tritfmt.Trit {
			d.line(len(part), d.describeBeat(t, i, part))
		} else {
			d.line(len(part), describeFloats(t.Type, part))
		}
	}
	d.skipTo(end)
}

// role says what a tensor is part of, if it is not a weight of its own.
func (d *dumper) role(t tritfmt.Tensor) string {
	if strings.HasPrefix(t.Name, bundle.Prefix) {
		return ": a gzipped file, one byte to an element"
	}
	weight, isHalf := arch.MatrixOf(t.Name)
	if !isHalf {
		return ""
	}
	grouped, err := d.file.Grouped(weight)
	switch {
	case err != nil:
		d.problem = cmp.Or(d.problem, err)
		return fmt.Sprintf(": half of %q, which is invalid", weight)
	case t.Type == tritfmt.Trit:
		return fmt.Sprintf(": the trits of %q, in groups of %d columns", weight, grouped.GroupCols())
	}
	return fmt.Sprintf(": the scales of %q, %d to a row", weight, grouped.Cols()/grouped.GroupCols())
}

// describeBeat draws a beat's trits, with ! for a column that breaks the rules.
func (d *dumper) describeBeat(t tritfmt.Tensor, index int, beat []byte) string {
	cols, beatsPerRow := t.Shape[1], (t.Shape[1]-1)/beatCols+1
	row, first := index/beatsPerRow, index%beatsPerRow*beatCols
	pos, neg := binary.LittleEndian.Uint64(beat), binary.LittleEndian.Uint64(beat[8:])
	var trits []byte
	for col := first; col < first+beatCols && (col < cols || pos|neg != 0); col++ {
		code := pos&1 | neg&1<<1
		if code == 3 || code != 0 && col >= cols {
			code = 3
			if d.problem == nil {
				d.problem = &tritfmt.PlaneError{Tensor: t.Name, Row: row, Beat: first / beatCols, Column: col, Padding: pos&neg&1 == 0}
			}
		}
		trits = append(trits, "0+-!"[code])
		pos, neg = pos>>1, neg>>1
	}
	return fmt.Sprintf("row %d, beat %d: %s", row, first/beatCols, trits)
}

func describeFloats(dtype tritfmt.DType, raw []byte) string {
	encoding := checkpoint.EncodingOf(dtype)
	values := make([]float32, len(raw)/encoding.BlockSize)
	encoding.Decode(values, raw)
	return fmt.Sprintf("%.6g", values)
}
