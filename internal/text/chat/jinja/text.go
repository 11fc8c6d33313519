package jinja

import (
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Text is a string that remembers, through every operation, which of its bytes a person typed.
type Text struct {
	s      string
	typed  []bool // by byte, or nil if none was
	markup bool   // it came from the filter safe, so + escapes what is joined to it
}

// Literal returns a Text that nobody typed.
func Literal(s string) Text { return Text{s: s} }

// Typed returns a Text that was typed from end to end, apart from any occurrences of the trusted strings.
func Typed(s string, trusted ...string) Text {
	t := Text{s: s, typed: slices.Repeat([]bool{true}, len(s))}
	for _, part := range trusted {
		for at := 0; part != ""; at += len(part) {
			found := strings.Index(s[at:], part)
			if found < 0 {
				break
			}
			at += found
			clear(t.typed[at:][:len(part)])
		}
	}
	return t
}

// Concat joins texts, and keeps track of what was typed.
func Concat(parts ...Text) Text {
	b := (&run{workLeft: math.MaxInt64}).builder()
	for _, part := range parts {
		b.add(part)
	}
	return b.text()
}

// Before returns the text up to the first occurrence of mark that nobody typed.
func (t Text) Before(mark string) (before Text, found bool) {
	for at := 0; ; at++ {
		next := strings.Index(t.s[at:], mark)
		if next < 0 {
			return t, false
		}
		at += next
		if !t.AnyTyped(at, at+len(mark)) {
			return t.slice(0, at), true
		}
	}
}

func (t Text) String() string { return t.s }

// AnyTyped reports whether any byte from start up to end was typed.
func (t Text) AnyTyped(start, end int) bool {
	return t.typed != nil && slices.Contains(t.typed[start:end], true)
}

func (t Text) slice(start, end int) Text {
	if t.typed == nil {
		return Literal(t.s[start:end])
	}
	return Text{s: t.s[start:end], typed: t.typed[start:end]}
}

// A builder makes a Text, and pays for it.
type builder struct {
	*run
	s     strings.Builder
	typed []bool // up to the last part that had marks
}

func (r *run) builder() *builder { return &builder{run: r} }

func (b *builder) add(t Text) {
	b.charge(stepWork + len(t.s))
	if t.typed != nil {
		b.typed = append(append(b.typed, make([]bool, b.s.Len()-len(b.typed))...), t.typed...)
	}
	b.s.WriteString(t.s)
}

func (b *builder) addLiteral(s string) { b.add(Literal(s)) }

// addMapped adds t with each character replaced by what change returns for it, unless that is "".
func (b *builder) addMapped(t Text, change func(at int, char rune) string) {
	b.charge(len(t.s))
	done := 0
	for at, char := range t.s {
		with := change(at, char)
		if with == "" {
			continue
		}
		b.add(t.slice(done, at))
		if t.AnyTyped(at, at+1) {
			b.add(Typed(with))
		} else {
			b.addLiteral(with)
		}
		done = at + charSize(t.s[at:])
	}
	b.add(t.slice(done, len(t.s)))
}

func (b *builder) text() Text {
	if b.typed != nil {
		b.typed = append(b.typed, make([]bool, b.s.Len()-len(b.typed))...)
	}
	return Text{s: b.s.String(), typed: b.typed}
}

func charSize(s string) int {
	_, size := utf8.DecodeRuneInString(s)
	return size
}

func (r *run) concat(left, right Text) Text {
	b := r.builder()
	r.charge(itemWork)
	b.add(left)
	b.add(right)
	return b.text()
}

func (r *run) join(items List, separator Text) Text {
	b := r.builder()
	for i, item := range items {
		if i > 0 {
			b.add(separator)
		}
		b.add(r.toText(item))
	}
	return b.text()
}

func (r *run) mapped(t Text, change func(at int, char rune) string) Text {
	b := r.builder()
	b.addMapped(t, change)
	return b.text()
}

var entities = map[rune]string{'&': "&amp;", '<': "&lt;", '>': "&gt;", '"': "&#34;", '\'': "&#39;"}

// escapeHTML returns markup as it is.
func (r *run) escapeHTML(t Text) Text {
	if !t.markup {
		t = r.mapped(t, func(_ int, char rune) string { return entities[char] })
		t.markup = true
	}
	return t
}

// recase is Python's lower, upper, capitalize or title.
func (r *run) recase(t Text, method string) Text {
	r.chargeEach(len(t.s), stepWork)
	afterLetter := false
	return r.mapped(t, func(at int, char rune) string {
		follows := afterLetter
		afterLetter = isCased(char)
		switch {
		case method == "upper" && char == 'ß':
			return "SS"
		case method == "upper":
			return upper(char, unicode.UpperCase)
		case method == "capitalize" && at == 0, method == "title" && !follows:
			return upper(char, unicode.TitleCase)
		case char == 'İ':
			return "i\u0307"
		case char == 'Σ':
			if next, _ := utf8.DecodeRuneInString(t.s[at+len("Σ"):]); follows && !isCased(next) {
				return "ς"
			}
		}
		return ifChanged(char, unicode.ToLower(char))
	})
}

func isCased(char rune) bool {
	return unicode.IsUpper(char) || unicode.IsLower(char) || unicode.IsTitle(char)
}

// upper refuses a small letter without a single capital, such as ﬁ, for which Python has tables that Go lacks.
func upper(char rune, toCase int) string {
	capital := unicode.To(toCase, char)
	if unicode.IsLower(char) && !unicode.IsUpper(unicode.ToUpper(char)) {
		unsupported("the capital of", string(char))
	}
	return ifChanged(char, capital)
}

func ifChanged(from, to rune) string {
	if from == to {
		return ""
	}
	return string(to)
}

// isSpace is Python's str.isspace, which adds the four ASCII separators to Unicode's white space.
func isSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }
