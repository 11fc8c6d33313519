package tritfmt

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"unicode/utf8"
)

const (
	magic          = "TRIT"
	version        = 1
	alignment      = 64
	maxConfigBytes = 16 << 20
	maxTensors     = 1 << 20
)

// A header is everything before the payload. It borrows nothing from the
// file, so a file that changes later cannot undo its checks.
type header struct {
	hash    uint64
	config  []byte
	records []record
	byName  map[string]*record
	size    int // with its padding: the offset of the payload
}

// decode runs checks 1 to 16 on a whole file, reading only its header.
func (h *header) decode(file []byte) error {
	c := &cursor{data: file}
	if err := h.decodePreamble(c); err != nil {
		return err
	}
	if err := h.decodeRecords(c); err != nil {
		return err
	}
	c.bytes(-c.pos & (alignment - 1))
	if c.short {
		return c.truncated()
	}
	h.size = c.pos
	return h.checkExtents(uint64(len(file) - h.size))
}

func (h *header) decodePreamble(c *cursor) error {
	// A field past the end reads as zero, which only version would mistake for a fault of its own.
	if got := c.bytes(len(magic)); !c.short && string(got) != magic {
		return formatErrorf("bad magic: not a .trit file")
	}
	switch v := c.uint32(); {
	case c.short:
		return c.truncated()
	case v == 0:
		return formatError{ErrVersion0}
	case v != version:
		return formatErrorf("unsupported .trit version %d", v)
	}
	if flags := c.uint32(); flags != 0 {
		return formatErrorf("unknown header flags 0x%x", flags)
	}
	h.hash = c.uint64()
	configBytes := c.uint32()
	if err := checkConfigSize(uint64(configBytes)); err != nil {
		return err
	}
	h.config = bytes.Clone(c.bytes(int(configBytes)))
	return checkConfigText(h.config)
}

func (h *header) decodeRecords(c *cursor) error {
	count := c.uint32()
	if err := checkTensorCount(uint64(count)); err != nil {
		return err
	}
	// The count sizes allocations only once the bytes for it are known to exist.
	if c.short || int(count) > (len(c.data)-c.pos)/minRecordBytes {
		return c.truncated()
	}
	h.records = make([]record, count)
	for i := range h.records {
		if err := h.records[i].decode(c); err != nil {
			return err
		}
	}
	return h.indexNames()
}

func (h *header) indexNames() error {
	h.byName = make(map[string]*record, len(h.records))
	for i := range h.records {
		r := &h.records[i]
		h.byName[r.name] = r
		isDuplicate := len(h.byName) <= i // without a second look-up
		if isDuplicate {
			return formatErrorf("duplicate tensor name %q", r.name)
		}
	}
	return nil
}

// checkExtents makes sure that tensors lie inside the payload and apart.
func (h *header) checkExtents(payloadBytes uint64) error {
	occupied := make([]*record, 0, len(h.records))
	for i := range h.records {
		r := &h.records[i]
		if r.offset > payloadBytes || r.size > payloadBytes-r.offset {
			return inTensor(r.name, formatErrorf(
				"truncated .trit file: %d bytes at offset %d run past the end of the payload, which has %d",
				r.size, r.offset, payloadBytes))
		}
		if r.size > 0 {
			occupied = append(occupied, r)
		}
	}
	slices.SortFunc(occupied, func(a, b *record) int { return cmp.Compare(a.offset, b.offset) })
	for i := 1; i < len(occupied); i++ {
		a, b := occupied[i-1], occupied[i]
		if a.offset+a.size > b.offset {
			return formatErrorf("tensors %q and %q overlap", a.name, b.name)
		}
	}
	return nil
}

// encode returns the header with its padding.
func (h *header) encode() []byte {
	le := binary.LittleEndian
	b := append(make([]byte, 0, h.size), magic...)
	b = le.AppendUint32(b, version)
	b = le.AppendUint32(b, 0) // flags
	b = le.AppendUint64(b, h.hash)
	b = le.AppendUint32(b, uint32(len(h.config)))
	b = append(b, h.config...)
	b = le.AppendUint32(b, uint32(len(h.records)))
	for i := range h.records {
		b = h.records[i].appendTo(b)
	}
	return append(b, make([]byte, -len(b)&(alignment-1))...)
}

func checkConfigSize(n uint64) error {
	if n > maxConfigBytes {
		return formatErrorf("config of %d bytes is over the limit of 16 MiB", n)
	}
	return nil
}

func checkConfigText(config []byte) error {
	if !utf8.Valid(config) {
		return formatErrorf("config is not valid UTF-8")
	}
	return nil
}

func checkTensorCount(n uint64) error {
	if n > maxTensors {
		return formatErrorf("tensor count %d is over the limit of %d", n, maxTensors)
	}
	return nil
}

// A cursor reads little-endian fields. Once a field runs past the end, short
// is set and every field is zero.
type cursor struct {
	data  []byte
	pos   int
	short bool
}

func (c *cursor) bytes(n int) []byte {
	if c.short || n > len(c.data)-c.pos {
		c.short = true
		return nil
	}
	c.pos += n
	return c.data[c.pos-n : c.pos]
}

func (c *cursor) integer(size int) uint64 {
	var word [8]byte
	copy(word[:], c.bytes(size))
	return binary.LittleEndian.Uint64(word[:])
}

func (c *cursor) uint8() uint8   { return uint8(c.integer(1)) }
func (c *cursor) uint16() uint16 { return uint16(c.integer(2)) }
func (c *cursor) uint32() uint32 { return uint32(c.integer(4)) }
func (c *cursor) uint64() uint64 { return c.integer(8) }

func (c *cursor) truncated() error {
	return formatErrorf("truncated .trit file: it ends inside the header, after %d bytes", len(c.data))
}
