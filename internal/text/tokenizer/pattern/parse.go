package pattern

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A piece of a pattern adds its nodes to a program, in front of the node next, and returns the first of them.
type piece func(p *program, next int) int

// A parser keeps its first error, and then has nothing left to read.
type parser struct {
	rest       string
	properties func(name string) Set
	ignoreCase bool
	sets       []Set
	err        error
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
	p.rest = ""
}

func (p *parser) accept(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *parser) expect(closer string) {
	if !p.accept(closer) {
		p.fail("%.10q in place of %s", p.rest, closer)
	}
}

// number gives each distinct set a number.
func (p *parser) number(set Set) int {
	if i := slices.IndexFunc(p.sets, func(s Set) bool { return slices.Equal(s, set) }); i >= 0 {
		return i
	}
	if p.sets = append(p.sets, set); len(p.sets) > maxSets {
		p.fail("more than %d different characters and classes", maxSets)
	}
	return len(p.sets) - 1
}

func (p *parser) alternatives() piece {
	first := p.sequence()
	if !p.accept("|") {
		return first
	}
	others := p.alternatives()
	return func(g *program, next int) int {
		return g.add(node{kind: fork, next: first(g, next), other: others(g, next)})
	}
}

func (p *parser) sequence() piece {
	var pieces []piece
	for p.rest != "" && p.rest[0] != '|' && p.rest[0] != ')' {
		pieces = append(pieces, p.repeated(p.atom()))
	}
	if len(pieces) == 0 {
		p.fail("an empty alternative")
	}
	return func(g *program, next int) int {
		for _, one := range slices.Backward(pieces) {
			next = one(g, next)
		}
		return next
	}
}

var counts = regexp.MustCompile(`^\{(\d{1,3})(,?)(\d{0,3})\}`)

const unbounded = -1

func (p *parser) repeated(atom piece) piece {
	least, most := 0, unbounded
	switch braces := counts.FindStringSubmatch(p.rest); {
	case p.accept("*"):
	case p.accept("+"):
		least = 1
	case p.accept("?"):
		most = 1
	case braces == nil:
		return atom
	default:
		p.accept(braces[0])
		least, _ = strconv.Atoi(braces[1])
		if braces[2] == "" {
			most = least
		} else if braces[3] != "" {
			most, _ = strconv.Atoi(braces[3])
		}
		if most == 0 || most != unbounded && most < least || braces[2] == "" && braces[3] != "" {
			p.fail("the count %s", braces[0])
		}
	}
	return func(g *program, next int) int { return g.repeat(atom, least, most, next) }
}

func (p *parser) atom() piece {
	kind := consume
	var set Set
	switch {
	case p.accept("(?!"):
		kind, set = notBefore, p.class()
		p.expect(")")
	case p.accept("(?="):
		kind, set = before, p.class()
		p.expect(")")
	case p.accept("$"): // the end of a line
		kind, set = notBefore, Set{{'\n', '\n'}}.complement()
	case p.accept("(?i:"):
		outer := p.ignoreCase
		p.ignoreCase = true
		defer func() { p.ignoreCase = outer }()
		fallthrough
	case p.accept("(?:") || !strings.HasPrefix(p.rest, "(?") && p.accept("("):
		defer p.expect(")")
		return p.alternatives()
	default:
		set = p.class()
	}
	number := p.number(set)
	return func(g *program, next int) int { return g.add(node{kind: kind, set: number, next: next}) }
}

// class parses anything that matches one character.
func (p *parser) class() Set {
	var ranges []Range
	negated := p.accept("[^")
	switch start := p.rest; {
	case negated || p.accept("["):
		for ranges = p.classItem(); p.err == nil && !p.accept("]"); {
			ranges = append(ranges, p.classItem()...)
		}
	case p.accept("."):
		ranges, negated = []Range{{'\n', '\n'}}, true
	case start == "" || strings.ContainsAny(start[:1], "()*+?{^$|"):
		p.fail("the syntax at %.10q", start)
	case p.ignoreCase && slices.Contains(ligatures, strings.ToLower(start[:min(2, len(start))])):
		p.fail("%q without case", start[:2])
	default:
		ranges = slices.Clone(p.character())
	}
	set := NewSet(ranges)
	if p.ignoreCase {
		if negated || len(set) > 0 && set[len(set)-1].Last > unicode.MaxASCII {
			p.fail("ignoring case beyond ASCII")
		}
		set = set.withOtherCases()
	}
	if negated {
		return set.complement()
	}
	return set
}

// ligatures are the pairs that also match one character, such as ß, when case is ignored.
var ligatures = []string{"ff", "fi", "fl", "ss", "st"}

func (p *parser) classItem() []Range {
	if p.rest == "" || p.rest[0] == '[' || strings.HasPrefix(p.rest, "&&") {
		p.fail("the class at %.10q", p.rest)
	}
	first := p.character()
	if strings.HasPrefix(p.rest, "-]") || !p.accept("-") {
		return slices.Clone(first)
	}
	single := func(s Set) bool { return len(s) == 1 && s[0].First == s[0].Last }
	if last := p.character(); single(first) && single(last) && first[0].First <= last[0].First {
		return []Range{{first[0].First, last[0].First}}
	}
	p.fail("a range that is not two characters in order")
	return nil
}

var escape = regexp.MustCompile(`^\\(?:([pP])\{(\w+)\}|x\{([[:xdigit:]]{1,5})\}|u([[:xdigit:]]{4})|x([0-7][[:xdigit:]])|([\x00-\x7f]))`)

// character parses a literal character or an escape.
func (p *parser) character() Set {
	one := func(r rune) Set { return Set{{r, r}} }
	groups := escape.FindStringSubmatch(p.rest)
	if groups == nil {
		r, size := utf8.DecodeRuneInString(p.rest)
		if p.rest = p.rest[size:]; r == '\\' || size == 0 {
			p.fail("an unfinished escape or class")
		}
		return one(r)
	}
	p.accept(groups[0])
	letter, property, hex := groups[1]+groups[6], groups[2], groups[3]+groups[4]+groups[5]
	var set Set
	switch control := strings.Index("tnvfr", letter); {
	case hex != "":
		n, _ := strconv.ParseInt(hex, 16, 32)
		return one(rune(n))
	case control >= 0:
		return one('\t' + rune(control))
	case !unicode.IsLetter(rune(letter[0])) && !unicode.IsDigit(rune(letter[0])):
		return one(rune(letter[0]))
	case property != "":
		set = p.properties(property)
	case letter == "s" || letter == "S":
		set = whiteSpace
	case letter == "d" || letter == "D":
		set = p.properties("Nd")
	}
	if set == nil {
		p.fail("the escape %q", groups[0])
	}
	if unicode.IsUpper(rune(letter[0])) {
		return set.complement()
	}
	return set
}
