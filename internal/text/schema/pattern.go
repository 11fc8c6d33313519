package schema

import (
	"encoding/binary"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

const (
	maxPatternBytes = 8 << 10
	maxInstructions = 20_000
)

// pattern returns the strings in which a schema's pattern finds a match.
func (b *automata) pattern(at *node, pattern string, r reading) automaton {
	if len(pattern) > maxPatternBytes {
		at.fail("a pattern of %d bytes is over the limit of %d", len(pattern), maxPatternBytes)
	}
	return b.remember(searchKey{pattern, true, r}, func() automaton {
		expression, err := translate(pattern, r)
		if err != nil {
			at.fail("%w", err)
		}
		return b.search(at, expression)
	})
}

// oneOfWords returns the strings of a list.
func (b *automata) oneOfWords(at *node, words []string) automaton {
	var quoted []string
	for _, word := range words {
		quoted = append(quoted, regexp.QuoteMeta(word))
	}
	return b.search(at, "^(?:"+strings.Join(quoted, "|")+")$")
}

// search returns the strings in which an expression in the syntax of package regexp finds a match.
func (b *automata) search(at *node, expression string) automaton {
	return b.remember(searchKey{text: expression}, func() automaton {
		b.begin()
		return b.determinize(at, b.program(at, expression))
	})
}

type searchKey struct {
	text      string
	isPattern bool // and so yet to be translated
	reading   reading
}

// A search is the outcome of compiling an expression. A failure is kept too, since it may have been costly.
type search struct {
	automaton automaton
	err       error
}

func (b *automata) remember(key searchKey, compile func() automaton) automaton {
	s, known := b.searches[key]
	if !known {
		s.err = catch(func() { s.automaton = compile() })
		b.searches[key] = s
	}
	if s.err != nil {
		panic(s.err)
	}
	return s.automaton
}

var ignoresCase = regexp.MustCompile(`\(\?[msU]*i`)

func (b *automata) program(at *node, expression string) *syntax.Prog {
	// The parser cannot be stopped, so what is slow in it is paid for first: Unicode's tables, and folding a range.
	const tableSteps, foldSteps = 2_000, 50_000
	tables := strings.Count(expression, `\p`) + strings.Count(expression, `\P`)
	b.step(at, len(expression)+min(tables, maxSteps/tableSteps)*tableSteps)
	if ignoresCase.MatchString(expression) {
		b.step(at, min(strings.Count(expression, "-"), maxSteps/foldSteps)*foldSteps)
	}
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		at.fail("%.200q", err.Error())
	}
	size := instructions(parsed)
	if size > maxInstructions {
		at.fail("the pattern is too complex: with its repetitions written out it has over %d parts", maxInstructions)
	}
	b.step(at, 10*size)
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		at.fail("%w", err)
	}
	return program
}

// instructions estimates the size of an expression's program. The parser has refused one that would overflow.
func instructions(e *syntax.Regexp) int {
	count := 1
	if e.Op == syntax.OpLiteral {
		count = len(e.Rune)
	}
	for _, sub := range e.Sub {
		count += instructions(sub)
	}
	if e.Op == syntax.OpRepeat {
		count *= max(e.Min, e.Max, 1)
	}
	return count
}

// A position is a state of a search: every place in the program that the text so far can have led to.
type position struct {
	threads  string // their instructions, in order, four bytes each
	previous rune   // a character that looks like the last one to an assertion, or textEdge
	found    bool   // a match has ended, so that the rest does not matter
}

const textEdge = -1

// A determinizer makes an automaton of a program by the subset construction.
type determinizer struct {
	*automata
	at      *node
	program *syntax.Prog
	peeks   bool  // whether an assertion looks at the characters beside it, as \b does
	visited []int // by instruction, the last round of follow that reached it
	round   int
}

func (b *automata) determinize(at *node, program *syntax.Prog) automaton {
	d := determinizer{automata: b, at: at, program: program, visited: make([]int, len(program.Inst))}
	d.peeks = slices.ContainsFunc(program.Inst, func(inst syntax.Inst) bool {
		return inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0
	})
	return explore(b, at, position{previous: textEdge}, d.describe)
}

// likeness returns one character for all that the program's assertions cannot tell apart.
func (d *determinizer) likeness(r rune) rune {
	switch {
	case d.peeks && r == '\n':
		return '\n'
	case d.peeks && syntax.IsWordChar(r):
		return 'a'
	}
	return ' '
}

func (d *determinizer) describe(p position) outline[position] {
	if p.found {
		return outline[position]{accepts: true, next: func(rune) position { return p }}
	}
	o := outline[position]{accepts: d.follow(p, textEdge).found}
	ahead := map[rune]closure{' ': d.follow(p, ' ')}
	if d.peeks {
		ahead['\n'] = d.follow(p, '\n')
		ahead['a'] = d.follow(p, 'a')
		o.cuts = []rune{'\n', '\n' + 1, '0', '9' + 1, 'A', 'Z' + 1, '_', '_' + 1, 'a', 'z' + 1}
	}
	for _, c := range ahead {
		for _, inst := range c.readers {
			d.step(d.at, len(inst.Rune))
			o.cuts = appendCuts(o.cuts, inst)
		}
	}
	o.next = func(r rune) position { return d.read(ahead[d.likeness(r)], r) }
	return o
}

// A closure is where a position leads without reading a character.
type closure struct {
	readers []*syntax.Inst
	found   bool
}

func (d *determinizer) follow(p position, next rune) (c closure) {
	holding := syntax.EmptyOpContext(p.previous, next)
	pending := []uint32{uint32(d.program.Start)} // a match may start anywhere
	for thread := range slices.Chunk([]byte(p.threads), 4) {
		pending = append(pending, binary.LittleEndian.Uint32(thread))
	}
	d.round++
	for len(pending) > 0 {
		index := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if d.visited[index] == d.round {
			continue
		}
		d.visited[index] = d.round
		d.step(d.at, 1)
		switch inst := &d.program.Inst[index]; inst.Op {
		case syntax.InstMatch:
			return closure{found: true}
		case syntax.InstAlt, syntax.InstAltMatch:
			pending = append(pending, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			pending = append(pending, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^holding == 0 {
				pending = append(pending, inst.Out)
			}
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			c.readers = append(c.readers, inst)
		}
	}
	return c
}

func (d *determinizer) read(c closure, r rune) position {
	if c.found {
		return position{found: true}
	}
	d.step(d.at, 1+len(c.readers))
	var targets []uint32
	for _, inst := range c.readers {
		if inst.MatchRune(r) {
			targets = append(targets, inst.Out)
		}
	}
	slices.Sort(targets)
	var threads []byte
	for _, target := range slices.Compact(targets) {
		threads = binary.LittleEndian.AppendUint32(threads, target)
	}
	return position{threads: string(threads), previous: d.likeness(r)}
}

// appendCuts appends the characters at which an instruction starts or stops matching.
func appendCuts(cuts []rune, inst *syntax.Inst) []rune {
	if len(inst.Rune) != 1 {
		for bounds := range slices.Chunk(inst.Rune, 2) {
			cuts = append(cuts, bounds[0], bounds[1]+1)
		}
		return cuts
	}
	only := inst.Rune[0]
	cuts = append(cuts, only, only+1)
	if syntax.Flags(inst.Arg)&syntax.FoldCase != 0 {
		for r := unicode.SimpleFold(only); r != only; r = unicode.SimpleFold(r) {
			cuts = append(cuts, r, r+1)
		}
	}
	return cuts
}
