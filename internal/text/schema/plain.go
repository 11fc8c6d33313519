package schema

import (
	"slices"
	"unicode"
	"unicode/utf8"
)

// Inside a string nearly every token is allowed, and walking them all would take milliseconds. So the vocabulary sets
// apart the plain tokens, whose characters mean nothing to any syntax. Where a state treats all plain characters alike,
// those tokens are allowed as a ready set, and only the few others are walked.

const (
	longestPlain   = 24 // characters in a plain token
	maxPlainStates = 64 // that plain text of one length may lead to
)

// plainCharacters leaves out controls, the quote, the backslash, the start of a tag, and what a pattern's dot refuses.
var plainCharacters = []span{{' ', '!'}, {'#', ';'}, {'=', '['}, {']', 0x2027}, {0x202A, unicode.MaxRune}}

// plainLength returns the length of a plain token in characters.
func plainLength(text []byte) (length int, isPlain bool) {
	for _, r := range string(text) {
		if !slices.ContainsFunc(plainCharacters, func(s span) bool { return s.has(r) }) {
			return 0, false
		}
		length++
	}
	return length, length <= longestPlain && utf8.Valid(text)
}

func (g *terms) plainCharacter() (t *term) {
	for _, s := range plainCharacters {
		t = g.either(t, g.inUTF8(s))
	}
	return t
}

// A fan is where one plain character leads from a state.
type fan struct {
	states  []*state
	refused bool // whether some character leads nowhere
}

func (f *fan) isMixed() bool { return f.refused && len(f.states) > 0 }

func (m *Matcher) fan(s *state) *fan {
	if s.fan == nil {
		s.fan = new(fan)
		m.spread(s.fan, s, m.plain)
	}
	return s.fan
}

// spread follows from a state every way to finish a character, until the fan proves mixed.
func (m *Matcher) spread(f *fan, from, character *state) {
	switch {
	case from.term == nil:
		f.refused = true
		return
	case character.term == empty:
		f.states = appendNew(f.states, from)
		return
	}
	var last [2]*state
	for b := 0; b < 256 && !f.isMixed(); b++ {
		if !character.term.first.has(byte(b)) {
			continue
		}
		pair := [2]*state{m.next(from, byte(b)), m.next(character, byte(b))}
		if pair != last {
			m.spread(f, pair[0], pair[1])
		}
		last = pair
	}
}

// plainReach reports whether a state allows exactly the plain tokens up to some length. It also returns every state
// that they may lead to.
func (m *Matcher) plainReach(from *state) (length int, ends []*state, ok bool) {
	level := []*state{from}
	for ; length < longestPlain; length++ {
		var next fan
		for _, s := range level {
			f := m.fan(s)
			next.refused = next.refused || f.refused
			next.states = appendNew(next.states, f.states...)
			if next.isMixed() || len(next.states) > maxPlainStates {
				return 0, nil, false
			}
		}
		if next.refused {
			break
		}
		level = next.states
		ends = append(ends, level...)
	}
	return length, ends, true
}

func appendNew(list []*state, states ...*state) []*state {
	for _, s := range states {
		if !slices.Contains(list, s) {
			list = append(list, s)
		}
	}
	return list
}
