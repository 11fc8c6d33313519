package schema

import (
	"fmt"
	"unicode"
)

// A span is the characters, or other numbers, from low to high.
type span struct{ low, high rune }

func (s span) has(r rune) bool { return s.low <= r && r <= s.high }

func (s span) clip(to span) span { return span{max(s.low, to.low), min(s.high, to.high)} }

type classKey struct {
	spans string
	form  form
}

// class matches one character from some spans, in every spelling that a form has for it.
func (c *compiler) class(at *node, spans []span, f form) *term {
	var text []byte
	for _, s := range spans {
		text = append(text, byte(s.low), byte(s.low>>8), byte(s.low>>16), byte(s.high), byte(s.high>>8), byte(s.high>>16))
	}
	key := classKey{string(text), f}
	if known, ok := c.classes[key]; ok {
		return known
	}
	var choices []*term
	for _, s := range spans {
		c.spend(at, 1)
		if f == asJSON {
			choices = append(choices, c.inJSON(s))
		} else {
			choices = append(choices, c.inUTF8(s))
		}
	}
	c.classes[key] = c.either(choices...)
	return c.classes[key]
}

var shortEscapes = []struct {
	character rune
	letter    byte
}{{'"', '"'}, {'\\', '\\'}, {'/', '/'}, {'\b', 'b'}, {'\f', 'f'}, {'\n', 'n'}, {'\r', 'r'}, {'\t', 't'}}

// inJSON matches a character inside a JSON string.
func (g *terms) inJSON(s span) *term {
	var choices []*term
	for _, unescaped := range []span{{' ', '!'}, {'#', '['}, {']', unicode.MaxRune}} {
		choices = append(choices, g.inUTF8(s.clip(unescaped)))
	}
	for _, escape := range shortEscapes {
		if s.has(escape.character) {
			choices = append(choices, g.literal(fmt.Sprintf(`\%c`, escape.letter)))
		}
	}
	choices = append(choices, g.codeUnit(s.clip(span{0, 0xD7FF})), g.codeUnit(s.clip(span{0xE000, 0xFFFF})))

	// A pair of surrogates is two digits of ten bits.
	beyond := s.clip(span{0x10000, unicode.MaxRune})
	pair := g.numeral(span{beyond.low - 0x10000, beyond.high - 0x10000}, 1, 10, func(place int, digits span) *term {
		base := []rune{0xDC00, 0xD800}[place]
		return g.codeUnit(span{base + digits.low, base + digits.high})
	})
	return g.either(append(choices, pair)...)
}

// codeUnit matches an escape such as \u00e9.
func (g *terms) codeUnit(s span) *term {
	number := g.numeral(s, 3, 4, func(_ int, digits span) *term {
		letters := digits.clip(span{10, 15})
		return g.either(g.offset('0', digits.clip(span{0, 9})), g.offset('a'-10, letters), g.offset('A'-10, letters))
	})
	return g.then(g.literal(`\u`), number)
}

// utf8Lengths lists the characters, without the surrogates, by how many bytes continue their first.
var utf8Lengths = []struct {
	characters    span
	lead          rune
	continuations int
}{
	{span{0, 0x7F}, 0, 0},
	{span{0x80, 0x7FF}, 0xC0, 1},
	{span{0x800, 0xD7FF}, 0xE0, 2},
	{span{0xE000, 0xFFFF}, 0xE0, 2},
	{span{0x10000, unicode.MaxRune}, 0xF0, 3},
}

func (g *terms) inUTF8(s span) *term {
	var choices []*term
	for _, length := range utf8Lengths {
		choices = append(choices, g.numeral(s.clip(length.characters), length.continuations, 6, func(place int, digits span) *term {
			if place == length.continuations {
				return g.offset(length.lead, digits)
			}
			return g.offset(0x80, digits)
		}))
	}
	return g.either(choices...)
}

// offset matches one byte, which is base plus a number of a span.
func (g *terms) offset(base rune, s span) *term {
	if s.low > s.high {
		return nil
	}
	return g.between(byte(base+s.low), byte(base+s.high))
}

// numeral matches the numbers of a span, written from a place down to place 0 in digits of so many bits.
func (g *terms) numeral(s span, place, bits int, digit func(place int, digits span) *term) *term {
	if s.low > s.high {
		return nil
	}
	if place == 0 {
		return digit(0, s)
	}
	shift := place * bits
	all := span{0, 1<<shift - 1}
	first := span{s.low >> shift, s.low >> shift}
	last := span{s.high >> shift, s.high >> shift}
	lower := span{s.low & all.high, s.high & all.high}
	join := func(leading, rest span) *term {
		if leading.low > leading.high {
			return nil
		}
		return g.then(digit(place, leading), g.numeral(rest, place-1, bits, digit))
	}
	if first == last || lower == all {
		return join(span{first.low, last.low}, lower)
	}
	return g.either(
		join(first, span{lower.low, all.high}),
		join(span{first.low + 1, last.low - 1}, all),
		join(last, span{0, lower.high}))
}
