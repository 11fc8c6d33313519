package disk

// An entry is a file with these fields. Its data is as it lies in memory, and the rest is little-endian.
//
//	count      uint32                how many tokens of its page it covers, from 1 to 64
//	tokens     [64]uint32            those tokens, and then zeros
//	data       a size that the layout fixes
//	checksum   [2]uint32             CRC-32C and CRC-32 of the name and all of the above
//
// Its name is PARENT-KEY.KIND.tritkv. PARENT is the key of the page before its own, or the root's.
// KEY is a hash of PARENT and the tokens, so a name vouches for the tokens without the checksum.

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

const (
	headerBytes   = 4 + 4*kv.PageTokens
	checksumBytes = 8

	// stepBytes is how much is summed at a time, while the processor's cache has it.
	stepBytes = 256 << 10
)

var errDamaged = errors.New("the entry is damaged")

// A key stands for an identity, a variant and a sequence of tokens.
type key [16]byte

func keyOf(text []byte) key {
	sum := sha256.Sum256(text)
	return key(sum[:])
}

// root returns the key of no tokens.
func (s *Store) root(variant int) key {
	return keyOf(fmt.Appendf(nil, "%x %+v %d", s.options.Identity, s.options.Layout, variant))
}

// child returns the key after up to a page of tokens more.
func (k key) child(tokens []int) key { return keyOf(append(k[:], encodeHeader(tokens)...)) }

// A name is that of an entry's file.
type name struct {
	parent, key key
	kind        kv.Kind
}

func nameOf(parent key, tokens []int, kind kv.Kind) name {
	return name{parent: parent, key: parent.child(tokens), kind: kind}
}

var suffixes = [...]string{kv.Page: ".page.tritkv", kv.Pane: ".pane.tritkv", kv.State: ".state.tritkv"}

func (n name) String() string { return fmt.Sprintf("%x-%x%s", n.parent, n.key, suffixes[n.kind]) }

// parseName reports whether a file has exactly the name of an entry.
func parseName(text string) (n name, ok bool) {
	const digits = 2 * len(key{})
	if len(text) <= 2*digits {
		return name{}, false
	}
	kind := slices.Index(suffixes[:], text[2*digits+1:])
	n.kind = kv.Kind(kind)
	return n, kind >= 0 && text[digits] == '-' && n.parent.parse(text) && n.key.parse(text[digits+1:])
}

// parse reads a key from the start of text. Unlike package hex, it takes lower case only.
func (k *key) parse(text string) bool {
	for i := range k {
		high := strings.IndexByte(hexDigits, text[2*i])
		low := strings.IndexByte(hexDigits, text[2*i+1])
		if high < 0 || low < 0 {
			return false
		}
		k[i] = byte(high<<4 | low)
	}
	return true
}

const hexDigits = "0123456789abcdef"

func entryBytes(dataBytes int64) int64 { return headerBytes + dataBytes + checksumBytes }

func encodeHeader(tokens []int) []byte {
	header := make([]byte, headerBytes)
	binary.LittleEndian.PutUint32(header, uint32(len(tokens)))
	for i, id := range tokens {
		binary.LittleEndian.PutUint32(header[4+4*i:], uint32(id))
	}
	return header
}

// readHeader returns the tokens that an entry's name stands for.
func readHeader(r io.Reader, n name) ([]int, error) {
	header := make([]byte, headerBytes)
	if _, err := io.ReadFull(r, header); err != nil {
		return nil, err
	}
	count := binary.LittleEndian.Uint32(header)
	if count == 0 || count > kv.PageTokens {
		return nil, errDamaged
	}
	tokens := make([]int, count)
	for i := range tokens {
		tokens[i] = int(binary.LittleEndian.Uint32(header[4+4*i:]))
	}
	if n.parent.child(tokens) != n.key || !bytes.Equal(header, encodeHeader(tokens)) {
		return nil, errDamaged
	}
	return tokens, nil
}

// A checksum is two different CRCs, which processors compute far faster than any other 64 bits.
type checksum struct{ castagnoli, ieee hash.Hash32 }

// newChecksum returns one that has taken all but the data.
func newChecksum(n name, tokens []int) checksum {
	c := checksum{crc32.New(crc32.MakeTable(crc32.Castagnoli)), crc32.NewIEEE()}
	c.add([]byte(n.String()))
	c.add(encodeHeader(tokens))
	return c
}

func (c checksum) add(data []byte) {
	c.castagnoli.Write(data)
	c.ieee.Write(data)
}

func (c checksum) encode() []byte {
	first := binary.LittleEndian.AppendUint32(nil, c.castagnoli.Sum32())
	return binary.LittleEndian.AppendUint32(first, c.ieee.Sum32())
}

func writeEntry(w io.Writer, n name, tokens []int, data []byte) error {
	if _, err := w.Write(encodeHeader(tokens)); err != nil {
		return err
	}
	sum := newChecksum(n, tokens)
	for step := range slices.Chunk(data, stepBytes) {
		sum.add(step)
		if _, err := w.Write(step); err != nil {
			return err
		}
	}
	_, err := w.Write(sum.encode())
	return err
}

// readData reads and checks what follows the header. If dst is nil, it only checks.
func readData(r io.Reader, n name, tokens []int, dataBytes int, dst []byte) error {
	var scratch []byte
	if dst == nil {
		scratch = make([]byte, min(stepBytes, dataBytes))
	}
	sum := newChecksum(n, tokens)
	for at := 0; at < dataBytes; at += stepBytes {
		step := scratch
		if dst != nil {
			step = dst[at:]
		}
		step = step[:min(stepBytes, dataBytes-at)]
		if _, err := io.ReadFull(r, step); err != nil {
			return err
		}
		sum.add(step)
	}
	stated := make([]byte, checksumBytes)
	if _, err := io.ReadFull(r, stated); err != nil {
		return err
	}
	if !bytes.Equal(stated, sum.encode()) {
		return errDamaged
	}
	return nil
}
