package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// Text below the first combining mark is in NFC already.
const firstMark = 0x300

// A Hangul syllable is computed from a leading consonant, a vowel and an optional trailing consonant.
const (
	syllableBase, syllables = 0xAC00, leads * vowels * trails
	leadBase, leads         = 0x1100, 19
	vowelBase, vowels       = 0x1161, 21
	trailBase, trails       = 0x11A7, 28 // trail 0 is no consonant
)

type canonicalForms struct {
	class    map[rune]uint8 // combining class; 0 is a starter
	parts    map[rune][]rune
	composed map[[2]rune]rune
}

var canonical = sync.OnceValue(func() *canonicalForms {
	c := &canonicalForms{make(map[rune]uint8), make(map[rune][]rune), make(map[[2]rune]rune)}
	for _, entry := range unicodeSection("combining") {
		c.class[entry[0]] = uint8(entry[1])
	}
	for _, entry := range unicodeSection("composed") {
		c.parts[entry[0]] = entry[1:]
		c.composed[[2]rune(entry[1:])] = entry[0]
	}
	for _, entry := range unicodeSection("excluded") {
		c.parts[entry[0]] = entry[1:]
	}
	return c
})

// nfc returns text in Normalization Form C (Unicode Standard Annex 15).
func nfc(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r >= firstMark }) {
		return text
	}
	c := canonical()
	runes := make([]rune, 0, len(text))
	for _, r := range text {
		runes = c.decompose(runes, r)
	}
	c.sortMarks(runes)
	return string(c.compose(runes))
}

// beforeNFC turns a question about a span of nfc(text) into one about the span of text that it came from.
// Spans must come from left to right. NFC never reaches back across an ASCII character, so the two texts are walked
// in chunks that each start with one; a span's edge inside a chunk moves out to the chunk's edge.
func beforeNFC(text string, ask AsText) AsText {
	var from, to, composedFrom, composedTo int // the current chunk, in each text
	seek := func(offset int) {
		for composedTo <= offset {
			from, composedFrom = to, composedTo
			for to++; to < len(text) && text[to] >= utf8.RuneSelf; {
				to++
			}
			composedTo += len(nfc(text[from:to]))
		}
	}
	return func(start, end int) bool {
		seek(start)
		first := from
		if seek(end - 1); end-1 == composedFrom {
			return ask(first, from+1)
		}
		return ask(first, to)
	}
}

// decompose leaves Hangul syllables whole: composing would only put them back.
func (c *canonicalForms) decompose(dst []rune, r rune) []rune {
	parts, ok := c.parts[r]
	if !ok {
		return append(dst, r)
	}
	for _, part := range parts {
		dst = c.decompose(dst, part)
	}
	return dst
}

func (c *canonicalForms) sortMarks(runes []rune) {
	for start := 0; start < len(runes); {
		end := start
		for end < len(runes) && c.class[runes[end]] != 0 {
			end++
		}
		slices.SortStableFunc(runes[start:end], func(a, b rune) int { return cmp.Compare(c.class[a], c.class[b]) })
		start = end + 1
	}
}

// compose joins, in place, each character to the last starter unless a character between them blocks it.
func (c *canonicalForms) compose(runes []rune) []rune {
	out, starter := runes[:0], none
	for _, r := range runes {
		class, last := c.class[r], len(out)-1
		if starter != none && (starter == last || c.class[out[last]] < class) {
			if joined, ok := c.join(out[starter], r); ok {
				out[starter] = joined
				continue
			}
		}
		if class == 0 {
			starter = len(out)
		}
		out = append(out, r)
	}
	return out
}

func (c *canonicalForms) join(a, b rune) (rune, bool) {
	within := func(r, base, count rune) bool { return r >= base && r < base+count }
	switch {
	case within(a, leadBase, leads) && within(b, vowelBase, vowels):
		return syllableBase + ((a-leadBase)*vowels+b-vowelBase)*trails, true
	case within(a, syllableBase, syllables) && (a-syllableBase)%trails == 0 && within(b, trailBase+1, trails-1):
		return a + b - trailBase, true
	}
	joined, ok := c.composed[[2]rune{a, b}]
	return joined, ok
}
