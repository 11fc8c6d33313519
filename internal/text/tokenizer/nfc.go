package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/text/tokenizer/pattern"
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
	unstable pattern.Set // the characters that NFC may replace, move or join to the one before
}

var canonical = sync.OnceValue(func() *canonicalForms {
	c := &canonicalForms{class: make(map[rune]uint8), parts: make(map[rune][]rune), composed: make(map[[2]rune]rune)}
	unstable := []pattern.Range{{First: vowelBase, Last: vowelBase + vowels - 1}, {First: trailBase, Last: trailBase + trails - 1}}
	mark := func(r rune) { unstable = append(unstable, pattern.Range{First: r, Last: r}) }
	for _, entry := range unicodeSection("combining") {
		c.class[entry[0]] = uint8(entry[1])
		mark(entry[0])
	}
	for _, entry := range unicodeSection("composed") {
		c.parts[entry[0]] = entry[1:]
		c.composed[[2]rune(entry[1:])] = entry[0]
		mark(entry[2])
	}
	for _, entry := range unicodeSection("excluded") {
		c.parts[entry[0]] = entry[1:]
		mark(entry[0])
	}
	c.unstable = pattern.NewSet(unstable)
	return c
})

// composeNFC is the normalizer for Normalization Form C (Unicode Standard Annex 15). Only a run of unstable characters
// can change, together with the character before it.
func composeNFC(text string, replace func(start, end int, with string)) {
	var runes []rune
	compose := func(start, end int) {
		c := canonical()
		runes = runes[:0]
		for _, r := range text[start:end] {
			runes = c.decompose(runes, r)
		}
		c.sortMarks(runes)
		composed := string(c.compose(runes))
		// Leaving out a first character that stays keeps the edge of an added token exact.
		if _, size := utf8.DecodeRuneInString(composed); strings.HasPrefix(text[start:end], composed[:size]) {
			start, composed = start+size, composed[size:]
		}
		if composed != text[start:end] {
			replace(start, end, composed)
		}
	}
	start, inRun := 0, false
	for at, r := range text {
		if r >= firstMark && canonical().unstable.Has(r) {
			inRun = true
			continue
		}
		if inRun {
			compose(start, at)
		}
		start, inRun = at, false
	}
	if inRun {
		compose(start, len(text))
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
