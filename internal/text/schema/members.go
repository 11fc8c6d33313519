package schema

import (
	"maps"
	"slices"
	"unicode/utf8"
)

// maxUnordered is how many members a byteSet can keep track of.
const maxUnordered = 256

// A memberList is what an object may hold.
type memberList struct {
	members    []member
	other      *term // a member whose name is not listed
	mostOthers int32
	separator  *term
}

type member struct {
	term     *term // its name and value
	required bool
}

// inOrder matches one or more members in the list's order, with the others last.
func (l *memberList) inOrder(g *terms) *term {
	// Going backwards, following is one or more of the members from here on, and rest is what comes after the one before.
	another := g.then(l.separator, l.other)
	rest := g.repeat(another, 0, l.mostOthers)
	var following *term
	if l.mostOthers > 0 {
		following = g.then(l.other, g.repeat(another, 0, fewer(l.mostOthers, 1)))
	}
	for _, m := range slices.Backward(l.members) {
		if m.required {
			following = nil
		}
		following = g.either(g.then(m.term, rest), following)
		mayEnd := rest != nil && rest.shortest == 0 && !m.required
		rest = g.then(l.separator, following)
		if mayEnd {
			rest = g.optional(rest)
		}
	}
	return following
}

// inAnyOrder matches one or more members, each of the listed ones at most once.
func (l *memberList) inAnyOrder(g *terms) *term {
	all := unwritten{list: l, others: l.mostOthers}
	for _, m := range l.members {
		if m.required {
			all.owed += l.separator.shortest + m.term.shortest
		}
	}
	return all.next(g)
}

// unwritten is the sequel of some members. There is one for each subset, far too many to make ahead.
type unwritten struct {
	list    *memberList
	written byteSet // indexes in the list
	others  int32   // how many may still come
	owed    int64   // the shortest text of the required members that are left
}

func (u unwritten) shortest() int64 { return u.owed }

func (u unwritten) unfold(g *terms) *term {
	more := g.then(u.list.separator, u.next(g))
	if u.owed == 0 {
		return g.optional(more)
	}
	return more
}

// next matches one more member, and whatever may follow it.
func (u unwritten) next(g *terms) *term {
	var choices []*term
	for i, m := range u.list.members {
		if u.written.has(byte(i)) {
			continue
		}
		rest := u
		rest.written.put(byte(i))
		if m.required {
			rest.owed -= u.list.separator.shortest + m.term.shortest
		}
		choices = append(choices, g.later(m.term, rest))
	}
	if u.others > 0 {
		rest := u
		rest.others = fewer(u.others, 1)
		choices = append(choices, g.later(u.list.other, rest))
	}
	return g.either(choices...)
}

// nameOtherThan matches the rest of a key, with its closing quote, that is none of the names. It has to part from them
// at a character that has no other spelling.
func (c *compiler) nameOtherThan(at *node, names []string) *term {
	const plain = " !#[]~" // the ranges of ASCII that need no escape
	anyRest := c.then(c.repeat(c.character, 0, unbounded), c.literal(`"`))
	if len(names) == 0 {
		return anyRest
	}
	c.spend(at, len(names))
	var choices []*term
	if !slices.Contains(names, "") {
		choices = append(choices, c.literal(`"`))
	}
	byStart := make(map[byte][]string)
	for _, name := range names {
		if name != "" {
			byStart[name[0]] = append(byStart[name[0]], name[1:])
		}
	}
	starts := slices.Sorted(maps.Keys(byStart))
	var parting *term
	for i := 0; i < len(plain); i += 2 {
		from := plain[i]
		to := plain[i+1]
		for _, b := range starts {
			if b >= from && b <= to {
				choices = append(choices, c.then(c.between(b, b), c.nameOtherThan(at, byStart[b])))
				parting = c.either(parting, c.between(from, b-1))
				from = b + 1
			}
		}
		parting = c.either(parting, c.between(from, to))
	}
	if len(starts) == 0 || starts[len(starts)-1] < utf8.RuneSelf {
		parting = c.either(parting, c.beyondASCII())
	}
	return c.either(append(choices, c.then(parting, anyRest))...)
}
