package schema

import (
	"maps"
	"slices"
)

const maxIndent = 32

// setCommonTerms makes the terms that every schema uses.
func (c *compiler) setCommonTerms() {
	c.space = c.either(empty, c.literal(" "), c.then(c.literal("\n"), c.repeat(c.oneOf("  \t\t"), 0, maxIndent)))
	c.comma = c.then(c.literal(","), c.space)

	hex := c.oneOf("09afAF")
	d := c.oneOf("ddDD")
	unit := func(first, second *term) *term { return c.then(first, second, hex, hex) }
	scalar := c.either(unit(c.oneOf("09acACefEF"), hex), unit(d, c.oneOf("07")))
	surrogates := c.then(unit(d, c.oneOf("89abAB")), c.literal(`\u`), unit(d, c.oneOf("cfCF")))
	escape := c.then(c.literal(`\`), c.either(c.oneOf(`""\\//bbffnnrrtt`), c.then(c.literal("u"), c.either(scalar, surrogates))))
	c.character = c.either(c.oneOf(" !#[]\x7f"), escape, c.beyondASCII())
}

// beyondASCII matches one character of well-formed UTF-8 (the Unicode Standard, table 3-7).
func (c *compiler) beyondASCII() *term {
	more := c.between(0x80, 0xBF)
	return c.either(
		c.then(c.between(0xC2, 0xDF), more),
		c.then(c.literal("\xE0"), c.between(0xA0, 0xBF), more),
		c.then(c.oneOf("\xE1\xEC\xEE\xEF"), more, more),
		c.then(c.literal("\xED"), c.between(0x80, 0x9F), more),
		c.then(c.literal("\xF0"), c.between(0x90, 0xBF), more, more),
		c.then(c.between(0xF1, 0xF3), more, more, more),
		c.then(c.literal("\xF4"), c.between(0x80, 0x8F), more, more))
}

// text compiles the strings that a schema allows.
func (c *compiler) text(schema conjunction, f form) *term {
	key := taskKey{identity: c.identity(schema.only(texts)), form: f}
	t, known := c.texts[key]
	if !known {
		t = c.contents(schema, f)
		c.texts[key] = t
	}
	if f != asJSON {
		return t
	}
	return c.then(c.literal(`"`), t, c.literal(`"`))
}

// contents compiles what stands between a string's quotes.
func (c *compiler) contents(schema conjunction, f form) *term {
	length := c.size(schema, "Length")
	isFree := length == size{0, unbounded}
	hasAutomaton := slices.ContainsFunc(schema.parts, func(part *node) bool { return part.within != nil })
	if f == asJSON && !hasAutomaton && !schema.has("pattern") {
		if !schema.has("format") {
			return c.repeat(c.character, length.least, length.most)
		}
		if format := schema.parts[0].get("format"); isFree && len(schema.parts) == 1 && format.isString() {
			if t := c.formatTerm(format.string()); t != nil {
				return t
			}
		}
	}

	allowed := anyText
	if f != asJSON {
		allowed = c.bareTexts()
	}
	for _, part := range schema.parts {
		if part.within != nil {
			allowed = c.intersect(schema.place, allowed, part.within)
		}
	}
	narrow := func(at *node, other automaton) {
		both := c.intersect(at, allowed, other)
		if !c.lenient || !both.isEmpty() {
			allowed = both
		}
	}
	c.each(schema, "pattern", func(keyword *node) { narrow(keyword, c.pattern(keyword, keyword.string(), narrowest)) })
	c.each(schema, "format", func(keyword *node) {
		narrow(keyword, c.format(schema, keyword))
		if most, ok := formatLengths[keyword.string()]; ok {
			length.most = min(length.most, most)
		}
	})
	if length.least > 0 {
		c.enforce(func() { narrow(schema.place, c.atLeast(schema.place, length.least)) })
	}
	start := c.spell(schema.place, allowed, f)
	if start.characters > length.most || start.characters == unbounded {
		return nil
	}
	return c.unfold(restOfText{start, length.most})
}

// A textState is a state of an automaton, with terms for the characters that leave it.
type textState struct {
	exits      []exit
	characters int32 // the fewest that lead to a state that accepts, or unbounded if none do
	bytes      int64 // the shortest spelling of so many
	farthest   int32 // the most characters that any state of the automaton needs
}

type exit struct {
	class *term
	to    *textState
}

// spell returns the first state of an automaton whose characters are written in a form.
func (c *compiler) spell(at *node, a automaton, f form) *textState {
	type entrance struct {
		class *term
		from  *textState
	}
	states := make([]textState, len(a))
	entrances := make(map[*textState][]entrance)
	var settled []*textState // in the order of their distance from the end
	for i, state := range a {
		from := &states[i]
		from.characters = unbounded
		if state.accepts {
			from.characters = 0
			settled = append(settled, from)
		}
		c.spend(at, 1+len(state.targets)/8)
		spans := make(map[int32][]span)
		for j, target := range state.targets {
			if !a.isTrap(target) {
				spans[target] = append(spans[target], span{state.starts[j], state.last(j)})
			}
		}
		for _, target := range slices.Sorted(maps.Keys(spans)) {
			to := &states[target]
			if class := c.class(at, spans[target], f); class != nil {
				from.exits = append(from.exits, exit{class, to})
				entrances[to] = append(entrances[to], entrance{class, from})
			}
		}
	}
	for i := 0; i < len(settled); i++ {
		to := settled[i]
		for _, e := range entrances[to] {
			bytes := e.class.shortest + to.bytes
			switch e.from.characters {
			case unbounded:
				e.from.characters = to.characters + 1
				e.from.bytes = bytes
				settled = append(settled, e.from)
			case to.characters + 1:
				e.from.bytes = min(e.from.bytes, bytes)
			}
		}
	}
	for _, s := range settled {
		s.farthest = settled[len(settled)-1].characters
	}
	return &states[0]
}

// restOfText is the sequel of some characters of a string. Its states may form cycles, which terms cannot.
type restOfText struct {
	state *textState
	most  int32 // characters
}

func (r restOfText) shortest() int64 { return r.state.bytes }

func (r restOfText) unfold(g *terms) *term {
	var choices []*term
	if r.state.characters == 0 {
		choices = append(choices, empty)
	}
	for _, e := range r.state.exits {
		if e.to.characters < r.most {
			choices = append(choices, g.later(e.class, restOfText{e.to, fewer(r.most, 1)}))
		}
	}
	return g.either(choices...)
}
