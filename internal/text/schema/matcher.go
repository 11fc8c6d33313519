package schema

import (
	"cmp"
	"math"
	"math/bits"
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
	states  map[*term]*state
	endings map[*term]*ending
	masks   int
}

// A state is a term with tables that make walking the vocabulary quick.
type state struct {
	term *term
	next [256]*state // nil until needed

	allowed tokenSet // nil until needed
	ends    []*state // where the allowed tokens lead
	listed  *state   // the state whose ends last took this one
}

type tokenSet []uint64

// Start returns a Matcher at the start of a value.
func (s *Schema) Start(v *Vocabulary) *Matcher {
	m := &Matcher{vocabulary: v, rest: s.root}
	m.forget()
	return m
}

func (m *Matcher) forget() {
	m.terms, m.states, m.endings, m.masks = newTerms(), make(map[*term]*state), make(map[*term]*ending), 0
}

// Accept moves past a token. After one that Mask ruled out, the text is Done and never Complete.
func (m *Matcher) Accept(id int) {
	if id < 0 || id >= len(m.vocabulary.texts) || m.vocabulary.texts[id] == nil {
		m.rest = nil
		return
	}
	m.AcceptText(m.vocabulary.texts[id])
}

// AcceptText moves past some bytes, and reports whether they could come next.
func (m *Matcher) AcceptText(text []byte) bool {
	m.rest = m.afterText(m.rest, text)
	return m.rest != nil
}

// Admits reports whether some bytes can come next.
func (m *Matcher) Admits(text []byte) bool { return m.afterText(m.rest, text) != nil }

func (g *terms) afterText(t *term, text []byte) *term {
	for _, b := range text {
		t = g.after(t, b)
	}
	return t
}

// AllowBreaks lets up to two line breaks come first, as they do after a model's thinking.
func (m *Matcher) AllowBreaks() { m.rest = m.then(m.repeat(m.literal("\n"), 0, 2), m.rest) }

// StartingWith returns a Matcher for any bytes that start with text.
func StartingWith(v *Vocabulary, text string) *Matcher {
	g := newTerms()
	s := Schema{g.then(g.literal(text), g.repeat(g.between(0, math.MaxUint8), 0, unbounded))}
	return s.Start(v)
}

// Complete reports whether the text so far is a valid value, so that an end token may come.
func (m *Matcher) Complete() bool { return m.rest != nil && m.rest.shortest == 0 }

// Done reports whether nothing more can follow.
func (m *Matcher) Done() bool { return m.rest == nil || m.rest.first == byteSet{} }

// Mask sets to -Inf the logit of every token that cannot come next, end tokens included. tokensLeft counts the token
// being chosen. A token is also ruled out if the shortest completion after it would not fit in the others; if that goes
// for all of them, those that come closest remain, unless the text is Complete and had better end.
func (m *Matcher) Mask(logits []float32, tokensLeft int) {
	s := m.current()
	allowed, room := s.allowed, min(tokensLeft, impossible)-1
	fitting := make(map[*state]bool, len(s.ends))
	for _, end := range s.ends {
		if m.fits(end.term, room) {
			fitting[end] = true
		}
	}
	if len(fitting) == 0 && len(s.ends) > 0 && !m.Complete() {
		fitting[slices.MinFunc(s.ends, func(a, b *state) int { return cmp.Compare(a.term.shortest, b.term.shortest) })] = true
	}
	if len(fitting) < len(s.ends) {
		allowed = m.walk(s, func(end *state) bool { return fitting[end] })
	}
	allowed.apply(logits)
}

// Pressed reports whether the tokens that are left would make Mask rule out more.
func (m *Matcher) Pressed(tokensLeft int) bool {
	return slices.ContainsFunc(m.current().ends, func(end *state) bool { return !m.fits(end.term, min(tokensLeft, impossible)-1) })
}

// current returns the state that the text is in, with its allowed tokens.
func (m *Matcher) current() *state {
	if len(m.states) > maxStates || m.masks > maxMasks || len(m.derived) > maxDerivations {
		m.forget()
	}
	s := m.state(m.rest)
	if s.allowed == nil {
		m.masks++
		s.allowed = m.walk(s, func(end *state) bool {
			if end.listed != s {
				end.listed, s.ends = s, append(s.ends, end)
			}
			return true
		})
	}
	return s
}

func (set tokenSet) apply(logits []float32) {
	never := float32(math.Inf(-1))
	for word := 0; 64*word < len(logits); word++ {
		group, ruledOut := logits[64*word:min(64*word+64, len(logits))], ^uint64(0)
		if word < len(set) {
			ruledOut = ^set[word]
		}
		for ruledOut &= math.MaxUint64 >> (64 - len(group)); ruledOut != 0; ruledOut &= ruledOut - 1 {
			group[bits.TrailingZeros64(ruledOut)] = never
		}
	}
}

func (m *Matcher) state(t *term) *state {
	s := m.states[t]
	if s == nil {
		s = &state{term: t}
		m.states[t] = s
	}
	return s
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

// walk returns the tokens that lead from a state to one that keep accepts.
func (m *Matcher) walk(from *state, keep func(end *state) bool) tokenSet {
	set, trie := make(tokenSet, (len(m.vocabulary.texts)+63)/64), m.vocabulary.trie
	path := [maxTokenBytes + 1]*state{from}
	var last *state // most tokens end where the one before did
	var kept bool
	for at := 0; at < len(trie); {
		n := trie[at]
		before := path[n.depth]
		s := before.next[n.b]
		if s == nil {
			s = m.step(before, n.b)
		}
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
			last, kept = s, keep(s)
		}
		if kept {
			set[n.id>>6] |= 1 << (n.id & 63)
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
