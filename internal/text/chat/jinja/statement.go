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
	loops  int // around this point, within the same macro
}

// at reports whether the next token is one of the given keywords or symbols.
func (p *parser) at(texts ...string) bool {
	t := p.tokens[0]
	return (t.kind == nameToken || t.kind == symbolToken) && slices.Contains(texts, t.text)
}

func (p *parser) next() token {
	t := p.tokens[0]
	if t.kind == endToken {
		endsInside("a block")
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
		case t.kind == dataToken && t.text == "":
		case t.kind == dataToken:
			list = append(list, output(constant(Literal(t.text))))
		case t.text == "{{":
			list = append(list, output(p.tuple(p.expression)))
			p.expect("}}")
		case p.at(ends...):
			end = p.name()
		default:
			list = append(list, p.statement())
			p.expect("%}")
		}
	}
	return func(s *scope) {
		s.enter()
		for _, do := range list {
			s.charge(stepWork)
			if do(s); s.jump != "" {
				break
			}
		}
		s.leave()
	}, end
}

// body closes the current tag and parses the block that follows it.
func (p *parser) body(ends ...string) (statement, string) {
	p.expect("%}")
	return p.block(ends...)
}

func output(e expression) statement {
	return func(s *scope) {
		text := s.toText(s.eval(e))
		s.output.add(text)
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
	case "macro":
		return p.macro()
	case "filter":
		return output(p.captured("endfilter", true))
	case "generation": // marks the assistant's text for training
		return output(p.captured("endgeneration", false))
	case "break", "continue":
		if p.loops == 0 {
			fail("found %q outside a loop", keyword)
		}
		return func(s *scope) { s.jump = keyword }
	default:
		unsupported("the statement", keyword)
		return nil
	}
}

// captured parses any filters and a block, whose output they are applied to. The first has no | if bare is set.
func (p *parser) captured(end string, bare bool) expression {
	var body statement
	e := expression(func(s *scope) Value { return s.inner().capture(body) })
	for ; bare || p.accept("|"); bare = false {
		e = p.filter(e)
	}
	body = p.apart(end)
	return e
}

// apart parses a block that break and continue cannot leave.
func (p *parser) apart(end string) statement {
	outer := p.loops
	p.loops = 0
	body, _ := p.body(end)
	p.loops = outer
	return body
}

func (p *parser) ifStatement() statement {
	defer p.nest()()
	condition := p.tuple(p.or)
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
			s.enter()
			otherwise(s)
			s.leave()
		}
	}
}

// An assignment gives a value to a name, or its items to several.
type assignment func(s *scope, v Value)

func (p *parser) target() assignment {
	defer p.nest()()
	var targets []assignment
	for more := true; more; more = p.accept(",") {
		if p.accept("(") {
			targets = append(targets, p.target())
			p.expect(")")
			continue
		}
		name := p.name()
		assign := func(s *scope, v Value) { s.set(name, v) }
		if p.accept(".") {
			field := Literal(p.name())
			assign = func(s *scope, v Value) { s.put(as[namespace](s.lookup(name)).fields, field, v) }
		}
		targets = append(targets, assign)
	}
	if len(targets) == 1 {
		return targets[0]
	}
	return func(s *scope, v Value) {
		for i, item := range s.unpack(v, len(targets)) {
			targets[i](s, item)
		}
	}
}

func (p *parser) forStatement() statement {
	assign := p.target()
	p.expect("in")
	source := p.tuple(p.or)
	var condition expression
	if p.accept("if") {
		condition = p.expression()
	}
	if p.at("recursive") {
		unsupported("the loop option", "recursive")
	}
	p.loops++
	body, end := p.body("else", "endfor")
	p.loops--
	var otherwise statement
	if end == "else" {
		otherwise, _ = p.body("endfor")
	}
	return func(s *scope) {
		pass := func(item Value) *scope {
			inner := s.inner()
			assign(inner, item)
			return inner
		}
		items := s.items(s.eval(source))
		if condition != nil {
			items = slices.DeleteFunc(s.copyItems(items), func(item Value) bool { return !truth(pass(item).eval(condition)) })
		}
		completed := false // as in Jinja, else runs unless some pass reached the end of the body
		for i, item := range items {
			inner := pass(item)
			inner.set("loop", loop{items, i})
			body(inner)
			jump := s.jump
			if s.jump, completed = "", completed || jump == ""; jump == "break" {
				break
			}
		}
		if !completed && otherwise != nil {
			otherwise(s.inner())
		}
	}
}

func (p *parser) setStatement() statement {
	assign := p.target()
	var value expression
	if p.accept("=") {
		value = p.tuple(p.expression)
	} else {
		value = p.captured("endset", false)
	}
	return func(s *scope) { assign(s, s.eval(value)) }
}

func (p *parser) macro() statement {
	name := p.name()
	var parameters []string
	var defaults []expression
	p.expect("(")
	p.commaList(")", func() {
		parameter := p.name()
		fallback := constant(undefined{parameter})
		if p.accept("=") {
			fallback = p.expression()
		}
		parameters, defaults = append(parameters, parameter), append(defaults, fallback)
	})
	body := p.apart("endmacro")
	return func(s *scope) {
		s.set(name, &function{func(c *call) Value {
			c.name = name
			inner := s.inner()
			args, given := c.match(parameters)
			for i, arg := range args {
				if !given[i] {
					arg = inner.eval(defaults[i])
				}
				inner.set(parameters[i], arg)
			}
			return inner.capture(body)
		}})
	}
}
