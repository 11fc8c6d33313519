package schema

import "slices"

// Under maxLength each position in a string is a state of its own, which would need a walk of its own. But a bound that
// is far off means nothing to a short token. So such a state takes its mask from the same state without the bound,
// which all those positions share, and tries only the tokens that are long enough to reach it.

// minSlack is how many bytes away a bound must be for that.
const minSlack = 16

// loosen returns a term without the far bounds at its start. The two agree on texts of up to slack bytes.
func (m *Matcher) loosen(t *term) (loose *term, slack int32) {
	if known, ok := m.loosened[t]; ok {
		return known.term, known.slack
	}
	loose, slack = m.loosenParts(t)
	if slack == unbounded {
		loose = t
	}
	m.loosened[t] = loosened{loose, slack}
	return loose, slack
}

type loosened struct {
	term  *term
	slack int32
}

func (m *Matcher) loosenParts(t *term) (loose *term, slack int32) {
	switch t.kind {
	case thenKind:
		left, slack := m.loosen(t.left)
		return m.then(left, t.right), slack
	case eitherKind:
		left, leftSlack := m.loosen(t.left)
		right, rightSlack := m.loosen(t.right)
		return m.either(left, right), min(leftSlack, rightSlack)
	case repeatKind:
		if t.most >= minSlack {
			return m.repeat(t.left, t.least, unbounded), t.most
		}
	case laterKind:
		rest, isText := t.sequel.(restOfText)
		if !isText {
			left, slack := m.loosen(t.left)
			return m.later(left, t.sequel), slack
		}
		if slack := fewer(rest.most, rest.state.farthest); slack >= minSlack {
			return m.later(t.left, restOfText{rest.state, unbounded}), slack
		}
	}
	return t, unbounded
}

// borrow finds the tokens that a state allows from those of its loose twin. It reports false if there is no twin.
func (m *Matcher) borrow(s *state) bool {
	if s.term == nil {
		return false
	}
	loose, slack := m.loosen(s.term)
	if loose == s.term {
		return false
	}
	twin := m.state(loose)
	if twin.allowed == nil {
		m.survey(twin)
	}
	m.masks++
	s.allowed = slices.Clone(twin.allowed)
	s.ends = slices.Clip(twin.ends) // a bound that is not reached does not change the shortest way to end
	for _, id := range m.vocabulary.long {
		text := m.vocabulary.texts[id]
		if len(text) <= int(slack) {
			break
		}
		if !s.allowed.has(id) {
			continue
		}
		end := s
		for _, b := range text {
			end = m.next(end, b)
		}
		if end.term == nil {
			s.allowed.remove(id)
		} else {
			s.listEnd(end)
		}
	}
	return true
}
