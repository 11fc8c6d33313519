package tokenizer

import "strings"

// A byte-level vocabulary spells each byte as one visible character. Visible Latin-1 bytes stand for themselves;
// the other 68 (0-32, 127-160 and 173) take the characters from U+0100 on, in order.
const (
	firstLowStandIn  = 0x100
	firstHighStandIn = firstLowStandIn + 33
	softHyphenSpelt  = firstHighStandIn + 34
	alphabetEnd      = softHyphenSpelt + 1
)

func spellByte(b byte) rune {
	switch {
	case b <= ' ':
		return firstLowStandIn + rune(b)
	case b >= 127 && b <= 160:
		return firstHighStandIn + rune(b-127)
	case b == 173:
		return softHyphenSpelt
	}
	return rune(b)
}

// byteOf reverses spellByte; ok is false for a character outside the alphabet.
func byteOf(r rune) (b byte, ok bool) {
	switch {
	case r < firstLowStandIn:
		b = byte(r)
	case r < firstHighStandIn:
		b = byte(r - firstLowStandIn)
	case r < softHyphenSpelt:
		b = byte(r - firstHighStandIn + 127)
	default:
		b = 173
	}
	return b, spellByte(b) == r
}

func spell(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r >= 127 }) {
		return text
	}
	var spelt strings.Builder
	spelt.Grow(2 * len(text))
	for i := range len(text) {
		spelt.WriteRune(spellByte(text[i]))
	}
	return spelt.String()
}
