package jinja

import "slices"

// The parser compiles straight to closures.
type (
	statement  func(*scope)
	expression func(*scope) Value
)

type parser struct {
	tokens []token // ends in an endToken, which is never consumed
	depth  int
}

// at reports whether the next token is one of the given keywords or symbols.
func (p *parser) at(texts ...string) bool {
	t := p.tokens[0]
	return (t.kind == nameToken || t.kind == symbolToken) && slices.Contains(texts, t.text)
}

func (p *parser) next() token {
	t := p.tokens[0]
	if t.kind == endToken {
		fail("the template ends inside a block")
	}
	p.tokens = p.tokens[1:]
	return t
}

func (p *parser) accept(text string) bool {
	found := p.at(text)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		fail("found %.20q in place of %q", p.tokens[0].text, text)
	}
}

func (p *parser) name() string {
	t := p.next()
	if t.kind != nameToken {
		fail("found %.20q in place of a name", t.text)
	}
	return t.text
}

// nest counts a level of recursion and returns the function that leaves it.
func (p *parser) nest() (leave func()) {
	if p.depth++; p.depth > maxDepth {
		fail("nesting is too deep")
	}
	return func() { p.depth-- }
}

// block parses up to a tag that starts with one of ends, and returns which. With no ends it parses to the end.
func (p *parser) block(ends ...string) (body statement, end string) {
	defer p.nest()()
	var list []statement
	for end == "" && (len(ends) > 0 || p.tokens[0].kind != endToken) {
		switch t := p.next(); {
		case t.kind == dataToken:
			list = append(list, output(constant(Literal(t.text))))
		case t.text == "{{":
			list = append(list, output(p.expression()))
			p.expect("}}")
		case p.at(ends...):
			end = p.name()
		default:
			list = append(list, p.statement())
			p.expect("%}")
		}
	}
	return func(s *scope) {
		for _, do := range list {
			do(s)
		}
	}, end
}

// body closes the current tag and parses the block that follows it.
func (p *parser) body(ends ...string) (statement, string) {
	p.expect("%}")
	return p.block(ends...)
}

func output(e expression) statement {
	return func(s *scope) {
		if text := toText(s.eval(e)); text.s != "" {
			s.output = append(s.output, text)
		}
	}
}

func (p *parser) statement() statement {
	switch keyword := p.name(); keyword {
	case "if":
		return p.ifStatement()
	case "for":
		return p.forStatement()
	case "set":
		return p.setStatement()
	case "generation": // marks the assistant's text for training
		body, _ := p.body("endgeneration")
		return func(s *scope) { body(&scope{s.run, Dict{}, s}) }
	default:
		unsupported("the statement", keyword)
		return nil
	}
}

func (p *parser) ifStatement() statement {
	defer p.nest()()
	condition := p.or()
	then, end := p.body("elif", "else", "endif")
	var otherwise statement
	switch end {
	case "elif":
		otherwise = p.ifStatement()
	case "else":
		otherwise, _ = p.body("endif")
	}
	return func(s *scope) {
		if truth(s.eval(condition)) {
			then(s)
		} else if otherwise != nil {
			otherwise(s)
		}
	}
}

func (p *parser) forStatement() statement {
	name, unpacks := p.name(), p.at(",")
	for p.accept(",") {
		p.name()
	}
	p.expect("in")
	source, filter := p.or(), constant(true)
	if p.accept("if") {
		filter = p.expression()
	}
	body, _ := p.body("endfor")
	return func(s *scope) {
		if unpacks {
			fail("a loop over several variables is not supported")
		}
		var items List
		for _, item := range toList(s.eval(source)) {
			if pass := (&scope{s.run, Dict{name: item}, s}); truth(pass.eval(filter)) {
				items = append(items, item)
			}
		}
		for i, item := range items {
			body(&scope{s.run, Dict{name: item, "loop": loop{items, i}}, s})
		}
	}
}

func (p *parser) setStatement() statement {
	name, field := p.name(), ""
	if p.accept(".") {
		field = p.name()
	}
	p.expect("=")
	value := p.expression()
	return func(s *scope) {
		if field == "" {
			s.variables[name] = s.eval(value)
		} else {
			as[namespace](s.lookup(name))[field] = s.eval(value)
		}
	}
}
