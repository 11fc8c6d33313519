package schema

import (
	"slices"
	"sort"
	"unicode"
	"unicode/utf8"
)

const (
	maxAutomatonStates = 10_000
	maxAutomatonSteps  = 3_000_000 // to build one, in units of about one test of a character
	maxSteps           = 8_000_000 // to build all of a request's
)

// An automaton is a set of strings, as a deterministic machine over characters that starts in its first state.
// Unlike terms, automata can be intersected, which a string with a pattern, a format and lengths needs.
type automaton []automatonState

type automatonState struct {
	accepts bool
	starts  []rune  // of ranges that together hold every character, in order
	targets []int32 // by range
}

var anyText = automaton{{accepts: true, starts: []rune{0}, targets: []int32{0}}}

func (s *automatonState) next(r rune) int32 {
	following := sort.Search(len(s.starts), func(i int) bool { return s.starts[i] > r })
	return s.targets[following-1]
}

// last returns the last character of a range.
func (s *automatonState) last(i int) rune {
	if i+1 == len(s.starts) {
		return unicode.MaxRune
	}
	return s.starts[i+1] - 1
}

func (a automaton) accepts(text string) bool {
	var at int32
	for _, r := range text {
		at = a[at].next(r)
	}
	return a[at].accepts
}

// isEmpty relies on every state being reachable.
func (a automaton) isEmpty() bool {
	return !slices.ContainsFunc(a, func(s automatonState) bool { return s.accepts })
}

// isTrap reports whether a state neither accepts nor can be left.
func (a automaton) isTrap(index int32) bool {
	s := &a[index]
	return !s.accepts && len(s.targets) == 1 && s.targets[0] == index
}

func (a automaton) complement() automaton {
	a = slices.Clone(a)
	for i := range a {
		a[i].accepts = !a[i].accepts
	}
	return a
}

// automata builds automata, within a budget.
type automata struct {
	steps     int
	stepLimit int // for the one being built
	searches  map[searchKey]search
}

func (b *automata) begin() { b.stepLimit = min(b.steps+maxAutomatonSteps, maxSteps) }

func (b *automata) step(at *node, steps int) {
	if b.steps+steps > b.stepLimit {
		at.fail("the pattern is too complex")
	}
	b.steps += steps
}

// An outline describes a state of an automaton that is being built. Its states are known by keys of the type K.
type outline[K comparable] struct {
	accepts bool
	cuts    []rune // the characters that may lead elsewhere than the one before does, in any order
	next    func(r rune) K
}

// explore builds the automaton of all the states that can be reached from start.
func explore[K comparable](b *automata, at *node, start K, describe func(K) outline[K]) automaton {
	var a automaton
	keys := []K{start}
	indexes := map[K]int32{start: 0}
	for len(a) < len(keys) {
		if len(keys) > maxAutomatonStates {
			at.fail("the pattern is too complex: it needs over %d states", maxAutomatonStates)
		}
		o := describe(keys[len(a)])
		b.step(at, 40+4*len(o.cuts))
		o.cuts = append(o.cuts, 0)
		slices.Sort(o.cuts)
		state := automatonState{accepts: o.accepts}
		for _, r := range slices.Compact(o.cuts) {
			if r > unicode.MaxRune {
				break
			}
			key := o.next(r)
			target, known := indexes[key]
			if !known {
				target = int32(len(keys))
				indexes[key] = target
				keys = append(keys, key)
			}
			if r == 0 || target != state.targets[len(state.targets)-1] {
				state.starts = append(state.starts, r)
				state.targets = append(state.targets, target)
			}
		}
		a = append(a, state)
	}
	return a
}

func (b *automata) intersect(at *node, first, second automaton) automaton {
	if len(first) == 1 && first[0].accepts {
		return second
	}
	b.begin()
	return explore(b, at, [2]int32{}, func(pair [2]int32) outline[[2]int32] {
		x := &first[pair[0]]
		y := &second[pair[1]]
		return outline[[2]int32]{
			accepts: x.accepts && y.accepts,
			cuts:    slices.Concat(x.starts, y.starts),
			next:    func(r rune) [2]int32 { return [2]int32{x.next(r), y.next(r)} },
		}
	})
}

// atLeast returns the strings of so many characters or more.
func (b *automata) atLeast(at *node, length int32) automaton {
	b.begin()
	return explore(b, at, length, func(missing int32) outline[int32] {
		return outline[int32]{accepts: missing == 0, next: func(rune) int32 { return fewer(missing, 1) }}
	})
}

// automatonOf returns the matches of a term that has only ASCII.
func (c *compiler) automatonOf(at *node, start *term) automaton {
	c.begin()
	return explore(&c.automata, at, start, func(t *term) outline[*term] {
		o := outline[*term]{accepts: t != nil && t.shortest == 0}
		o.next = func(r rune) *term { return c.after(t, byte(r)) }
		for r := range rune(utf8.RuneSelf + 1) {
			if t != nil && t.edges.has(byte(r)) {
				o.cuts = append(o.cuts, r)
			}
		}
		return o
	})
}
