package jinja

import "strconv"

// The methods here go from the loosest operator to the tightest.

func constant(v Value) expression { return func(*scope) Value { return v } }

func (p *parser) expression() expression {
	defer p.nest()()
	then := p.or()
	if !p.accept("if") {
		return then
	}
	condition, otherwise := p.or(), constant(undefined{})
	if p.accept("else") {
		otherwise = p.expression()
	}
	return func(s *scope) Value {
		if truth(s.eval(condition)) {
			return s.eval(then)
		}
		return s.eval(otherwise)
	}
}

func (p *parser) or() expression  { return p.shortCircuit("or", true, p.and) }
func (p *parser) and() expression { return p.shortCircuit("and", false, p.not) }

func (p *parser) shortCircuit(keyword string, decisive bool, operand func() expression) expression {
	e := operand()
	for p.accept(keyword) {
		left, right := e, operand()
		e = func(s *scope) Value {
			if v := s.eval(left); truth(v) == decisive {
				return v
			}
			return s.eval(right)
		}
	}
	return e
}

func (p *parser) not() expression {
	defer p.nest()()
	if p.accept("not") {
		return negate(p.not())
	}
	return p.comparison()
}

func negate(e expression) expression { return func(s *scope) Value { return !truth(s.eval(e)) } }

// comparison takes one operator, so a chain such as a < b < c is a syntax error.
func (p *parser) comparison() expression {
	left := p.sum()
	switch {
	case p.accept("not"):
		p.expect("in")
		return negate(binary("in", left, p.sum()))
	case p.at("==", "!=", "<", "<=", ">", ">=", "in"):
		return binary(p.next().text, left, p.sum())
	}
	return left
}

func (p *parser) sum() expression           { return p.chain(p.concatenation, "+", "-") }
func (p *parser) concatenation() expression { return p.chain(p.product, "~") }
func (p *parser) product() expression       { return p.chain(p.filtered, "*", "/", "//", "%") }

func (p *parser) chain(operand func() expression, operators ...string) expression {
	e := operand()
	for p.at(operators...) {
		e = binary(p.next().text, e, operand())
	}
	return e
}

func binary(operator string, left, right expression) expression {
	return func(s *scope) Value { return operate(operator, s.eval(left), s.eval(right)) }
}

func (p *parser) filtered() expression {
	e := p.signed()
	for {
		switch {
		case p.accept("|"):
			e = p.invoke(e, p.name(), (*run).filter)
		case !p.accept("is"):
			return e
		case p.accept("not"):
			e = negate(p.invoke(e, p.name(), (*run).test))
		default:
			e = p.invoke(e, p.name(), (*run).test)
		}
	}
}

func (p *parser) signed() expression {
	if p.accept("-") {
		return binary("-", constant(0), p.postfix())
	}
	return p.postfix()
}

func (p *parser) postfix() expression {
	e := p.primary()
	for {
		object := e
		switch {
		case p.accept("["):
			e = p.subscript(object)
		case p.at("("):
			e = p.invoke(object, "", (*run).callFunction)
		case p.accept("."):
			if name := p.name(); p.at("(") {
				e = p.invoke(object, name, (*run).method)
			} else {
				e = func(s *scope) Value { return attribute(s.eval(object), name) }
			}
		default:
			return e
		}
	}
}

func (p *parser) subscript(object expression) expression {
	bound := func() expression {
		if p.at(":", "]") {
			return constant(nil)
		}
		return p.expression()
	}
	start := bound()
	if p.accept("]") {
		return func(s *scope) Value { return item(s.eval(object), s.eval(start)) }
	}
	p.expect(":")
	stop, step := bound(), constant(nil)
	if p.accept(":") {
		step = bound()
	}
	p.expect("]")
	return func(s *scope) Value {
		return slice(as[List](s.eval(object)), s.eval(start), s.eval(stop), s.eval(step))
	}
}

// invoke parses the arguments, if any, of a function, filter, test or method.
func (p *parser) invoke(subject expression, name string, do func(*run, call) Value) expression {
	var names []string // "" for a positional argument
	var values []expression
	if p.accept("(") {
		p.commaList(")", func() {
			keyword := ""
			if p.tokens[0].kind == nameToken && p.tokens[1] == (token{symbolToken, "="}) {
				keyword = p.name()
				p.next()
			}
			names, values = append(names, keyword), append(values, p.expression())
		})
	}
	return func(s *scope) Value {
		c := call{name: name, subject: s.eval(subject), keywords: Dict{}}
		for i, value := range values {
			if names[i] == "" {
				c.args = append(c.args, s.eval(value))
			} else {
				c.keywords[names[i]] = s.eval(value)
			}
		}
		return do(s.run, c)
	}
}

func (p *parser) commaList(end string, element func()) {
	for !p.accept(end) {
		element()
		if !p.at(end) {
			p.expect(",")
		}
	}
}

func (p *parser) primary() expression {
	switch t := p.next(); {
	case t.kind == stringToken:
		parts := []Text{Literal(t.text)}
		for p.tokens[0].kind == stringToken {
			parts = append(parts, Literal(p.next().text))
		}
		return constant(join(parts...))
	case t.kind == numberToken:
		n, err := strconv.ParseInt(t.text, 10, 32)
		if err != nil {
			unsupported("the number", t.text)
		}
		return constant(int(n))
	case t.kind == nameToken:
		return variable(t.text)
	case t.text == "(":
		e := p.expression()
		p.expect(")")
		return e
	case t.text == "[":
		return p.list()
	case t.text == "{":
		p.commaList("}", func() { p.expression(); p.expect(":"); p.expression() })
		return func(*scope) Value { return unsupported("the literal", "{...}") }
	default:
		fail("found %.20q in place of a value", t.text)
		return nil
	}
}

func (p *parser) list() expression {
	var elements []expression
	p.commaList("]", func() { elements = append(elements, p.expression()) })
	return func(s *scope) Value {
		list := make(List, len(elements))
		for i, e := range elements {
			list[i] = s.eval(e)
		}
		return list
	}
}

func variable(name string) expression {
	switch name {
	case "true", "True":
		return constant(true)
	case "false", "False":
		return constant(false)
	case "none", "None":
		return constant(nil)
	}
	return func(s *scope) Value { return s.lookup(name) }
}
