package spm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"unicode/utf8"
)

// Rules replace sequences of characters before encoding, usually to apply NFKC. They are empty, or hold the size of a
// trie in four bytes, the trie, and the replacements, each of which ends in a zero byte.
//
// The trie is a double array of 32-bit units. A unit holds the byte that leads to it, whether a rule ends there, and
// an offset. Its children are at index ^ offset ^ byte, and the child for byte 0 is the place of the replacement.
type Rules []byte

// These bound the work and the growth for each character. NFKC's longest replacement has 33 bytes.
const maxRuleBytes, maxReplacementBytes = 64, 64

func (r Rules) check() error {
	if len(r) > 0 && (len(r) < 4 || uint64(binary.LittleEndian.Uint32(r)) > uint64(len(r)-4)) {
		return errors.New("the normalisation rules are cut short")
	}
	return nil
}

// Match returns the replacement for the longest rule that text starts with, and that rule's length, which is 0 if there
// is none. A malformed rule counts as none.
func (r Rules) Match(text string) (replacement []byte, length int) {
	if len(r) == 0 {
		return nil, 0
	}
	size := binary.LittleEndian.Uint32(r)
	trie, replacements := r[4:][:size], r[4:][size:]
	const isValue, endsRule, wideOffset = 1 << 31, 1 << 8, 1 << 9
	unit := func(index uint32) uint32 {
		if index >= size/4 {
			return 1<<32 - 1 // no byte leads here, and it is no replacement's place
		}
		return binary.LittleEndian.Uint32(trie[4*index:])
	}
	offset := func(u uint32) uint32 { return u >> 10 << (u & wideOffset >> 6) }

	index := offset(unit(0))
	for i := range min(len(text), maxRuleBytes) {
		index ^= uint32(text[i])
		u := unit(index)
		if u&(isValue|0xFF) != uint32(text[i]) {
			break
		}
		index ^= offset(u)
		place := int(unit(index) &^ isValue)
		if u&endsRule == 0 || place >= len(replacements) || i+1 < len(text) && !utf8.RuneStart(text[i+1]) {
			continue
		}
		rest := replacements[place:]
		if found, _, ended := bytes.Cut(rest[:min(len(rest), maxReplacementBytes+1)], []byte{0}); ended && utf8.Valid(found) {
			replacement, length = found, i+1
		}
	}
	return replacement, length
}
