package schema

import (
	"math"
	"slices"
)

// A Matcher forgets what it has worked out once that passes any of these, which keep it to some tens of megabytes.
const (
	maxStates      = 4096
	maxMasks       = 256
	maxDerivations = 1 << 18
)

// A Matcher follows one text as it is generated. It is for one goroutine.
type Matcher struct {
	vocabulary *Vocabulary
	rest       *term // nil after a token that Mask ruled out

	terms
	states   map[*term]*state
	plain    *state // one plain character
	endings  map[*term]*ending
	loosened map[*term]loosened
	masks    int
	pressed  pressedMask
}

// A state is a term with tables that make walking the vocabulary quick. They are nil until needed.
type state struct {
	term *term
	next [256]*state
	fan  *fan

	allowed tokenSet
	ends    []*state // wherever the allowed tokens may lead
	listed  *state   // the state whose ends last took this one
}

func (s *state) listEnd(end *state) {
	if end.listed != s {
		end.listed = s
		s.ends = append(s.ends, end)
	}
}

// A pressedMask is the last set of tokens that a limit narrowed.
type pressedMask struct {
	from    *state
	room    int
	allowed tokenSet
}

func newMatcher(v *Vocabulary, root *term) *Matcher {
	m := &Matcher{vocabulary: v, rest: root}
	m.forget()
	return m
}

// StartingWith returns a Matcher for any bytes that start with text.
func StartingWith(v *Vocabulary, text string) *Matcher {
	g := newTerms()
	anyBytes := g.repeat(g.between(0, math.MaxUint8), 0, unbounded)
	return newMatcher(v, g.then(g.literal(text), anyBytes))
}

func (m *Matcher) forget() {
	m.terms = newTerms()
	m.states = make(map[*term]*state)
	m.plain = m.state(m.plainCharacter())
	m.endings = make(map[*term]*ending)
	m.loosened = make(map[*term]loosened)
	m.masks = 0
	m.pressed = pressedMask{}
}

// Accept moves past a token. After one that Mask ruled out, the text is Done and never Complete.
func (m *Matcher) Accept(id int) {
	if id < 0 || id >= len(m.vocabulary.texts) || m.vocabulary.texts[id] == nil {
		m.rest = nil
		return
	}
	m.AcceptText(m.vocabulary.texts[id])
}

// AcceptText moves past some bytes. If they cannot come next it reports false, and the text is Done and never Complete.
func (m *Matcher) AcceptText(text []byte) bool {
	m.rest = m.afterText(m.rest, text)
	return m.rest != nil
}

// Admits reports whether some bytes can come next.
func (m *Matcher) Admits(text []byte) bool { return m.afterText(m.rest, text) != nil }

// AllowBreaks lets up to two line breaks come first, as they do after a model's thinking.
func (m *Matcher) AllowBreaks() { m.rest = m.then(m.repeat(m.literal("\n"), 0, 2), m.rest) }

// Complete reports whether the text so far is a valid value, so that an end token may come.
func (m *Matcher) Complete() bool { return m.rest != nil && m.rest.shortest == 0 }

// Done reports whether nothing more can follow.
func (m *Matcher) Done() bool { return m.rest == nil || m.rest.first == byteSet{} }

// Mask sets to -Inf the logit of every token that cannot come next, end tokens included. tokensLeft counts the token
// being chosen. A token is also ruled out if the shortest completion after it would not fit in the others; if that goes
// for all of them, those that come closest remain, unless the text is Complete and had better end.
func (m *Matcher) Mask(logits []float32, tokensLeft int) { m.allowed(tokensLeft).apply(logits) }

// Pressed reports whether Mask rules out a token only because so few are left.
func (m *Matcher) Pressed(tokensLeft int) bool {
	unlimited := m.allowed(math.MaxInt)
	return !slices.Equal(m.allowed(tokensLeft), unlimited)
}

