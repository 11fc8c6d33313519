package checkpoint

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
)

// Cursor reads the little-endian fields of a header in order. After the first
// failure every read returns zero or nil, and Err reports that failure.
type Cursor struct {
	file  File
	r     *bufio.Reader
	pos   int64
	limit int64
	err   error
}

// NewCursor returns a cursor at the start of a header of at most limit bytes.
func NewCursor(f File, limit int64) *Cursor {
	return &Cursor{file: f, r: bufio.NewReaderSize(io.NewSectionReader(f.Data, 0, f.Size), 64<<10), limit: limit}
}

// Err returns the first failure, with the file's name.
func (c *Cursor) Err() error { return c.err }

// Pos returns the offset of the next field.
func (c *Cursor) Pos() int64 { return c.pos }

// Failf records a failure, unless there was an earlier one.
func (c *Cursor) Failf(format string, args ...any) {
	if c.err == nil {
		c.err = c.file.Errorf(format, args...)
	}
}

// Holds reports whether count items of size bytes can follow, and fails if not.
// Call it before allocating by a count that the file declares.
func (c *Cursor) Holds(count uint64, size int) bool {
	switch {
	case count > uint64(c.file.Size-c.pos)/uint64(size):
		c.Failf("the header runs past the end at byte %d: %w", c.pos, ErrTruncated)
	case count > uint64(c.limit-c.pos)/uint64(size):
		c.Failf("the header is over the limit of %d bytes", c.limit)
	}
	return c.err == nil
}

// Bytes reads n bytes into new memory.
func (c *Cursor) Bytes(n uint64) []byte {
	if !c.Holds(n, 1) {
		return nil
	}
	b := make([]byte, n)
	if _, err := io.ReadFull(c.r, b); err != nil {
		c.err = fmt.Errorf("%s: reading the header: %w", c.file.Name, err)
		return nil
	}
	c.pos += int64(n)
	return b
}

// Uint reads an unsigned integer of size bytes.
func (c *Cursor) Uint(size int) uint64 {
	var wide [8]byte
	copy(wide[:], c.Bytes(uint64(size)))
	return binary.LittleEndian.Uint64(wide[:])
}

// Uints reads count unsigned integers of size bytes each.
func (c *Cursor) Uints(count uint64, size int) []uint64 {
	if !c.Holds(count, size) {
		return nil
	}
	values := make([]uint64, count)
	for i := range values {
		values[i] = c.Uint(size)
	}
	return values
}
