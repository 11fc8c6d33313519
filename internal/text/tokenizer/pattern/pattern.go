// Package pattern finds the matches of the regular expressions that tokenizers split text with, in linear time.
// Go's regexp cannot stand in: it has no lookahead, its \s is ASCII, and its Unicode tables change with the release.
//
// The syntax is a part of Oniguruma's: alternatives, groups, (?i:) over ASCII, classes, \s, \d, \p{}, greedy
// repetition, $, and lookahead of one character. As there, the first alternative that matches wins.
//
// A pattern becomes a program of nodes, and that a deterministic automaton whose states are lists of nodes in order of
// preference. Its input is the class of each character: characters that no set tells apart share a class.
// A match is noticed on the character after it, which is what gives lookahead.
package pattern

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// Patterns come from untrusted files. Real ones have under 20 sets and classes, and under 100 nodes and states.
const (
	maxSourceBytes = 2 << 10
	maxSets        = 64
	maxClasses     = 128
	maxNodes       = 512
	maxStates      = 256
)

const (
	endOfText  = 0 // the class that is in no set
	deadState  = 0
	startState = 1
)

// A Pattern never changes once compiled, so goroutines may share it.
type Pattern struct {
	common  [0x800]uint8 // the class of each character of one or two bytes
	bounds  []rune       // where each run of characters of one class starts
	classes []uint8      // by run
	moves   [][maxClasses]move
}

type move struct {
	state   uint8
	matched bool // a match ends before this character
}

// Compile parses source. properties returns the set that \p{name} stands for, or nil. An error is a phrase that names
// what is not supported.
func Compile(source string, properties func(name string) Set) (*Pattern, error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("more than %d bytes", maxSourceBytes)
	}
	p := parser{rest: source, properties: properties}
	whole := p.alternatives()
	if p.rest != "" {
		p.fail("a ) that closes nothing")
	}
	if p.err != nil {
		return nil, p.err
	}
	g := &program{nodes: []node{{kind: accept}}}
	start := whole(g, 0)
	if g.err != nil {
		return nil, g.err
	}
	if g.reaches(start, 0, make(map[int]bool)) {
		return nil, errors.New("a match that may be empty")
	}
	compiled := new(Pattern)
	members, err := compiled.classify(p.sets)
	if err != nil {
		return nil, err
	}
	return compiled, compiled.determinise(g, start, members)
}

// classify divides the characters into classes, and returns for each a bit for every set that holds it.
func (p *Pattern) classify(sets []Set) (members []uint64, err error) {
	flips := map[rune]uint64{0: 0}
	for i, set := range sets {
		for _, r := range set {
			flips[r.First] ^= 1 << i
			flips[r.Last+1] ^= 1 << i
		}
	}
	for bound := range flips {
		p.bounds = append(p.bounds, bound)
	}
	slices.Sort(p.bounds)
	members = []uint64{endOfText: 0}
	var inside uint64
	for _, bound := range p.bounds {
		inside ^= flips[bound]
		class := slices.Index(members, inside)
		if class < 0 {
			class, members = len(members), append(members, inside)
		}
		if class == maxClasses {
			return nil, fmt.Errorf("more than %d kinds of character", maxClasses)
		}
		p.classes = append(p.classes, uint8(class))
	}
	for r := range p.common {
		p.common[r] = p.search(rune(r))
	}
	return members, nil
}

func (p *Pattern) search(r rune) uint8 {
	after, _ := slices.BinarySearch(p.bounds, r+1)
	return p.classes[after-1]
}

func (p *Pattern) determinise(g *program, start int, members []uint64) error {
	states := []string{deadState: "", startState: string(rune(start))} // lists of nodes, as strings to serve as keys
	numbers := map[string]int{states[deadState]: deadState, states[startState]: startState}
	for from := 0; from < len(states); from++ {
		var row [maxClasses]move
		for class, sets := range members {
			threads, matched := g.step([]rune(states[from]), sets)
			to, known := numbers[string(threads)]
			if !known {
				to, states = len(states), append(states, string(threads))
				numbers[string(threads)] = to
			}
			if to == maxStates {
				return fmt.Errorf("more than %d states", maxStates)
			}
			row[class] = move{uint8(to), matched}
		}
		p.moves = append(p.moves, row)
	}
	return nil
}

// A Scanner finds the matches in one text, from left to right.
type Scanner struct {
	pattern *Pattern
	text    string
	at      int
	passed  map[checkpoint]bool
}

// An attempt that runs far and fails could be repeated from every later start, which would be quadratic. So an attempt
// that has gone a stride without a match notes its state once in each stride, and stops where another has been.
const stride = 32

type checkpoint struct {
	at    int
	state uint8
}

// Scan returns a Scanner at the start of text.
func (p *Pattern) Scan(text string) Scanner { return Scanner{pattern: p, text: text} }

// Next returns the bounds of the next match, which is never empty. After the last, both are the text's length.
func (s *Scanner) Next() (start, end int) {
	for s.at < len(s.text) {
		start = s.at
		if s.at = s.attempt(start); s.at > start {
			return start, s.at
		}
		_, size := utf8.DecodeRuneInString(s.text[start:])
		s.at += size
	}
	return s.at, s.at
}

// attempt returns the end of the match at start, or start.
func (s *Scanner) attempt(start int) (end int) {
	p, text := s.pattern, s.text
	state := uint8(startState)
	end = start
	for at := start; at < len(text); {
		r, size := rune(text[at]), 1
		if r >= utf8.RuneSelf {
			r, size = utf8.DecodeRuneInString(text[at:])
		}
		var class uint8
		if int(r) < len(p.common) {
			class = p.common[r]
		} else {
			class = p.search(r)
		}
		m := p.moves[state][class%maxClasses]
		if m.matched {
			end = at
		}
		state, at = m.state, at+size
		if state == deadState || at-end > stride && at%stride < size && s.visited(checkpoint{at, state}) {
			return end
		}
	}
	if p.moves[state][endOfText].matched {
		return len(text)
	}
	return end
}

func (s *Scanner) visited(c checkpoint) bool {
	if s.passed == nil {
		s.passed = make(map[checkpoint]bool)
	}
	before := s.passed[c]
	s.passed[c] = true
	return before
}