func (m *Matcher) allowed(tokensLeft int) tokenSet {
	if len(m.states) > maxStates || m.masks > maxMasks || len(m.derived) > maxDerivations {
		m.forget()
	}
	s := m.state(m.rest)
	if s.allowed == nil && !m.borrow(s) {
		m.survey(s)
	}
	room := min(tokensLeft, impossible) - 1
	overflows := func(end *state) bool { return !m.fits(end.term, room) }
	if !slices.ContainsFunc(s.ends, overflows) {
		return s.allowed
	}
	if m.pressed.from != s || m.pressed.room != room {
		m.pressed = pressedMask{s, room, m.fitting(s, room)}
	}
	return m.pressed.allowed
}

// survey finds the tokens that a state allows when there is no limit.
func (m *Matcher) survey(s *state) {
	m.masks++
	list := func(end *state) bool {
		s.listEnd(end)
		return true
	}
	v := m.vocabulary
	length, ends, ok := m.plainReach(s)
	if !ok {
		s.allowed = m.walk(v.trie, s, list)
		return
	}
	for _, end := range ends {
		s.listEnd(end)
	}
	s.allowed = m.walk(v.unplain, s, list)
	s.allowed.add(v.plain[length])
}

// fitting returns the tokens after which the text can end in room more, or else those that come closest.
func (m *Matcher) fitting(s *state, room int) tokenSet {
	var closest *state
	anyFits := false
	allowed := m.walk(m.vocabulary.trie, s, func(end *state) bool {
		if closest == nil || end.term.shortest < closest.term.shortest {
			closest = end
		}
		fits := m.fits(end.term, room)
		anyFits = anyFits || fits
		return fits
	})
	if anyFits || m.Complete() {
		return allowed
	}
	return m.walk(m.vocabulary.trie, s, func(end *state) bool { return end == closest })
}

func (m *Matcher) state(t *term) *state {
	s := m.states[t]
	if s == nil {
		s = &state{term: t}
		m.states[t] = s
	}
	return s
}

func (m *Matcher) next(from *state, b byte) *state {
	if to := from.next[b]; to != nil {
		return to
	}
	return m.step(from, b)
}

// step works out where b leads, and with it the bytes around it that lead to the same state.
func (m *Matcher) step(from *state, b byte) *state {
	to := m.state(m.after(from.term, b))
	from.next[b] = to
	for low := b; from.term != nil && low > 0 && !from.term.edges.has(low); low-- {
		from.next[low-1] = to
	}
	for high := b + 1; from.term != nil && high > 0 && !from.term.edges.has(high); high++ {
		from.next[high] = to
	}
	return to
}

// walk returns the tokens of a trie that lead from a state to one that keep accepts.
func (m *Matcher) walk(trie []trieNode, from *state, keep func(end *state) bool) tokenSet {
	set := newTokenSet(len(m.vocabulary.texts))
	path := [maxTokenBytes + 1]*state{from}
	var last *state // most tokens end where the one before did
	var kept bool
	for at := 0; at < len(trie); {
		n := trie[at]
		s := m.next(path[n.depth], n.b)
		if s.term == nil {
			at = int(n.end)
			continue
		}
		path[n.depth+1] = s
		at++
		if n.id < 0 {
			continue
		}
		if s != last {
			last = s
			kept = keep(s)
		}
		if kept {
			set.put(n.id)
		}
	}
	return set
}

// fits reports whether the shortest match of t can be spelled in so many tokens. What is left of that match after its
// first token is the shortest match from there, so a text that fits always has a next token that fits.
func (m *Matcher) fits(t *term, tokens int) bool {
	switch v := m.vocabulary; {
	case v.everyByte && t.shortest <= int64(tokens):
		return true
	case t.shortest > int64(tokens)*v.longest:
		return false
	}
	var unknown []*term
	for ; t.shortest > 0 && m.endings[t] == nil; t = m.after(t, t.best) {
		unknown = append(unknown, t)
	}
	e := m.endings[t]
	for _, t := range slices.Backward(unknown) {
		e = m.vocabulary.prepend(t.best, e)
		m.endings[t] = e
	}
	return e.cost() <= tokens
}
