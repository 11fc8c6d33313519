package jinja

import (
	"slices"
	"strings"
	"unicode"
)

// A Text is a string that remembers, through every operation, which of its bytes a person typed.
type Text struct {
	s     string
	typed []bool
}

// Literal returns a Text that nobody typed.
func Literal(s string) Text { return Text{s, make([]bool, len(s))} }

// Typed returns a Text that was typed from end to end.
func Typed(s string) Text { return Text{s, slices.Repeat([]bool{true}, len(s))} }

func (t Text) String() string { return t.s }

// AnyTyped reports whether any byte from start up to end was typed.
func (t Text) AnyTyped(start, end int) bool { return slices.Contains(t.typed[start:end], true) }

func (t Text) slice(start, end int) Text { return Text{t.s[start:end], t.typed[start:end]} }

func join(parts ...Text) Text {
	var s strings.Builder
	var typed []bool
	for _, part := range parts {
		s.WriteString(part.s)
		typed = append(typed, part.typed...)
	}
	return Text{s.String(), typed}
}

func (t Text) trimLeft(cut func(rune) bool) Text {
	return t.slice(len(t.s)-len(strings.TrimLeftFunc(t.s, cut)), len(t.s))
}

func (t Text) trimRight(cut func(rune) bool) Text {
	return t.slice(0, len(strings.TrimRightFunc(t.s, cut)))
}

func (r *run) split(t Text, separator string) List {
	if separator == "" {
		fail("an empty separator is not supported")
	}
	var parts List
	at := 0
	for part := range strings.SplitSeq(t.s, separator) {
		r.charge(0)
		parts = append(parts, t.slice(at, at+len(part)))
		at += len(part) + len(separator)
	}
	return parts
}

func (r *run) joinWith(items List, separator Text) Text {
	var parts []Text
	for i, item := range items {
		if i > 0 {
			parts = append(parts, separator)
		}
		text := toText(item)
		r.charge(int64(len(text.s) + len(separator.s)))
		parts = append(parts, text)
	}
	return join(parts...)
}

// recase applies a change of case. Beyond ASCII, Go's rules are not Python's.
func (t Text) recase(change func(string) string) Text {
	if strings.ContainsFunc(t.s, func(r rune) bool { return r > unicode.MaxASCII }) {
		fail("changing the case of text beyond ASCII is not supported")
	}
	return Text{change(t.s), t.typed}
}

func capitalize(s string) string {
	first := min(1, len(s))
	return strings.ToUpper(s[:first]) + strings.ToLower(s[first:])
}

// isSpace is Python's str.isspace, which adds the four ASCII separators to Unicode's white space.
func isSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }
