package pattern

import (
	"errors"
	"fmt"
)

type nodeKind int

const (
	accept    nodeKind = iota
	consume            // a character of the set
	fork               // try next, and failing that, other
	before             // go on if a character of the set follows
	notBefore          // go on unless one does
)

type node struct {
	kind        nodeKind
	set         int
	next, other int
}

// A program is a nondeterministic automaton. Node 0 accepts.
type program struct {
	nodes []node
	err   error
}

func (g *program) add(n node) int {
	if len(g.nodes) == maxNodes {
		g.err = fmt.Errorf("more than %d steps", maxNodes)
		return 0
	}
	g.nodes = append(g.nodes, n)
	return len(g.nodes) - 1
}

// repeat adds a greedy repetition.
func (g *program) repeat(atom piece, least, most, next int) int {
	body := func(then int) int {
		first := atom(g, then)
		// Engines disagree about repeating what may be empty.
		if g.err == nil && g.reaches(first, then, make(map[int]bool)) {
			g.err = errors.New("repeating what may be empty")
		}
		return first
	}
	exit := next
	if most == unbounded && g.err == nil {
		next = g.add(node{kind: fork, other: exit})
		first := body(next)
		g.nodes[next].next = first
	}
	for i := least; i < most && g.err == nil; i++ {
		next = g.add(node{kind: fork, next: body(next), other: exit})
	}
	for i := 0; i < least && g.err == nil; i++ {
		next = body(next)
	}
	return next
}

// reaches reports whether one node may lead to another without consuming a character.
func (g *program) reaches(from, to int, seen map[int]bool) bool {
	n := g.nodes[from]
	if from == to || seen[from] || n.kind == consume || n.kind == accept {
		return from == to
	}
	seen[from] = true
	return g.reaches(n.next, to, seen) || n.kind == fork && g.reaches(n.other, to, seen)
}

// step advances threads, which are nodes in order of preference, over a character that is in the sets whose bits are
// given. matched says that a match ends before the character; the threads that it outranks are dropped.
func (g *program) step(threads []rune, sets uint64) (moved []rune, matched bool) {
	var seen [maxNodes]bool
	var follow func(at int)
	follow = func(at int) {
		if matched || seen[at] {
			return
		}
		seen[at] = true
		n := g.nodes[at]
		switch inSet := sets>>n.set&1 == 1; {
		case n.kind == accept:
			matched = true
		case n.kind == fork:
			follow(n.next)
			follow(n.other)
		case n.kind == consume && inSet:
			moved = append(moved, rune(n.next))
		case n.kind == before && inSet, n.kind == notBefore && !inSet:
			follow(n.next)
		}
	}
	for _, at := range threads {
		follow(int(at))
	}
	return moved, matched
}
