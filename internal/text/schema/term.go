package schema

import "math"

// A term is a regular expression over bytes. nil matches nothing, so every other term has some match.
// A term never changes once made.
type term struct {
	shape
	first    byteSet // the bytes that a match may start with
	edges    byteSet // the first bytes that may lead elsewhere than the byte one lower does
	shortest int64   // the length of the shortest match
	best     byte    // how that match starts; of several, the first in byte order
}

type shape struct {
	kind        termKind
	left, right *term
	least, most int32
	sequel      sequel
}

type termKind uint8

const (
	emptyKind  termKind = iota
	rangeKind           // one byte from least to most
	thenKind            // left, then right
	eitherKind          // left or right
	repeatKind          // left, which is never empty, from least to most times
	laterKind           // left, which is never empty, then what sequel unfolds to
)

// A sequel is a term that is made only when a text gets to it. It always has some match, and is comparable.
type sequel interface {
	// shortest is the length of a match. It may be over the least, but the term that unfolds has no longer a shortest.
	shortest() int64
	unfold(g *terms) *term
}

const unbounded = math.MaxInt32

// empty matches only the empty text.
var empty = new(term)

type byteSet [4]uint64

func (s *byteSet) has(b byte) bool { return s[b/64]>>(b%64)&1 == 1 }

func (s *byteSet) put(b byte) { s[b/64] |= 1 << (b % 64) }

func (s *byteSet) add(other byteSet) {
	for i := range s {
		s[i] |= other[i]
	}
}

// terms makes terms, one for each shape, so that equal terms are usually the same pointer.
type terms struct {
	made     map[shape]*term
	derived  map[derivation]*term
	unfolded map[sequel]*term
	work     int
}

type derivation struct {
	from *term
	by   byte
}

func newTerms() terms {
	return terms{
		made:     make(map[shape]*term),
		derived:  make(map[derivation]*term),
		unfolded: make(map[sequel]*term),
	}
}

func (g *terms) make(s shape) *term {
	g.work++
	if t, ok := g.made[s]; ok {
		return t
	}
	t := &term{shape: s}
	left, right := s.left, s.right
	switch s.kind {
	case rangeKind:
		for b := s.least; b <= s.most; b++ {
			t.first.put(byte(b))
		}
		t.edges.put(byte(s.least))
		t.edges.put(byte(s.most + 1))
		t.shortest = 1
		t.best = byte(s.least)
	case thenKind:
		t.shortest = left.shortest + right.shortest
		t.mayStartAs(left)
		if left.shortest == 0 {
			t.mayStartAs(right)
		}
	case eitherKind:
		if right.shortest < left.shortest || right.shortest == left.shortest && right.best < left.best {
			left, right = right, left
		}
		t.shortest = left.shortest
		t.mayStartAs(right)
		t.mayStartAs(left)
	case repeatKind:
		t.shortest = int64(s.least) * left.shortest
		t.mayStartAs(left)
	case laterKind:
		t.shortest = left.shortest + s.sequel.shortest()
		t.mayStartAs(left)
	}
	g.made[s] = t
	return t
}

// mayStartAs adds the first bytes of a part. The part that is added last gives the best one.
func (t *term) mayStartAs(part *term) {
	t.first.add(part.first)
	t.edges.add(part.edges)
	t.best = part.best
}

func (g *terms) between(low, high byte) *term {
	if low > high {
		return nil
	}
	return g.make(shape{kind: rangeKind, least: int32(low), most: int32(high)})
}

func (g *terms) literal(text string) *term {
	t := empty
	for i := len(text) - 1; i >= 0; i-- {
		t = g.then(g.between(text[i], text[i]), t)
	}
	return t
}

// oneOf matches one byte of a list of pairs, each the two ends of a range.
func (g *terms) oneOf(pairs string) (t *term) {
	for i := 0; i < len(pairs); i += 2 {
		t = g.either(t, g.between(pairs[i], pairs[i+1]))
	}
	return t
}

func (g *terms) then(parts ...*term) *term {
	t := empty
	for i := len(parts) - 1; i >= 0; i-- {
		switch part := parts[i]; {
		case part == nil:
			return nil
		case t == empty:
			t = part
		case part != empty:
			t = g.make(shape{kind: thenKind, left: part, right: t})
		}
	}
	return t
}

func (g *terms) either(choices ...*term) *term {
	switch len(choices) {
	case 0:
		return nil
	case 1:
		return choices[0]
	}
	left := g.either(choices[:len(choices)/2]...)
	right := g.either(choices[len(choices)/2:]...)
	switch {
	case left == nil || left == right:
		return right
	case right == nil:
		return left
	}
	return g.make(shape{kind: eitherKind, left: left, right: right})
}

func (g *terms) optional(parts ...*term) *term { return g.either(empty, g.then(parts...)) }

func (g *terms) repeat(t *term, least, most int32) *term {
	switch {
	case least > most || t == nil && least > 0:
		return nil
	case most == 0 || t == nil:
		return empty
	}
	return g.make(shape{kind: repeatKind, left: t, least: least, most: most})
}

func (g *terms) later(t *term, s sequel) *term {
	switch {
	case t == nil:
		return nil
	case t.shortest == 0:
		return g.then(t, g.unfold(s))
	}
	return g.make(shape{kind: laterKind, left: t, sequel: s})
}

func (g *terms) unfold(s sequel) *term {
	t, known := g.unfolded[s]
	if !known {
		t = s.unfold(g)
		g.unfolded[s] = t
	}
	return t
}

// fewer takes n from a count of repetitions.
func fewer(count, n int32) int32 {
	if count == unbounded {
		return count
	}
	return max(count-n, 0)
}

// after returns what may follow b in a match of t: its Brzozowski derivative. Alternatives that have a part in common
// share that part's derivative, so ambiguity does not multiply with nesting.
func (g *terms) after(t *term, b byte) *term {
	if t == nil || !t.first.has(b) {
		return nil
	}
	if t.kind == rangeKind {
		return empty
	}
	rest, known := g.derived[derivation{t, b}]
	if known {
		return rest
	}
	rest = g.after(t.left, b)
	switch t.kind {
	case thenKind:
		rest = g.then(rest, t.right)
		if t.left.shortest == 0 {
			rest = g.either(rest, g.after(t.right, b))
		}
	case eitherKind:
		rest = g.either(rest, g.after(t.right, b))
	case repeatKind:
		rest = g.then(rest, g.repeat(t.left, fewer(t.least, 1), fewer(t.most, 1)))
	case laterKind:
		rest = g.later(rest, t.sequel)
	}
	g.derived[derivation{t, b}] = rest
	return rest
}

// afterText returns what may follow a text in a match of t.
func (g *terms) afterText(t *term, text []byte) *term {
	for _, b := range text {
		t = g.after(t, b)
	}
	return t
}

func (g *terms) matches(t *term, text string) bool {
	rest := g.afterText(t, []byte(text))
	return rest != nil && rest.shortest == 0
}
